//! Where a subject stands, for the top of its living comment. Nothing here lets an apply through: it uses the reviews as
//! they were last read, and the gate reads them again.

mod next;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Gate;
use crate::domain::{
    base::{Approver, EnvName, Login},
    records::{ApprovalCount, Queue, RootEntry, RootStatus, Run, SubjectState, Wait},
    rules::{ClosedPeriod, PromotionOrder, Rules, ServerConfig},
};

pub use self::next::{ApplyCommand, Next};

#[derive(Debug, PartialEq)]
pub struct Progress {
    /// In the order of promotion.
    pub environments: Vec<EnvironmentProgress>,
    /// The people whose `/apply --when-ready` stands.
    pub requesters: BTreeSet<Login>,
    pub next: Next,
}

#[derive(Debug, Default, PartialEq)]
pub struct EnvironmentProgress {
    /// `None` stands for all the roots that are in no environment.
    pub name: Option<EnvName>,
    pub roots: BTreeMap<RootPhase, usize>,
    /// The approvals of the plan that lacks the most. `None` if no plan needs any.
    pub approvals: Option<ApprovalProgress>,
    /// The earlier environments that still have something to apply.
    pub after: Vec<EnvName>,
    pub closed: Option<ClosedPeriod>,
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApprovalProgress {
    pub needed: usize,
    pub from: Vec<Approver>,
    pub count: ApprovalCount,
}

/// How far one root has come. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RootPhase {
    Interrupted,
    ApplyFailed,
    PlanFailed,
    Unplanned,
    Planning,
    Applying,
    Queued,
    Planned,
    Deferred,
    Applied,
    Skipped,
    Unchanged,
}

/// One root, with what the progress of its environment and the next step are made of.
struct RootProgress<'a> {
    entry: &'a RootEntry,
    rules: Rules,
    phase: RootPhase,
    approvals: Option<ApprovalProgress>,
    wait: Option<&'a Wait>,
}

impl Progress {
    /// `None` if the subject has never been read from the forge.
    pub fn of(subject: &SubjectState, queue: &Queue, config: &ServerConfig, now: Timestamp) -> Option<Self> {
        let pull = subject.header.last_seen.as_ref()?;
        let gate = Gate::new(config, subject, pull, &subject.header.last_reviews, now);
        let runs: BTreeMap<_, _> = queue
            .runs_of(&subject.id)
            .filter(|run| run.is_apply() || run.is_plan())
            .map(|run| (&run.root.id, run))
            .collect();
        let in_use = subject.entries.values().filter(|entry| entry.status != RootStatus::Unused);
        let mut roots: Vec<_> = in_use
            .map(|entry| {
                RootProgress::of(entry, entry.rules(config, &pull.id.repo), runs.get(&entry.root.id).copied(), &gate)
            })
            .collect();

        let order = PromotionOrder::of(config.for_repo(&pull.id.repo).environments());
        roots.sort_by_cached_key(|root| order.place(root.rules.environment()));
        let unfinished: BTreeSet<_> =
            roots.iter().filter(|root| !root.entry.is_done()).filter_map(RootProgress::environment_key).collect();
        let freezes = queue.deploy_freezes_of(&pull.id.repo);
        let summarize = |members: &[RootProgress<'_>]| {
            let mut environment = EnvironmentProgress::of(members);
            if let Some(RootProgress { rules, .. }) = members.iter().find(|root| root.entry.has_work()) {
                environment.after =
                    rules.after().iter().filter(|name| unfinished.contains(name.key())).cloned().collect();
                environment.closed = rules.closed_period(now, freezes);
            }
            environment
        };

        let environments: Vec<_> =
            roots.chunk_by(|one, other| one.environment_key() == other.environment_key()).map(summarize).collect();
        let next = match next::next(subject, pull, config, &gate, &roots, &environments) {
            // Of the steps after an interrupted apply, only the new plan is left once someone has resumed.
            Next::PlanAgain(RootPhase::Interrupted, roots)
                if !roots.iter().any(|root| queue.is_paused_by(&subject.id, root)) =>
            {
                Next::PlanAgain(RootPhase::Unplanned, roots)
            }
            next => next,
        };
        Some(Self { environments, requesters: subject.requesters().into_iter().cloned().collect(), next })
    }
}

impl<'a> RootProgress<'a> {
    fn environment_key(&self) -> Option<&str> {
        self.rules.environment().map(EnvName::key)
    }

    fn of(entry: &'a RootEntry, rules: Rules, run: Option<&'a Run>, gate: &Gate<'_>) -> Self {
        let phase = match &entry.status {
            RootStatus::Interrupted(_) => RootPhase::Interrupted,
            RootStatus::ApplyFailed => RootPhase::ApplyFailed,
            RootStatus::PlanFailed | RootStatus::InCycle(_) => RootPhase::PlanFailed,
            RootStatus::Planning(_) => RootPhase::Planning,
            RootStatus::Applying(_) => RootPhase::Applying,
            RootStatus::Deferred(_) => RootPhase::Deferred,
            RootStatus::Applied => RootPhase::Applied,
            RootStatus::Skipped => RootPhase::Skipped,
            RootStatus::Planned(_) | RootStatus::Moved | RootStatus::Unused if entry.is_done() => {
                if entry.applied.is_some() { RootPhase::Applied } else { RootPhase::Unchanged }
            }
            RootStatus::Planned(plan) if plan.has_changes() => match run {
                Some(run) if run.is_under_way() => RootPhase::Applying,
                Some(_) => RootPhase::Queued,
                None => RootPhase::Planned,
            },
            _ => RootPhase::Unplanned,
        };
        let awaits_the_gate =
            phase == RootPhase::Planned || (phase == RootPhase::Queued && !run.is_some_and(Run::is_emergency));
        let approvals = entry.plan().filter(|_| awaits_the_gate).map(|plan| ApprovalProgress {
            needed: gate.approvals_needed(entry, plan),
            from: rules.approvers().to_vec(),
            count: gate.count_approvals(entry, &gate.with_approved_files(entry, plan), &rules),
        });
        let wait = run.and_then(Run::wait);
        Self { entry, rules, phase, approvals: approvals.filter(|approvals| approvals.needed > 0), wait }
    }
}

impl EnvironmentProgress {
    pub fn lacks_approvals(&self) -> bool {
        self.approvals.as_ref().is_some_and(|approvals| !approvals.is_complete())
    }

    fn of(members: &[RootProgress<'_>]) -> Self {
        let mut roots = BTreeMap::new();
        for member in members {
            *roots.entry(member.phase).or_default() += 1;
        }
        let approvals = members.iter().filter_map(|root| root.approvals.as_ref());
        let waits = members.iter().filter_map(|root| root.wait);
        Self {
            name: members.first().and_then(|root| root.rules.environment().cloned()),
            roots,
            approvals: approvals.max_by_key(|approvals| approvals.missing()).cloned(),
            wait: waits.min_by_key(|wait| matches!(wait, Wait::EarlierApply(_))).cloned(),
            ..Self::default()
        }
    }
}

impl ApprovalProgress {
    pub fn missing(&self) -> usize {
        self.needed.saturating_sub(self.count.counted.len())
    }

    pub fn is_complete(&self) -> bool {
        self.missing() == 0 && self.count.objectors.is_empty()
    }
}
