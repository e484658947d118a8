//! What plangate knows of one root of one subject.

use std::collections::BTreeMap;

use RootStatus::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AutoApply, FollowUpLimits, RootLine, StandingRequest};
use crate::domain::{
    base::{Login, PlanId, Repo, ReportId, RunId},
    rules::{
        BuiltInTool, Check, CheckMode, CheckName, CheckProgress, CheckSummary, CheckTarget, Cost, Rules, ServerConfig,
    },
    terraform::{ChangesDigest, Plan, PlanArgs, Root, RootChange, RootId, Source, StateKey},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RootEntry {
    pub root: Root,
    #[serde(rename = "standing")]
    pub status: RootStatus,
    #[serde(rename = "showings")]
    pub shown_plans: Vec<FirstShown>,
    /// The code that this subject last applied to the root, even if that apply was partial or failed.
    pub applied: Option<Source>,
    /// The root as that apply had it, with its state and its workflow. It is set when the apply has ended.
    #[serde(default)]
    pub applied_root: Option<Box<Root>>,
    /// True once this subject has applied a change to an output or a parameter that the root reads.
    #[serde(default)]
    pub reads_applied_outputs: bool,
    /// True if the last apply was of a plan with `-destroy`, although the root is not deleted.
    #[serde(default)]
    pub is_destroyed: bool,
    /// True if the base has made more of the subject's files inputs of the root, while the root was planned or being
    /// applied.
    #[serde(default)]
    pub has_gained_inputs: bool,
    /// The code of the last apply that passed the gate, but that the engine refused before it changed anything.
    #[serde(default, rename = "refused")]
    pub rejected_by_engine: Option<Source>,
    #[serde(rename = "on_merge")]
    pub auto_apply: AutoApply,
    /// The comment that shows the root's latest plan.
    #[serde(rename = "round")]
    pub plan_report: Option<ReportId>,
    /// The latest run that is neither a check nor a scan.
    pub last_run: Option<RunId>,
    pub last_plan: Option<PlanId>,
    pub checks: BTreeMap<CheckTarget, CheckProgress<(CheckName, CheckSummary)>>,
    /// When a comment first listed the root as deferred, if it has had only follow-up plans since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<FirstListed>,
    /// True if the subject's own apply of a lower layer has made the root's next plan necessary.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_follow_up: bool,
    /// How much room the root's latest plan takes in its comment.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub shown_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootStatus {
    Unplanned,
    Planning(RunId),
    PlanFailed,
    InCycle(Vec<RootId>),
    /// The root cannot be planned until a lower layer is applied. It is then planned with these arguments.
    Deferred(PlanArgs),
    /// This is the only status that holds a plan, so a root that leaves it has no plan to apply a second time.
    Planned(Box<Plan>),
    Applying(RunId),
    Applied,
    /// A plan with `-target` or the like was applied.
    PartlyApplied,
    ApplyFailed,
    Interrupted(RunId),
    Skipped,
    /// The root's directory is gone, and another root has its state.
    Moved,
    /// The backend has shown that the workspace is not in use, so this is not a root after all.
    Unused,
}

/// The first time that a plan was visible on the pull request. Only a later approval counts for that plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstShown {
    pub plan: PlanId,
    pub fingerprint: ChangesDigest,
    pub args_by: Option<Login>,
    /// When the plan was shown, by the forge's clock.
    pub at: Timestamp,
    /// Set under `approval_covers: layers`, for as long as the root has had only follow-up plans since this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow_up_limits: Option<FollowUpLimits>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstListed {
    /// By the forge's clock.
    pub at: Timestamp,
    pub follow_up_limits: FollowUpLimits,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl RootEntry {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            status: RootStatus::Unplanned,
            shown_plans: Vec::new(),
            applied: None,
            applied_root: None,
            reads_applied_outputs: false,
            is_destroyed: false,
            has_gained_inputs: false,
            rejected_by_engine: None,
            auto_apply: AutoApply::No,
            plan_report: None,
            last_run: None,
            last_plan: None,
            checks: BTreeMap::new(),
            listed: None,
            awaits_follow_up: false,
            shown_bytes: 0,
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match &self.status {
            RootStatus::Planned(plan) => Some(plan),
            _ => None,
        }
    }

    pub fn rules(&self, config: &ServerConfig, repo: &Repo) -> Rules {
        let rules = config.rules(repo, &self.root);
        if self.plan().is_some_and(|plan| plan.args.edit().is_some()) { rules.for_state_edit() } else { rules }
    }

    pub fn first_shown(&self, plan: PlanId) -> Option<&FirstShown> {
        self.shown_plans.iter().find(|shown| shown.plan == plan)
    }

    pub fn check_summary(&self, check: &Check) -> Option<&CheckSummary> {
        let CheckProgress::Done(summaries) = self.checks.get(&check.target())? else { return None };
        summaries.iter().find(|(name, _)| *name == check.name).map(|(_, summary)| summary)
    }

    /// The plan whose values the checks of the root's code get. `None` if planning has failed.
    pub fn plan_for_code_checks(&self) -> Option<PlanId> {
        match self.status {
            RootStatus::PlanFailed | RootStatus::Deferred(_) => None,
            _ => self.last_plan,
        }
    }

    pub fn cost(&self) -> Option<&Cost> {
        self.check_summary(&BuiltInTool::Infracost.in_mode(CheckMode::Warn))?.cost.as_ref()
    }

    pub fn is_being_checked(&self) -> bool {
        self.checks.values().any(|progress| *progress == CheckProgress::Running)
    }

    /// Whether the gate has ever let the root's current code through to an apply.
    pub fn has_passed_gate(&self) -> bool {
        [&self.applied, &self.rejected_by_engine].iter().any(|source| source.as_ref() == Some(&self.root.source))
    }

    /// Whether the root is here only because a `/plan -d` named it.
    pub fn is_only_named(&self) -> bool {
        self.root.change == RootChange::Named && self.applied.is_none()
    }

    /// Whether the root stays affected after a push, even if the push takes it out of the diff.
    pub fn outlasts_pushes(&self) -> bool {
        self.applied.is_some() || self.reads_applied_outputs || self.root.change == RootChange::Named
    }

    /// The root as this subject has last applied it.
    pub fn as_applied(&self) -> Option<Root> {
        let root = self.applied_root.as_deref().unwrap_or(&self.root);
        Some(Root { source: self.applied.clone()?, ..root.clone() })
    }

    /// The root's plan, if it shows that the whole root has no changes.
    pub fn clean_plan(&self) -> Option<&Plan> {
        self.plan().filter(|plan| !plan.has_changes() && !plan.args.is_partial())
    }

    /// Whether the root's resources were last seen to match this subject's code: it is applied, or its plan is clean.
    pub fn matches_its_state(&self) -> bool {
        self.status == RootStatus::Applied || self.clean_plan().is_some()
    }

    /// A plan with changes is checked against these states at its apply, which a clean plan does not have.
    pub fn states_read_by_clean_plan(&self, repo: &Repo) -> Vec<StateKey> {
        self.clean_plan().map(|_| self.root.upstream_states(repo)).unwrap_or_default()
    }

    pub fn standing_request(&self) -> Option<&StandingRequest> {
        if let AutoApply::Standing(request) = &self.auto_apply { Some(request) } else { None }
    }

    /// Stops earlier approvals from covering follow-up plans, unless the new plan is itself a follow-up plan.
    /// `is_unasked` is true if the apply of a lower layer may be what has caused the new plan.
    pub fn note_new_plan(&mut self, is_unasked: bool) {
        if !(std::mem::take(&mut self.awaits_follow_up) && is_unasked) {
            self.listed = None;
            self.shown_plans.iter_mut().for_each(|shown| shown.follow_up_limits = None);
        }
    }

    pub fn forget_plans(&mut self) {
        self.status = RootStatus::Unplanned;
        self.auto_apply = AutoApply::No;
        self.last_plan = None;
        self.shown_plans.clear();
        self.listed = None;
        self.awaits_follow_up = false;
        self.checks.clear();
    }

    /// The plan that the root has, or that it has used or skipped. A plan that has been replaced is none of these.
    pub fn latest_plan(&self) -> Option<PlanId> {
        match &self.status {
            Planned(plan) => Some(plan.id),
            Applying(_) | Applied | PartlyApplied | ApplyFailed | Interrupted(_) | Skipped => self.last_plan,
            Unplanned | Planning(_) | PlanFailed | InCycle(_) | Deferred(_) | Moved | Unused => None,
        }
    }

    /// Whether what a comment's line says about the root is still so, and calls for someone's attention.
    pub fn is_described_by(&self, line: &RootLine) -> bool {
        match (&self.status, line) {
            (RootStatus::Planned(plan), RootLine::Planned(shown) | RootLine::Replanned { shown, .. }) => {
                plan.id == shown.plan.id
            }
            (RootStatus::PlanFailed, RootLine::PlanFailed { .. })
            | (RootStatus::Unplanned | RootStatus::InCycle(_), RootLine::Unplannable(_))
            | (RootStatus::Deferred(_), RootLine::Deferred { .. } | RootLine::ReadsChangedOutput { .. })
            | (RootStatus::ApplyFailed, RootLine::ApplyFailed { .. })
            | (RootStatus::Interrupted(_), RootLine::Interrupted { .. })
            | (RootStatus::Moved, RootLine::Moved)
            | (RootStatus::Unused, RootLine::Unused(_)) => true,
            _ => false,
        }
    }

    /// Whether `/apply` has something to do or to refuse here.
    pub fn has_work(&self) -> bool {
        !self.is_done() && self.plan().is_none_or(Plan::has_changes)
    }

    /// Whether plangate is still to ask for this root's apply by itself.
    pub fn has_pending_auto_apply(&self) -> bool {
        self.auto_apply != AutoApply::No && self.has_work()
    }

    /// Whether nothing is left to apply.
    pub fn is_done(&self) -> bool {
        matches!(self.status, RootStatus::Applied | RootStatus::Skipped | RootStatus::Moved | RootStatus::Unused)
            || self.clean_plan().is_some()
    }
}
