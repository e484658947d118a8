//! Which plans stand after a push: they are shown again for the new head, with no run.

use std::collections::BTreeMap;

use super::{AffectedRoots, FreshnessInputs, staleness};
use crate::domain::{
    base::{ReportId, Serial},
    pull::PullRequest,
    records::{OpenedComment, ShownPlan, SubjectState},
    rules::ServerConfig,
    terraform::{InputScope, Plan, PlanArgs, Root, RootChange, RootId},
};

/// A plan whose root the push has left as it was. It stands unless [`Self::stands`] finds it stale.
pub struct UnchangedPlan<'a> {
    pub plan: &'a Plan,
    /// The comment that shows the plan.
    pub report: ReportId,
    pub planned_root: &'a Root,
    pub current_root: &'a Root,
}

/// `subject` is as it was before the push, and `roots` are those of the new head.
pub fn unchanged_plans<'a>(
    subject: &'a SubjectState,
    roots: &'a AffectedRoots,
    config: &ServerConfig,
) -> Vec<UnchangedPlan<'a>> {
    // A hook may rely on every root getting a run.
    if config.for_repo(&subject.id.repo).has_hooks() {
        return Vec::new();
    }
    let unchanged = |current_root: &'a Root| {
        let entry = subject.entries.get(&current_root.id)?;
        let plan = entry.plan()?;
        let is_reusable =
            plan.args == PlanArgs::default() && plan.has_json() && is_unchanged(&entry.root, current_root);
        is_reusable.then_some(UnchangedPlan {
            plan,
            report: entry.plan_report?,
            planned_root: &entry.root,
            current_root,
        })
    };
    roots.affected.iter().filter_map(unchanged).collect()
}

/// A root counts as unchanged only if its inputs are all known.
fn is_unchanged(planned: &Root, current: &Root) -> bool {
    // The commit differs after every push. The state is compared only where the code tells it.
    let expected = Root {
        source: current.source.clone(),
        state: current.state.as_ref().and(planned.state.clone()),
        base: current.base.clone(),
        reported: None,
        ..planned.clone()
    };
    matches!(current.change, RootChange::Changed | RootChange::ReadsChangedOutput)
        && matches!(current.input_scope, InputScope::Known { .. })
        && *current == expected
}

impl UnchangedPlan<'_> {
    /// `lower_layer_written` is when a root below this one was last applied. Any such apply counts, because a root can
    /// read what a lower layer has made in ways that its code does not show.
    pub fn stands(&self, present: &FreshnessInputs<'_>, lower_layer_written: Option<Serial>) -> bool {
        lower_layer_written.is_none_or(|written| written.0 <= self.plan.id.0) && staleness(self.plan, present).is_none()
    }
}

/// The plans that stand after a push, as their comments showed them.
#[derive(Default)]
pub(super) struct StandingPlans {
    pub plans: BTreeMap<RootId, ShownPlan>,
    /// The living comment, if it has shown all plans of the earlier head, and all of them stand.
    pub comment: Option<OpenedComment>,
}

impl StandingPlans {
    /// `before` is the subject before the push.
    pub fn of(before: &SubjectState, pull: &PullRequest, plans: BTreeMap<RootId, ShownPlan>) -> Self {
        let shows_all = |living: &OpenedComment| {
            before.entries.values().all(|entry| {
                let is_kept = plans.contains_key(&entry.root.id) || entry.root.change == RootChange::ReadsChangedOutput;
                is_kept && entry.plan_report == Some(living.report)
            })
        };
        // A new base needs new approvals, and so a comment that notifies.
        let has_same_base = before.has_base_of(pull);
        Self { comment: before.header.living_comment.filter(|living| has_same_base && shows_all(living)), plans }
    }
}
