//! The top of the latest plan comment: a line for each environment, and the next step.

use super::{
    Spelling, count,
    markdown::{code, code_list, code_series, whole_lines},
    obstacles::{self, obstacle, when_open, why_closed},
    spelling::{environment_flag, root_flags},
    waits::{wait_phrase, wait_sentence},
};
use crate::domain::{
    command::CommandName,
    decide::{ApplyCommand, ApprovalProgress, EnvironmentProgress, Next, Progress, RootPhase},
};

/// A plan comment keeps this much room for its top, so that a change there never pushes a plan out.
pub const PROGRESS_BYTES: usize = 6_000;

pub fn progress(progress: &Progress, spelling: Spelling<'_>) -> String {
    let is_alone = progress.environments.len() == 1;
    let lines: Vec<_> = progress.environments.iter().map(|environment| line(environment, is_alone, spelling)).collect();
    let requested = (!progress.requesters.is_empty()).then(|| {
        format!(
            "{} has asked to apply each plan once it is ready. {} takes that back.",
            code_list(&progress.requesters),
            spelling.code(CommandName::Cancel)
        )
    });
    let next = whole_lines(&format!("**Next:** {}", next_step(&progress.next, spelling)), PROGRESS_BYTES / 2);
    let parts = [Some(whole_lines(&lines.join("\n"), PROGRESS_BYTES / 2 - 500)), requested, Some(next)];
    whole_lines(parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n").trim_start(), PROGRESS_BYTES)
}

fn line(environment: &EnvironmentProgress, is_alone: bool, spelling: Spelling<'_>) -> String {
    let EnvironmentProgress { name, roots, approvals, after, closed, wait } = environment;
    let name = match name {
        Some(name) => format!("**{}**: ", code(name)),
        None if is_alone => String::new(),
        None => "Other roots: ".to_owned(),
    };
    let phase = |(index, (phase, number)): (usize, (&RootPhase, &usize))| {
        format!("{} {}", if index == 0 { count(*number, "root") } else { number.to_string() }, phase_words(*phase))
    };
    let facts = [
        Some(roots.iter().enumerate().map(phase).collect::<Vec<_>>().join(", ")),
        approvals.as_ref().map(approval_phrase),
        (!after.is_empty()).then(|| format!("comes after {}", code_list(after))),
        wait.as_ref().filter(|_| closed.is_none()).map(|wait| format!("waits for {}", wait_phrase(wait, spelling))),
    ];
    let closed = closed.as_ref().map(|period| {
        format!(
            "\n  - ❄️ {} Applies can start {}.{}",
            why_closed(period),
            when_open(period),
            obstacles::emergency_hint(period, environment.name.as_ref(), spelling)
        )
    });
    format!(
        "- {} {name}{}{}",
        sign(environment),
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        closed.unwrap_or_default()
    )
}

fn sign(environment: &EnvironmentProgress) -> &'static str {
    match environment.roots.keys().next() {
        Some(RootPhase::Interrupted | RootPhase::ApplyFailed | RootPhase::PlanFailed) => "❌",
        Some(RootPhase::Planning | RootPhase::Applying | RootPhase::Queued) => "⏳",
        Some(RootPhase::Planned) if environment.lacks_approvals() => "👀",
        Some(RootPhase::Planned) => "🟢",
        Some(RootPhase::Unplanned | RootPhase::Deferred) | None => "⚪",
        Some(RootPhase::Applied | RootPhase::Skipped | RootPhase::Unchanged) => "✅",
    }
}

fn phase_words(phase: RootPhase) -> &'static str {
    match phase {
        RootPhase::Interrupted => "**interrupted**",
        RootPhase::ApplyFailed => "**failed to apply**",
        RootPhase::PlanFailed => "**failed to plan**",
        RootPhase::Unplanned => "without a plan",
        RootPhase::Planning => "being planned",
        RootPhase::Applying => "being applied",
        RootPhase::Queued => "queued",
        RootPhase::Planned => "planned",
        RootPhase::Deferred => "to be planned after the layer below",
        RootPhase::Applied => "applied",
        RootPhase::Skipped => "skipped",
        RootPhase::Unchanged => "without changes",
    }
}

