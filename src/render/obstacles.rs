//! The message for each reason that the gate refuses an apply, with what to do about it.

use std::collections::BTreeSet;

use super::{
    Spelling, checks, count, debts,
    markdown::{code, code_list, code_series},
    spelling::{environment_flag, root_flags},
};
use crate::domain::{
    base::{Approver, EnvName, Login},
    command::CommandName,
    records::{ApprovalCount, NotCounted, Obstacle},
    rules::{ApplyTrigger, ClosedBy, ClosedPeriod},
};

pub fn obstacle(obstacle: &Obstacle, spelling: Spelling<'_>) -> String {
    if let Some(text) = awaited_by_standing_request(obstacle, spelling) {
        return text;
    }
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    let apply = spelling.code(CommandName::Apply);
    let approve_policies = spelling.code(CommandName::ApprovePolicies);
    let skip = spelling.code(CommandName::Skip);
    let then_apply = spelling.then_apply();
    let then_repeat = if spelling.is_for_standing_request() { &then_apply } else { "Then give the command again." };
    match obstacle {
        Obstacle::NoEmergencies => format!(
            "This environment allows no emergency apply. Comment {apply}, or have an operator add `emergency` to the \
             environment in repos.yaml."
        ),
        Obstacle::NotForEmergencies(people) => format!(
            "Only {} may declare an emergency in this environment. Ask one of them to give the command.",
            code_list(people)
        ),
        Obstacle::NoLongerOnMerge => format!(
            "The rules have changed since the merge, which no longer applies this root. Comment {apply} to apply it."
        ),
        Obstacle::EmergencyLapsed => {
            "The emergency apply has not started within an hour, so it has lapsed. Give the command again if it is \
             still needed."
                .into()
        }
        Obstacle::RequesterLacksAccess(by) => format!(
            "{} has asked for this apply, and is no longer known to have write access. Have someone with write access \
             give the command again.",
            code(by)
        ),
        Obstacle::RequestExpired => {
            format!("The plan or the request has expired while it waited. Comment {plan}, then give the command again.")
        }
        Obstacle::Closed => format!("This {pull_request} is closed. Reopen it to plan and apply."),
        Obstacle::PullChanged => {
            format!("The {pull_request} has changed since this plan. Review the new plan, then comment {apply} again.")
        }
        Obstacle::WrongBase { base, default } => {
            format!(
                "A {pull_request} into {} can only plan. Change its base to {} to apply.",
                code(base),
                code(default)
            )
        }
        Obstacle::NotPlanned => format!("There is no plan for this commit. Comment {plan}."),
        Obstacle::StillPlanning => {
            format!("The newest plan is not finished. Wait for it and review it, then comment {apply} again.")
        }
        Obstacle::PlanFailed => format!("The plan failed. Push a fix, or comment {plan} to try again."),
        Obstacle::PlanUsed => {
            format!("The plan has been used, and a plan is applied only once. Comment {plan} for a new one.")
        }
        Obstacle::NotShown => {
            format!("The apply was requested before the plan was shown. Review the plan, then comment {apply} again.")
        }
        Obstacle::StateInCheckout => {
            "The state would be kept in the checkout or the run's home, and lost with it. Give the root a `backend` \
             block: a remote one, or `local` with an absolute `path` outside `$HOME` (for a workspace, \
             `workspace_dir`)."
                .into()
        }
        Obstacle::NoPlanFile => {
            "A protected environment applies only saved plan files, and this workflow does not use one. Change the \
             workflow to write and apply `$PLANFILE`."
                .into()
        }
        Obstacle::NotMergeable => {
            format!(
                "The {pull_request} must be mergeable first. Mark it as ready if it is a draft, resolve its \
                 conflicts, and get its required reviews and checks. {then_repeat}"
            )
        }
        Obstacle::MergeabilityUnknown => {
            format!(
                "The forge has not confirmed that the {pull_request} is mergeable. Resolve any conflict that it \
                 shows, or wait until it has finished checking. {then_repeat}"
            )
        }
        Obstacle::ChecksHidden(names) => format!(
            "The {pull_request} must be mergeable first, and the bot cannot see whether {} passed. A fine-grained \
             token cannot read check runs. Have the operator give the bot a classic token, or a GitHub App with \
             Checks: read and, for required workflows, Actions: read.",
            code_list(names)
        ),
        Obstacle::NotApprovedToPlan => {
            format!("This commit needs an approving review before it is planned. Get one, then comment {plan}.")
        }
        Obstacle::ProtectedFromApi => {
            format!("The API never applies in a protected environment. Open a {pull_request}.")
        }
        Obstacle::OtherCode => {
            format!(
                "`Ref` is not the {pull_request}'s head commit, so its approvals do not count. Set `Ref` to that \
                 commit."
            )
        }
        Obstacle::ChangesRequested(by) => changes_requested(by, spelling),
        Obstacle::TooFewApprovals { needed, from, count, merged, guards } => guards
            .iter()
            .filter_map(checks::guard)
            .chain([missing_approvals(*needed, from, count, *merged, spelling)])
            .collect::<Vec<_>>()
            .join(" "),
        Obstacle::CheckUnfinished(name) => format!(
            "The check {} has no result yet. Comment {apply} again once the check has finished, or {plan} if it was \
             stopped or was turned on after the plan.",
            code(name)
        ),
        Obstacle::CheckBroken(name) => format!(
            "The check {} could not run: see the plan's comment. Fix the cause, then comment {plan}.",
            code(name)
        ),
        Obstacle::CheckFailed(name) => {
            format!("The check {} blocks this apply. Push a fix for its findings in the plan's comment.", code(name))
        }
        Obstacle::PolicyFailed { set, owners, .. } if owners.is_empty() => {
            format!("The plan breaks the policy {}, which has no owner to waive it. Push a fix.", code(set))
        }
        Obstacle::PolicyFailed { set, owners, missing } => format!(
            "The plan breaks the policy {}. Push a fix, or have {missing} of {} comment {approve_policies}.",
            code(set),
            code_list(owners)
        ),
        Obstacle::Guard(violation) => format!(
            "**A guard refuses this plan**: {}. Change the code, or have the guard changed in the server's repos.yaml.",
            checks::violation(violation)
        ),
        Obstacle::NotMerged(ApplyTrigger::OnMerge) => {
            format!(
                "In this environment, plangate applies the approved plan when the {pull_request} merges. Merge the \
                 {pull_request} once it is approved."
            )
        }
        Obstacle::NotMerged(_) => format!("This environment applies after the merge. Merge, then comment {apply}."),
        Obstacle::Deferred => {
            format!(
                "This root is planned once the layers below it are applied. Review that plan, then comment {apply}."
            )
        }
        Obstacle::DestroyNotNamed => destroy_not_named("-d DIR", spelling),
        Obstacle::MayHaveMoved(new_root) => format!(
            "This root's state may have moved to {}, in which case nothing must be destroyed. Wait for that root's \
             plan. If it has none, or the plan has failed, fix that and comment {plan}.",
            code(new_root)
        ),
        Obstacle::Cycle(roots) => format!(
            "These roots read each other's state in a cycle, so none can go first: {}. Remove one of the \
             `terraform_remote_state` blocks or `depends_on` entries.",
            code_list(roots.iter().collect::<BTreeSet<_>>())
        ),
        Obstacle::OthersFirst(roots) => {
            format!("{} must be applied first, or skipped with {skip}. Then comment {apply}.", code_list(roots))
        }
        Obstacle::NotPromoted(stuck) => debts::not_promoted(stuck, spelling),
        Obstacle::DebtsUnknown => format!(
            "plangate cannot tell whether the earlier environments have every change that this plan carries, because \
             the default branch cannot be read, or its `atlantis.yaml` is invalid or the hook that writes it fails. \
             `plangate validate` names an error in that file. Fix the branch. {then_apply}"
        ),
        Obstacle::NewStateNotNamed { former, present } => {
            new_state_not_named(former.as_deref(), present, "-d DIR", spelling)
        }
        Obstacle::BehindBase => {
            "This change reaches the root only together with newer commits of the base branch. Merge or rebase, and \
             review the new plan."
                .into()
        }
        Obstacle::OutsideWindow(period) => format!(
            "{} Comment {apply} {}, or {} now to have it applied then, if that is within a week.{}",
            why_closed(period),
            when_open(period),
            spelling.with_args(CommandName::Apply, "--when-ready"),
            emergency_hint(period, None, spelling)
        ),
        Obstacle::Deadlock { holder, theirs, ours } => {
            let theirs = spelling.root_of(holder, theirs);
            let unlock = |root| spelling.with_args(CommandName::Unlock, &root_flags(root));
            format!(
                "This apply would wait forever: {} holds {}, and waits in turn for this {pull_request}'s hold on {}. \
                 Comment {} here{}.",
                spelling.subject(holder),
                theirs.map_or("one of its states".to_owned(), code),
                code(ours),
                unlock(ours),
                theirs.map(|theirs| format!(", or {} there", unlock(theirs))).unwrap_or_default(),
            )
        }
    }
}

