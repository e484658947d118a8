//! What a comment says about one root.

use std::borrow::Cow;

use super::{
    count,
    markdown::{code, code_list},
    obstacles::{approvals, flags, obstacle},
    plan_diff,
    replies::unplannable,
    waits::wait,
};
use crate::domain::{
    base::PlanId,
    records::{NextStep, NotStarted, RootLine, ShownPlan, Staleness, Withdrawal},
    rules::ApplyTrigger,
    terraform::{Action, ChangeCounts, PlanDiff, PlanFile, PlanSummary, RootChange, RootCondition, RootId},
};

pub struct RootText<'a> {
    /// A few words, for the table.
    pub result: String,
    /// Sentences. Roots with the same ones share them.
    pub notes: Vec<String>,
    /// The engine's own words.
    pub output: Option<Output<'a>>,
}

pub struct Output<'a> {
    pub text: Cow<'a, str>,
    /// When not all outputs fit, these go first.
    pub is_alarming: bool,
}

impl<'a> RootText<'a> {
    fn new(result: impl Into<String>) -> Self {
        Self { result: result.into(), notes: Vec::new(), output: None }
    }

    fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    fn maybe(mut self, note: Option<impl Into<String>>) -> Self {
        self.notes.extend(note.map(Into::into));
        self
    }

    fn output(mut self, text: &'a str, is_alarming: bool) -> Self {
        self.output = (!text.is_empty()).then_some(Output { text: text.into(), is_alarming });
        self
    }
}

pub fn describe_root<'a>(root: &RootId, line: &'a RootLine) -> RootText<'a> {
    match line {
        RootLine::Queued(None) => RootText::new("Queued"),
        RootLine::Queued(Some(why)) => RootText::new("Waiting").note(wait(why)),
        RootLine::Postponed { cause } => {
            RootText::new("Waiting").note(format!("It goes on by itself after an outage: {}", code(cause)))
        }
        RootLine::Running => RootText::new("Running"),
        RootLine::Withdrawn(why) => RootText::new("Stopped").note(withdrawal(why)),
        RootLine::Planned(shown) => plan(root, shown),
        RootLine::PlanFailed { text } => RootText::new("**Plan failed**")
            .note("The cause is below. Push a fix, or comment `/plan` to try again.")
            .output(text, true),
        RootLine::Refused(obstacles) => {
            let own = |why| obstacle(why).replace("-d DIR`", &format!("{}`", flags(root).replace('`', "'")));
            RootText { notes: obstacles.iter().map(own).collect(), ..RootText::new("**Not applied**") }
        }
        RootLine::NotStarted(why) => not_started(root, why),
        RootLine::Deferred { below } => RootText::new("Deferred")
            .note(format!("It cannot plan yet, and is planned by itself once {} is applied.", code_list(below))),
        RootLine::Unplannable(why) => RootText::new("**Not planned**").note(obstacle(why)),
        RootLine::Moved => RootText::new("Moved").note("Its state is now another root's, so nothing is destroyed."),
        RootLine::Unused(condition) => RootText::new("Not in use").note(unused(root, condition)),
        RootLine::Replanned { stale, difference, shown } => replanned(root, *stale, difference, shown),
        RootLine::Applied { plan, replanned, text } => {
            RootText::new(format!("Applied: {}", if plan.has_changes() { done(plan.counts()) } else { String::new() }))
                .maybe(replanned.then_some("The plan was stale. A new one had the same changes, and was applied."))
                .maybe(plan.args.is_partial().then_some("Comment `/plan` for the rest."))
                .output(text, false)
        }
        RootLine::ApplyFailed { text, rescued } => RootText::new("**Apply failed**")
            .note(match rescued {
                Some(plan) => rescue(*plan),
                None if text.contains("Error acquiring the state lock") => format!(
                    "The engine found the state locked, but other steps may have changed something. Comment `/plan` once \
                     the lock is free. If you are sure that its holder is gone, first comment {}, with the id from the \
                     output.",
                    force_unlock(root)
                ),
                None => "Some changes may have been made. Mend the cause, then comment `/plan` to see what is left."
                    .to_owned(),
            })
            .output(text, true),
        RootLine::Interrupted { text, rescued } => RootText::new("**Interrupted**")
            .note(format!(
                "The apply was interrupted and will not be repeated, and applies in its group are paused. To recover: \
                 (1) make sure that the engine no longer runs; (2) import or delete what it made that the state \
                 lacks; (3) if it left the state locked, comment {}; (4) comment `/resume`; (5) comment `/plan`.",
                force_unlock(root)
            ))
            .maybe(rescued.map(rescue))
            .output(text, true),
        RootLine::Scanned => RootText::new("Scanned"),
        RootLine::LockRemoved => {
            RootText::new("Lock removed").note("Comment `/apply` if the root still has its plan, and otherwise `/plan`.")
        }
        RootLine::LockKept { text } => RootText::new("**Lock not removed**")
            .note("The output names the cause. Check the lock's id, and ask again.")
            .output(text, true),
    }
}

