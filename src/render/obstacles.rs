//! Why the gate is shut, and what opens it.

use std::collections::BTreeSet;

use super::{
    checks, count,
    markdown::{code, code_list},
};
use crate::domain::{
    base::Approver,
    records::{ApprovalCount, NotCounted, Obstacle},
    rules::{ApplyTrigger, ClosedBy, ClosedPeriod},
    terraform::RootId,
};

pub fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Closed => "This pull request is closed. Reopen it to plan and apply.".into(),
        Obstacle::Moved => {
            "The pull request has changed since this plan. Review the new plan, then comment `/apply` again.".into()
        }
        Obstacle::WrongBase { base, default } => {
            format!("A pull request into {} can only plan. Change its base to {} to apply.", code(base), code(default))
        }
        Obstacle::NotPlanned => "There is no plan for this commit. Comment `/plan`.".into(),
        Obstacle::StillPlanning => {
            "The newest plan is not finished. Review it when it is, then comment `/apply` again.".into()
        }
        Obstacle::PlanFailed => "The plan failed. Push a fix, or comment `/plan` to try again.".into(),
        Obstacle::PlanUsed => {
            "The plan has been used, and a plan is applied only once. Comment `/plan` for a new one.".into()
        }
        Obstacle::NotShown => {
            "The plan was not yet shown when the apply was asked for. Review it, then comment `/apply` again.".into()
        }
        Obstacle::StateInCheckout => "The state would be kept in the checkout or the run's home, and lost with it. Give the root a \
                                      `backend` block: a remote one, or `local` with an absolute `path` outside `$HOME` (for a \
                                      workspace, `workspace_dir`)."
            .into(),
        Obstacle::NoPlanFile => "The workflow leaves no plan file for its apply, and a protected environment applies \
                                 nothing else. Have it write and apply `$PLANFILE`."
            .into(),
        Obstacle::NotMergeable => "The pull request must be mergeable first. Mark it as ready if it is a draft, and settle \
                                   its conflicts, reviews and required checks. Then give the command again."
            .into(),
        Obstacle::MergeabilityUnknown => "The forge has not confirmed that the pull request is mergeable. Resolve any \
                                          conflict that it shows, or wait until it has finished checking. Then give \
                                          the command again."
            .into(),
        Obstacle::ChecksHidden(names) => format!(
            "The pull request must be mergeable first, and the bot cannot see whether {} passed. A fine-grained token \
             cannot read check runs. Have the operator give the bot a classic token, or a GitHub App with Checks: read \
             and, for required workflows, Actions: read.",
            code_list(names)
        ),
        Obstacle::NotApprovedToPlan => {
            "This commit needs an approving review before it is planned. Get one, then comment `/plan`.".into()
        }
        Obstacle::ProtectedFromApi => "The API never applies in a protected environment. Open a pull request.".into(),
        Obstacle::OtherCode => {
            "The pull request's approvals are for other code than this. Give its head as the `Ref`.".into()
        }
        Obstacle::ChangesRequested(by) => format!(
            "Changes are requested by {}. That review must be dismissed, or followed by their approval.",
            code_list(by)
        ),
        Obstacle::TooFewApprovals { needed, from, count, merged, guards } => guards
            .iter()
            .filter_map(checks::guard)
            .chain([shortfall(*needed, from, count, *merged)])
            .collect::<Vec<_>>()
            .join(" "),
        Obstacle::CheckUnfinished(name) => format!(
            "The check {} has no result yet. Comment `/apply` again once it has, \
             or `/plan` if it was stopped or was turned on after the plan.",
            code(name)
        ),
        Obstacle::CheckBroken(name) => format!(
            "The check {} could not run: see the plan's comment. Mend the cause, then comment `/plan`.",
            code(name)
        ),
        Obstacle::CheckFailed(name) => {
            format!("The check {} blocks this apply. Push a fix for its findings in the plan's comment.", code(name))
        }
        Obstacle::PolicyFailed { set, owners, .. } if owners.is_empty() => {
            format!("The plan breaks the policy {}, which has no owner to waive it. Push a fix.", code(set))
        }
        Obstacle::PolicyFailed { set, owners, missing } => format!(
            "The plan breaks the policy {}. Push a fix, or have {missing} of {} comment `/approve_policies`.",
            code(set),
            code_list(owners)
        ),
        Obstacle::Guard(violation) => format!(
            "**A guard refuses this plan**: {}. Change the code, or have the guard changed in the server's repos.yaml.",
            checks::violation(violation)
        ),
        Obstacle::NotMerged(ApplyTrigger::OnMerge) => {
            "This environment applies by itself on the merge. Merge the pull request once it is approved.".into()
        }
        Obstacle::NotMerged(_) => "This environment applies after the merge. Merge, then comment `/apply`.".into(),
        Obstacle::Deferred => {
            "It is planned once the layers below it are applied. Review that plan, then comment `/apply`.".into()
        }
        Obstacle::DestroyNotNamed => "A deleted root is destroyed only by name. Comment `/apply -d DIR`, or `/skip -d \
                                      DIR` to keep its resources."
            .into(),
        Obstacle::MayHaveMoved(heir) => format!(
            "Its state may now be that of {}, and then nothing must be destroyed. Wait for that root's plan, or mend \
             it.",
            code(heir)
        ),
        Obstacle::Cycle(roots) => format!(
            "These roots read each other's state in a cycle, so none can go first: {}. Remove one of the \
             `terraform_remote_state` blocks or `depends_on` entries.",
            code_list(roots.iter().collect::<BTreeSet<_>>())
        ),
        Obstacle::OthersFirst(roots) => {
            format!("{} must be applied first. Apply or `/skip` that, then comment `/apply`.", code_list(roots))
        }
        Obstacle::OutsideWindow(closure) => format!("{} Comment `/apply` {}.", closed(closure), opening(closure)),
        Obstacle::Deadlock { holder, theirs, ours } => format!(
            "It would wait for ever: {holder} holds {}, and waits in turn for this pull request's hold on {}. Comment \
             {} here, or {} there.",
            code(theirs),
            code(ours),
            code(format!("/unlock {}", flags(ours))),
            code(format!("/unlock {}", flags(theirs))),
        ),
    }
}