/// Words the obstacles whose usual message asks for a command that a standing request does not need.
fn awaited_by_standing_request(obstacle: &Obstacle, spelling: Spelling<'_>) -> Option<String> {
    let (pull_request, then_apply) = (spelling.terms.pull_request, spelling.then_apply());
    Some(match obstacle {
        _ if !spelling.is_for_standing_request() => return None,
        Obstacle::StillPlanning | Obstacle::NotShown => {
            "The root is applied once its plan is shown, and approved if it must be.".into()
        }
        Obstacle::Deferred => "This root is planned once the layers below it are applied.".into(),
        Obstacle::CheckUnfinished(name) => format!("The check {} must finish first. {then_apply}", code(name)),
        Obstacle::NotMerged(_) => {
            format!("This environment applies after the merge. Merge the {pull_request}. {then_apply}")
        }
        Obstacle::OthersFirst(roots) => format!("It comes after {}.", code_list(roots)),
        _ => return None,
    })
}

/// `flags` select the deleted root in the suggested commands.
pub fn destroy_not_named(flags: &str, spelling: Spelling<'_>) -> String {
    format!(
        "A deleted root or a former state is destroyed only by a command that names it. Comment {}, or {} to keep \
         its resources.",
        spelling.with_args(CommandName::Apply, flags),
        spelling.with_args(CommandName::Skip, flags)
    )
}