fn force_unlock(root: &RootId) -> String {
    code(format!("/force-unlock {} ID", flags(root)))
}

fn unused(root: &RootId, condition: &RootCondition) -> String {
    let dir = shlex::try_quote(root.dir.as_str()).unwrap_or_default();
    let plan = code(format!("/plan -d {dir} -w {}", root.workspace));
    match condition {
        RootCondition::IfWorkspaceExists { values, is_changed: true } => format!(
            "The backend has no workspace for {}, so that change is in no plan and the `apply` status stays pending. \
             Comment {plan} to create the workspace, or {} to merge without applying it.",
            code(values),
            code(format!("/skip -d {}", shlex::try_quote(values.as_str()).unwrap_or_default()))
        ),
        RootCondition::IfWorkspaceExists { values, is_changed: false } => {
            format!("The backend has no workspace for {}, so it is not planned. {plan} creates one.", code(values))
        }
        _ => format!(
            "The `default` workspace is empty and has no values, so it is not planned. {plan} plans it all the same."
        ),
    }
}

fn rescue(plan: PlanId) -> String {
    format!(
        "**The backend did not take the new state**, so plangate has kept it, and applies in this group are paused. \
         Have an operator run `plangate export-state {plan} > errored.tfstate` and push that with `state push`. Then \
         comment `/resume` and `/plan`."
    )
}

fn plan<'a>(root: &RootId, shown: &'a ShownPlan) -> RootText<'a> {
    let result = match &shown.plan.summary {
        PlanSummary::Changes(changes) if changes.0.is_empty() && !shown.plan.has_json() => "See the output".to_owned(),
        PlanSummary::Changes(changes) => planned(changes),
        PlanSummary::NoChanges => "No changes".to_owned(),
    };
    let output = shown
        .plan
        .has_changes()
        .then(|| Output { text: shown.outline.text().into(), is_alarming: shown.plan.counts().destroys() });
    RootText { result, notes: remarks(shown), output }.maybe(next_step(root, &shown.next, shown.change))
}

