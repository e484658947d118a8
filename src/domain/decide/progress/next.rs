//! The one step that a person should take next.

use super::{ApprovalProgress, EnvironmentProgress, RootPhase, RootProgress};
use crate::domain::{
    base::EnvName,
    decide::{Gate, gate::name_obstacle},
    pull::{PullRequest, PullState},
    records::{AutoApply, Obstacle, RootStatus, SubjectKind, SubjectState, Wait},
    rules::{ApplyTrigger, ServerConfig},
    terraform::RootId,
};

#[derive(Debug, PartialEq)]
pub enum Next {
    /// These roots are in a phase that only a new plan ends.
    PlanAgain(RootPhase, Vec<RootId>),
    /// `plan_requirements` may be why these roots have no plan.
    MeetPlanRequirements(Vec<RootId>),
    AwaitPlans,
    /// No approval can remove this obstacle. `None` stands for the whole subject.
    Blocked(Option<RootId>, Obstacle),
    Approve {
        environments: Vec<EnvName>,
        /// The approvals of the first plan that lacks any.
        approvals: ApprovalProgress,
        /// False after the merge and on an issue, where only a comment can approve.
        takes_reviews: bool,
        /// `None` if the apply then starts by itself.
        then: Option<Box<Next>>,
    },
    /// The plans are applied after the merge: by themselves, or on this command.
    MergeToApply(Option<ApplyCommand>),
    Apply(ApplyCommand),
    AwaitApplies(Option<Wait>),
    ResolveUnclaimed,
    Merge,
    Nothing {
        has_applied: bool,
    },
}

/// The `/apply` that takes the most roots furthest.
#[derive(Debug, PartialEq)]
pub struct ApplyCommand {
    /// Set if the command must name the root.
    pub root: Option<RootId>,
    /// Set if the server takes no `/apply` without a name.
    pub environment: Option<EnvName>,
    pub is_when_ready: bool,
}

/// `roots` and `environments` are in the order of promotion.
pub(super) fn next(
    subject: &SubjectState,
    pull: &PullRequest,
    config: &ServerConfig,
    gate: &Gate<'_>,
    roots: &[RootProgress<'_>],
    environments: &[EnvironmentProgress],
) -> Next {
    let in_phase = |phase| roots.iter().filter(move |root| root.phase == phase);
    let plan_again = |phase| {
        let ids: Vec<_> = in_phase(phase).map(|root| root.entry.root.id.clone()).collect();
        let has_requirements =
            phase == RootPhase::Unplanned && in_phase(phase).any(|root| !root.rules.to_plan.is_empty());
        (!ids.is_empty()).then_some(if has_requirements {
            Next::MeetPlanRequirements(ids)
        } else {
            Next::PlanAgain(phase, ids)
        })
    };
    if pull.state == PullState::Closed {
        return Next::Blocked(None, Obstacle::Closed);
    }
    if let Some(cycle) = roots
        .iter()
        .find_map(|root| if let RootStatus::InCycle(cycle) = &root.entry.status { Some(cycle) } else { None })
    {
        return Next::Blocked(None, Obstacle::Cycle(cycle.clone()));
    }
    if let Some(next) =
        [RootPhase::Interrupted, RootPhase::ApplyFailed, RootPhase::PlanFailed].into_iter().find_map(plan_again)
    {
        return next;
    }
    if let Some(wait) = roots.iter().filter_map(|root| root.wait).find(|wait| matches!(wait, Wait::Paused { .. })) {
        return Next::AwaitApplies(Some(wait.clone()));
    }
    if roots.iter().any(|root| root.phase == RootPhase::Planning || root.entry.is_being_checked()) {
        return Next::AwaitPlans;
    }
    let steps = PlannedSteps { subject, pull, config, gate, roots, environments };
    let may_need_a_person = |root: &&RootProgress<'_>| {
        root.phase == RootPhase::Planned || root.approvals.as_ref().is_some_and(|approvals| !approvals.is_complete())
    };
    if let Some(next) = roots
        .iter()
        .filter(may_need_a_person)
        .find_map(|root| steps.of(root))
        .or_else(|| plan_again(RootPhase::Unplanned))
    {
        return next;
    }
    let has_applied = in_phase(RootPhase::Applied).next().is_some();
    if roots.iter().any(|root| !root.entry.is_done()) {
        Next::AwaitApplies(environments.iter().find_map(|environment| environment.wait.clone()))
    } else if !subject.blocking_files().is_empty() {
        Next::ResolveUnclaimed
    } else if has_applied && *subject.kind() == SubjectKind::PullRequest && !pull.is_merged() {
        Next::Merge
    } else {
        Next::Nothing { has_applied }
    }
}