/// Says that a root is pointed at the empty state `present`, away from the state `former` if that could be found.
pub fn state_left_behind(former: Option<&str>, present: &str, spelling: Spelling<'_>) -> String {
    let whereabouts = match former {
        Some(former) => format!("its resources are in {}. The plan would make them a second time", code(former)),
        None => {
            "the state that it had before could not be read. The plan may make its resources a second time".to_owned()
        }
    };
    format!(
        "**This root now uses the empty state {}**, and {whereabouts}. To keep them, move the state by hand, as with \
         `init -migrate-state`, then comment {}.",
        code(present),
        spelling.code(CommandName::Plan)
    )
}

/// `flags` select the root in the suggested command.
pub fn new_state_not_named(former: Option<&str>, present: &str, flags: &str, spelling: Spelling<'_>) -> String {
    format!(
        "{} To make everything anew in the empty state, name the root: comment {}.",
        state_left_behind(former, present, spelling),
        spelling.with_args(CommandName::Apply, flags)
    )
}

pub fn why_closed(period: &ClosedPeriod) -> String {
    match &period.cause {
        ClosedBy::Window => "The environment is outside its apply window.".to_owned(),
        ClosedBy::DeployFreeze => "The project's deploy freeze keeps the environment's apply window closed.".to_owned(),
        ClosedBy::HiddenDeployFreezes => {
            "The apply window stays closed, because the bot may not read the project's deploy \
             freezes. Have an owner give it the role Maintainer."
                .to_owned()
        }
        ClosedBy::UnreadableDeployFreeze(freeze) => format!(
            "The apply window stays closed, because plangate cannot read the project's deploy freeze {}. Have a \
             maintainer write it as two cron expressions of five fields, with a time zone such as `Europe/Berlin`.",
            code(freeze)
        ),
        ClosedBy::Freeze { reason: None } => "A freeze keeps the environment's apply window closed.".to_owned(),
        ClosedBy::Freeze { reason: Some(reason) } => {
            format!("A freeze keeps the environment's apply window closed: {}.", code(reason))
        }
    }
}