fn approval_phrase(approvals: &ApprovalProgress) -> String {
    let ApprovalProgress { needed, from, count } = approvals;
    let needs = format!("needs {}", obstacles::approvals(*needed, from));
    match (approvals.missing(), &count.counted[..]) {
        _ if !count.objectors.is_empty() => format!("changes requested by {}", code_list(&count.objectors)),
        (0, counted) => format!("approved by {}", code_list(counted)),
        (_, []) => needs,
        (_, counted) => format!("{needs}, has that of {}", code_list(counted)),
    }
}

pub fn next_step(next: &Next, spelling: Spelling<'_>) -> String {
    let (pull_request, plan) = (spelling.terms.pull_request, spelling.code(CommandName::Plan));
    match next {
        Next::PlanAgain(RootPhase::Interrupted, roots) => {
            format!("The apply of {} was interrupted. Follow the steps in that apply's comment.", code_list(roots))
        }
        Next::PlanAgain(RootPhase::ApplyFailed, roots) => format!(
            "The apply of {} has failed, and its comment has the cause. Fix the cause and comment \
             {plan} to see what is left, or go back with a revert.",
            code_list(roots)
        ),
        Next::PlanAgain(RootPhase::PlanFailed, roots) => {
            format!("The plan of {} has failed. Push a fix, or comment {plan} to try again.", code_list(roots))
        }
        Next::PlanAgain(_, roots) => format!("Comment {plan} to plan {}.", code_list(roots)),
        Next::MeetPlanRequirements(roots) => {
            format!("Do what the notes below ask for, then comment {plan} to plan {}.", code_list(roots))
        }
        Next::AwaitPlans => format!(
            "This {} is updated as the plans finish.",
            if spelling.is_for_a_page() { "page" } else { "comment" }
        ),
        Next::Blocked(None, why) => obstacle(why, spelling),
        Next::Blocked(Some(root), why) => format!("{}: {}", code(root), obstacle(why, spelling)),
        Next::Approve { environments, approvals, takes_reviews, then } => {
            let then = then.as_ref().map_or(spelling.for_standing_request().then_apply(), |then| {
                format!("Then {}", instruction(then, spelling))
            });
            if !approvals.count.objectors.is_empty() {
                return format!("{} {then}", obstacles::changes_requested(&approvals.count.objectors, spelling));
            }
            let who = match environments.len() {
                2.. => format!("the reviewers of {}", code_series(environments, "and")),
                _ => obstacles::who_may_approve(&approvals.from, &approvals.count),
            };
            let ask =
                format!("Ask {who} to read the plans and {}.", obstacles::how_to_approve(*takes_reviews, spelling));
            let not_counted = obstacles::not_counted(&approvals.count, *takes_reviews, spelling);
            format!("{ask} {then}{}", if not_counted.is_empty() { not_counted } else { format!("\n\n{not_counted}") })
        }
        Next::MergeToApply(_) | Next::Apply(_) => format!("To apply, {}", instruction(next, spelling)),
        Next::AwaitApplies(Some(wait)) => wait_sentence(wait, spelling),
        Next::AwaitApplies(None) => "Wait for the applies. If one needs a person, a new comment says so.".to_owned(),
        Next::ResolveUnclaimed => "Plan or skip the changed files that are in no plan.".to_owned(),
        Next::Merge => format!("Everything is applied. Merge this {pull_request}."),
        Next::Nothing { has_applied: true } => "Nothing. Everything is applied.".to_owned(),
        Next::Nothing { has_applied: false } => "There is nothing to apply.".to_owned(),
    }
}

/// Returns the end of a sentence that says how to have the plans applied.
fn instruction(next: &Next, spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    match next {
        Next::Apply(command) => format!("comment {}", apply_command(command, spelling)),
        Next::MergeToApply(Some(command)) => {
            format!("merge this {pull_request} and comment {}", apply_command(command, spelling))
        }
        _ => format!("merge this {pull_request}. The apply starts by itself."),
    }
}

fn apply_command(command: &ApplyCommand, spelling: Spelling<'_>) -> String {
    let flags = [
        command.root.as_ref().map(root_flags),
        command.environment.as_ref().map(environment_flag),
        command.is_when_ready.then(|| "--when-ready".to_owned()),
    ];
    let words: Vec<_> = [spelling.plain(CommandName::Apply)].into_iter().chain(flags.into_iter().flatten()).collect();
    let meaning = if command.is_when_ready { ", which applies each plan as soon as it may be applied" } else { "" };
    format!("{}{meaning}.", code(words.join(" ")))
}