/// Finds the step for a root that has a plan, and is not queued or has lost an approval in the queue.
struct PlannedSteps<'a> {
    subject: &'a SubjectState,
    pull: &'a PullRequest,
    config: &'a ServerConfig,
    gate: &'a Gate<'a>,
    roots: &'a [RootProgress<'a>],
    environments: &'a [EnvironmentProgress],
}

impl PlannedSteps<'_> {
    /// `None` if a standing request takes care of the root.
    fn of(&self, root: &RootProgress<'_>) -> Option<Next> {
        let (entry, plan) = (root.entry, root.entry.plan()?);
        let failed_check = || self.gate.failed_check_obstacles(entry, plan).into_iter().next();
        if let Some(obstacle) = self.gate.obstacle_despite_approval(entry, plan).or_else(failed_check) {
            return Some(Next::Blocked(Some(entry.root.id.clone()).filter(|_| self.roots.len() > 1), obstacle));
        }
        let Some(approvals) = root.approvals.clone().filter(|approvals| !approvals.is_complete()) else {
            return self.once_approved(root, self.lacking_approvals().next().is_some());
        };
        Some(Next::Approve {
            environments: self.lacking_approvals().filter_map(|environment| environment.name.clone()).collect(),
            approvals,
            takes_reviews: *self.subject.kind() == SubjectKind::PullRequest && !self.pull.is_merged(),
            then: self.once_approved(root, false).map(Box::new),
        })
    }

    fn lacking_approvals(&self) -> impl Iterator<Item = &EnvironmentProgress> {
        self.environments.iter().filter(|environment| environment.lacks_approvals())
    }

    fn once_approved(&self, root: &RootProgress<'_>, others_lack_approvals: bool) -> Option<Next> {
        let must_be_named = name_obstacle(&root.entry.root).is_some();
        let is_requested = root.entry.auto_apply != AutoApply::No;
        let command = || {
            let environment =
                root.rules.environment().filter(|_| self.config.commands.apply_needs_a_name && !must_be_named);
            let names_the_root = must_be_named || (self.config.commands.apply_needs_a_name && environment.is_none());
            ApplyCommand {
                root: names_the_root.then(|| root.entry.root.id.clone()),
                environment: environment.cloned(),
                is_when_ready: !must_be_named && (others_lack_approvals || self.takes_several_commands()),
            }
        };
        match root.rules.trigger() {
            trigger if trigger != ApplyTrigger::Comment && !self.pull.is_merged() => {
                let starts_by_itself = is_requested || (trigger == ApplyTrigger::OnMerge && !must_be_named);
                // Reviews end with the merge, so the other environments get their approvals first.
                (!others_lack_approvals).then(|| Next::MergeToApply((!starts_by_itself).then(command)))
            }
            _ => (!is_requested).then(|| Next::Apply(command())),
        }
    }

    /// Whether a plain `/apply` would leave something for a later one.
    fn takes_several_commands(&self) -> bool {
        let has_work = |id: &RootId| self.subject.entries.get(id).is_some_and(|entry| entry.has_work());
        let comes_later = |root: &RootProgress<'_>| root.entry.has_work() && root.entry.root.below.iter().any(has_work);
        self.environments.iter().any(|environment| environment.closed.is_some()) || self.roots.iter().any(comes_later)
    }
}