/// What is out of the ordinary about a plan.
pub fn remarks(
    ShownPlan { plan, change, protected_alias, held_by, guards, made_for, highlights, rules_root, .. }: &ShownPlan,
) -> Vec<String> {
    let is_an_edit = plan.args.edit().is_some();
    let given = plan.args.by().map(|by| {
        format!(
            "Planned with {}, given by {}.",
            plan.args.with_command().iter().map(code).collect::<Vec<_>>().join(" "),
            code(by)
        )
    });
    let fixed = [
        (is_an_edit, "This changes only the state, and takes the place of the root's plan."),
        (
            !is_an_edit && plan.args.is_partial(),
            "This plan may leave changes out, so the root still needs a plain `/plan` afterwards.",
        ),
        (
            !is_an_edit && *change == RootChange::Removed,
            "**This root is deleted**, so its plan destroys all that it manages.",
        ),
        (
            plan.file == PlanFile::Absent && plan.has_changes(),
            "**The workflow leaves no plan file for its apply**, so that may do other than what is shown here.",
        ),
    ];
    let chosen =
        rules_root.as_ref().filter(|_| protected_alias.is_none()).and_then(|own| own.workflow_workspace.as_ref());
    let chosen = chosen.map(|workspace| format!("It is planned in the workspace {}.", code(workspace)));
    let protected_alias = protected_alias.as_ref().map(|protected_alias| {
        format!("Its state is, or may be, that of the protected root {}, whose rules it takes.", code(protected_alias))
    });
    let held = held_by.as_ref().map(|holder| {
        format!(
            "**{holder} has applied here and is not merged**, so this plan may undo its changes. An apply waits for \
             {holder}."
        )
    });
    let fixed = fixed.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
    let kept = made_for.as_ref().map(|head| {
        format!(
            "The plan of {} stands, since nothing that it reads has changed. `/plan` makes a new one.",
            code(head.short())
        )
    });
    let others = &highlights.other_workspaces;
    let misplaced = (!others.is_empty()).then(|| {
        format!(
            "**This plan fills the empty `default` workspace, and the backend also has {}.** If the resources are \
             there, do not apply it: comment `/plan -w WORKSPACE`, and `/skip` this root.",
            code_list(others)
        )
    });
    // The arguments can be long, and what comes last is cut first.
    fixed
        .chain(misplaced)
        .chain(chosen)
        .chain(protected_alias)
        .chain(guards.iter().filter_map(super::checks::guard))
        .chain(held)
        .chain(kept)
        .chain(given)
        .collect()
}

pub fn next_step(root: &RootId, next: &NextStep, change: RootChange) -> Option<String> {
    let (needed, from, trigger) = match next {
        NextStep::Nothing => return None,
        NextStep::Blocked(why) => return Some(obstacle(why)),
        NextStep::Apply { approvals, from, trigger } => (*approvals, from, trigger),
    };
    let apply =
        code(if change == RootChange::Removed { format!("/apply {}", flags(root)) } else { "/apply".to_owned() });
    let step = match trigger {
        ApplyTrigger::Comment => format!("comment {apply}"),
        ApplyTrigger::OnMerge if change != RootChange::Removed => "merge".to_owned(),
        ApplyTrigger::OnMerge | ApplyTrigger::AfterMerge => format!("merge, then comment {apply}"),
    };
    Some(match needed {
        0 => format!("To apply, {step}."),
        _ => format!("It takes {}. To apply, {step}.", approvals(needed, from)),
    })
}

fn replanned<'a>(root: &RootId, stale: Staleness, differs: &PlanDiff, shown: &'a ShownPlan) -> RootText<'a> {
    let why = match stale {
        Staleness::BaseChanged => "the base branch has changed what the root reads",
        Staleness::StateWritten => "its state has been written since",
        Staleness::LayerChanged => "a layer below it has changed its outputs",
        Staleness::OtherEnvironment => "its state now belongs to another environment",
        Staleness::Expired => "it had expired",
        Staleness::OtherEngine => "the engine's version has changed",
        Staleness::IncompleteTree => "it was made without files that the root may read",
        Staleness::OtherWorkflow => "the root now has another workflow",
        Staleness::OtherDataDir => "it was made in another data directory",
    };
    let mut root_text = plan(root, shown);
    if shown.plan.has_changes() {
        root_text.result = format!("Planned again: {}", root_text.result);
        let lost = code_list(shown.highlights.destructive.iter().map(|danger| &danger.address));
        let lost = (!lost.is_empty()).then(|| format!("**It destroys or replaces** {lost}."));
        root_text.notes.splice(..0, [plan_diff::summary(differs)].into_iter().chain(lost));
        root_text.output = root_text
            .output
            .map(|whole| Output { text: plan_diff::text(&shown.outline, differs).into(), ..whole })
            .filter(|output| !output.text.is_empty());
    }
    root_text.notes.insert(
        0,
        format!("The reviewed plan was stale, because {why}. Nothing was applied, and this plan replaces it."),
    );
    root_text
}