/// Returns a sentence that begins with a space, or nothing if the environment allows no emergency.
pub fn emergency_hint(period: &ClosedPeriod, environment: Option<&EnvName>, spelling: Spelling<'_>) -> String {
    let selector = environment.map(|name| environment_flag(name) + " ").unwrap_or_default();
    match &period.emergency_by[..] {
        [] => String::new(),
        people => format!(
            " In an emergency, {} can comment {}.",
            code_series(people, "or"),
            spelling.with_args(CommandName::Apply, &format!("{selector}--emergency \"REASON\""))
        ),
    }
}

pub fn changes_requested(by: &[Login], spelling: Spelling<'_>) -> String {
    format!("Changes are requested by {}. {}", code_list(by), spelling.terms.how_to_dismiss)
}

pub fn when_open(period: &ClosedPeriod) -> String {
    period.opens.as_ref().map_or("when the window opens".to_owned(), |opens| format!("from {opens}"))
}

pub fn approvals(needed: usize, from: &[Approver]) -> String {
    match from {
        [] => count(needed, "approval"),
        _ => format!("{} from among {}", count(needed, "approval"), code_list(from)),
    }
}

fn missing_approvals(
    needed: usize,
    from: &[Approver],
    found: &ApprovalCount,
    merged: bool,
    spelling: Spelling<'_>,
) -> String {
    let has = match found.counted.len() {
        0 => "none".to_owned(),
        have => format!("{have}, from {}", code_list(&found.counted)),
    };
    let sentences = [
        format!("The plan needs {} and has {has}.", approvals(needed, from)),
        not_counted(found, !merged, spelling),
        format!("Ask {} to {}.", who_may_approve(from, found), how_to_approve(!merged, spelling)),
        spelling.then_apply(),
    ];
    sentences.into_iter().filter(|sentence| !sentence.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Leaves out the people whose approval counts already.
pub fn who_may_approve(from: &[Approver], found: &ApprovalCount) -> String {
    let has_approved =
        |approver: &Approver| matches!(approver, Approver::Person(login) if found.counted.contains(login));
    let others: Vec<_> = from.iter().filter(|approver| !has_approved(approver)).collect();
    if others.is_empty() { "a reviewer".to_owned() } else { code_series(&others, "or") }
}

pub fn how_to_approve(takes_reviews: bool, spelling: Spelling<'_>) -> String {
    let (pull_request, approve) = (spelling.terms.pull_request, spelling.code(CommandName::Approve));
    if takes_reviews {
        format!("approve this {pull_request} (or comment {approve})")
    } else {
        format!("comment {approve}")
    }
}

/// Returns a sentence for each approval that does not count.
pub fn not_counted(found: &ApprovalCount, takes_reviews: bool, spelling: Spelling<'_>) -> String {
    let sentence = |(by, why): &(Login, NotCounted)| {
        let reason = match why {
            NotCounted::NoWriteAccess if by.is_a_github_app() => "a bot cannot approve",
            _ => &why_not_counted(*why, spelling),
        };
        format!("The approval of {} does not count: {reason}.", code(by))
    };
    let is_outdated = |(_, why): &(Login, NotCounted)| {
        matches!(
            why,
            NotCounted::OtherCommit | NotCounted::UnknownCommit | NotCounted::OtherFiles | NotCounted::BeforeThePlan
        )
    };
    let again =
        spelling.terms.how_to_approve_again.filter(|_| takes_reviews && found.not_counted.iter().any(is_outdated));
    found.not_counted.iter().take(10).map(sentence).chain(again.map(str::to_owned)).collect::<Vec<_>>().join(" ")
}

fn why_not_counted(reason: NotCounted, spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    match reason {
        NotCounted::NoWriteAccess => "they have no write access".into(),
        NotCounted::AccessUnknown => "the forge does not tell the bot whether they have write access".into(),
        NotCounted::NotAnApprover => "they are not among these approvers, or the bot cannot see their team".into(),
        NotCounted::Author => format!("they opened this {pull_request}"),
        NotCounted::Pusher => "they pushed this commit".into(),
        NotCounted::RequestedDriftPlan => "they asked for the plan".into(),
        NotCounted::GaveArguments => "they gave the plan its arguments".into(),
        NotCounted::OtherCommit => "it is for another commit".into(),
        NotCounted::UnknownCommit => "the forge does not tell which commit it is for".into(),
        NotCounted::OtherFiles => "the apply runs a program, and other files have changed since that approval".into(),
        NotCounted::BeforeThePlan => "it was given before this plan was shown".into(),
    }
}