/// What names the root in a command.
pub fn flags(root: &RootId) -> String {
    let dir = shlex::try_quote(root.dir.as_str()).unwrap_or_default();
    match &root.name {
        // Roots that are named after their values files share those names across directories.
        Some(name) => format!("-d {dir} -p {}", shlex::try_quote(name).unwrap_or_default()),
        None if root.workspace.is_default() => format!("-d {dir}"),
        None => format!("-d {dir} -w {}", root.workspace),
    }
}

pub fn closed(closure: &ClosedPeriod) -> String {
    match &closure.cause {
        ClosedBy::Window => "The environment is outside its apply window.".to_owned(),
        ClosedBy::Freeze { reason: None } => "A freeze keeps the environment's apply window shut.".to_owned(),
        ClosedBy::Freeze { reason: Some(reason) } => {
            format!("A freeze keeps the environment's apply window shut: {}.", code(reason))
        }
    }
}

pub fn opening(closure: &ClosedPeriod) -> String {
    closure.opens.as_ref().map_or("when it opens".to_owned(), |opens| format!("from {opens}"))
}

pub fn approvals(needed: usize, from: &[Approver]) -> String {
    match from {
        [] => count(needed, "approval"),
        _ => format!("{} from among {}", count(needed, "approval"), code_list(from)),
    }
}

fn shortfall(needed: usize, from: &[Approver], found: &ApprovalCount, merged: bool) -> String {
    let has = match found.counted.len() {
        0 => "none".to_owned(),
        have => format!("{have}, from {}", code_list(&found.counted)),
    };
    let mut text = format!("The plan needs {} and has {has}.", approvals(needed, from));
    for (by, why) in found.not_counted.iter().take(10) {
        let reason = match why {
            NotCounted::NoWriteAccess if by.is_a_github_app() => "a bot cannot approve",
            _ => discount(*why),
        };
        text += &format!(" The approval of {} does not count: {reason}.", code(by));
    }
    let who = if from.is_empty() { "a reviewer" } else { "one of them" };
    let how = if merged { "" } else { "to approve this pull request or " };
    format!("{text} Ask {who} {how}to comment `/approve`, then comment `/apply`.")
}

fn discount(discount: NotCounted) -> &'static str {
    match discount {
        NotCounted::NoWriteAccess => "they have no write access",
        NotCounted::AccessUnknown => "the forge does not tell the bot whether they have write access",
        NotCounted::NotAnApprover => "they are not among these approvers, or the bot cannot see their team",
        NotCounted::Author => "they opened this pull request",
        NotCounted::Pusher => "they pushed this commit",
        NotCounted::RequestedDriftPlan => "they asked for the plan",
        NotCounted::GaveArguments => "they gave the plan its arguments",
        NotCounted::OtherCommit => "it is for another commit",
        NotCounted::BeforeThePlan => "it was given before this plan was shown",
    }
}