fn not_started<'a>(root: &RootId, not_started: &'a NotStarted) -> RootText<'a> {
    let root_text = RootText::new("**Not applied**");
    match not_started {
        NotStarted::Unplannable(why) => root_text.note(unplannable(why)),
        NotStarted::BehindBase => root_text
            .note("The base branch has changed what this root reads. Merge or rebase, and review the new plan."),
        NotStarted::RootGone => {
            root_text.note("The root is no longer there. Comment `/plan` to see what is left to apply.")
        }
        NotStarted::RootIsBack => {
            root_text.note("The root or its state is in use again on the base branch. Comment `/plan`.")
        }
        NotStarted::Artifact { cause } => {
            root_text.note(format!("The stored plan cannot be used: {}. Comment `/plan` for a new one.", code(cause)))
        }
        NotStarted::Locked { text } => root_text
            .note(format!(
                "Nothing was changed: the state is locked. The plan and its approvals still count, so comment `/apply` \
                 again once the lock is free. If you are sure that its holder is gone, first comment {}, with the id \
                 from the output.",
                force_unlock(root)
            ))
            .output(text, true),
        NotStarted::Stale => root_text.note(
            "Nothing was changed: someone else has written the state since the plan was made. Comment `/plan` once \
             they have finished.",
        ),
        NotStarted::Failed { text } => {
            root_text.note("Nothing was changed. Mend the cause, then comment `/apply` again.").output(text, true)
        }
    }
}

fn withdrawal(withdrawal: &Withdrawal) -> String {
    match withdrawal {
        Withdrawal::Moved => "The pull request has a new commit or a new base. See its next plan.".into(),
        Withdrawal::Closed => "The pull request was closed. Reopen it to plan again.".into(),
        Withdrawal::Replaced => "A newer plan takes its place. See that one.".into(),
        Withdrawal::Unlocked => "Its plan was discarded with `/unlock`. Comment `/plan` for a new one.".into(),
        Withdrawal::Skipped => "The root was skipped. Comment `/plan` to take that back.".into(),
        Withdrawal::Cancelled(by) => format!("It was cancelled by {}. Give the command again to run it.", code(by)),
        Withdrawal::Overdue => "It has waited for as long as a plan may take. Call again.".into(),
        Withdrawal::After(root) => {
            format!("It comes after {}, which was not applied. Once that is, comment `/apply`.", code(root))
        }
    }
}

pub fn planned(counts: &ChangeCounts) -> String {
    listed(counts, |(future, _)| format!("to {future}"))
}

fn done(counts: &ChangeCounts) -> String {
    listed(counts, |(_, past)| past.to_owned())
}

fn listed(counts: &ChangeCounts, tense: impl Fn((&str, &str)) -> String) -> String {
    let part = |(action, number): (&Action, &usize)| match action {
        Action::Add => format!("{number} {}", tense(("add", "added"))),
        Action::Change => format!("{number} {}", tense(("change", "changed"))),
        Action::Replace => format!("**{number} {}**", tense(("replace", "replaced"))),
        Action::Destroy => format!("**{number} {}**", tense(("destroy", "destroyed"))),
        Action::Import => format!("{number} {}", tense(("import", "imported"))),
        Action::Move => format!("{number} {}", tense(("move", "moved"))),
        Action::Forget => format!("{number} {}", tense(("forget", "forgotten"))),
        Action::Read => format!("{number} {}", tense(("read", "read"))),
        Action::Invoke => format!("{} {}", count(*number, "action"), tense(("invoke", "invoked"))),
        Action::Output => format!("{} {}", count(*number, "output"), tense(("update", "updated"))),
    };
    let mut by_danger: Vec<_> = counts.0.iter().collect();
    by_danger.sort_by_key(|(action, _)| (**action != Action::Destroy, **action != Action::Replace));
    match by_danger.into_iter().map(part).collect::<Vec<_>>() {
        parts if parts.is_empty() => format!("nothing {}", tense(("change", "changed"))),
        parts => parts.join(", "),
    }
}
