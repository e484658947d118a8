//! Changes to the queue, and the effects that must be stored with them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{Readiness, RunWithRules, readiness_of_due_runs, schedule::take_turns};
use crate::domain::{
    base::{AttemptId, Login, Repo, ReportId, RunId, Serial, SubjectId},
    pull::DeployFreeze,
    records::{
        ApplyStop, AuditChannel, AuditEvent, AuditRecord, Claim, Effect, Hold, HoldState, Lease, Obstacle, Queue,
        ReportHeading, RootLine, Run, RunRecord, RunRequest, RunState, ServerId, Withdrawal,
    },
    rules::{CheckProgress, CheckResult, CheckTarget, Rules, ServerConfig, WorkerRole},
    terraform::{Root, RootId},
};

/// A new comment waits this long for its runs, so that quick runs cost only one write to the forge.
const NEW_COMMENT_DELAY: SignedDuration = SignedDuration::from_secs(3);
/// Progress is reported no more often than this, and less often as a round goes on, to keep the writes few.
const PROGRESS_INTERVAL: SignedDuration = SignedDuration::from_secs(15);
const MAX_PROGRESS_INTERVAL: SignedDuration = SignedDuration::from_mins(10);
/// How long a run is postponed after an outage. The time doubles after every fourth outage, up to 48 s.
const PAUSE_AFTER_OUTAGE: SignedDuration = SignedDuration::from_secs(3);

/// When to make the next attempt at a run whose attempt achieved nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Retry {
    Now,
    AfterOutage(String),
}

/// How many more runs of each kind a server can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub plans: usize,
    pub applies: usize,
}

/// The queue during one transaction.
pub struct QueueTx {
    pub config: Arc<ServerConfig>,
    pub now: Timestamp,
    pub queue: Queue,
    /// The queue as the transaction found it, so that `finish` can skip the scheduler if nothing has changed. `None`
    /// makes `finish` run the scheduler in any case.
    unchanged: Option<Queue>,
    serial: Serial,
    effects: Vec<Effect>,
    /// The comments that have changed, and how long each may wait to be sent while its runs go on.
    changed: BTreeMap<ReportId, SignedDuration>,
    /// The comments in which the progress of a check has changed.
    with_check_updates: BTreeSet<ReportId>,
    /// Set while a command is carried out, so that the audit trail names the person behind all that follows from it.
    pub(super) actor: Option<Actor>,
}

/// The person whose command is being carried out.
pub(super) struct Actor {
    pub login: Login,
    pub has_pressed_a_button: bool,
}

/// What a transaction leaves to be stored.
pub struct QueueChanges {
    pub queue: Queue,
    pub serial: Serial,
    pub effects: Vec<Effect>,
}

impl QueueTx {
    pub fn new(config: Arc<ServerConfig>, now: Timestamp, queue: Queue, serial: Serial) -> Self {
        Self {
            config,
            now,
            unchanged: Some(queue.clone()),
            queue,
            serial,
            effects: Vec::new(),
            changed: BTreeMap::new(),
            with_check_updates: BTreeSet::new(),
            actor: None,
        }
    }

    pub fn finish(mut self) -> QueueChanges {
        if self.unchanged.as_ref() != Some(&self.queue) {
            self.refuse_deadlocks();
            self.release_unused_holds();
            self.update_waits();
        }
        let with_only_check_updates = std::mem::take(&mut self.with_check_updates)
            .into_iter()
            .filter(|report| !self.changed.contains_key(report));
        let updates: Vec<_> = with_only_check_updates
            .map(|report| (report, None))
            .chain(self.changed.iter().map(|(report, delay)| (*report, Some(*delay))))
            .collect();
        for (report, delay) in updates {
            // A plan's comment never waits for a check.
            let is_awaited = |run: &Run| {
                run.report == report
                    && !matches!(run.run_state, RunState::Stopping(_))
                    && (delay.is_none() || !run.is_check())
            };
            let at = match (self.queue.runs.values().find(|run| is_awaited(run)), delay.unwrap_or(PROGRESS_INTERVAL)) {
                (None, _) => self.now,
                (Some(run), PROGRESS_INTERVAL) => self
                    .later(PROGRESS_INTERVAL.max(self.now.duration_since(run.request.at).min(MAX_PROGRESS_INTERVAL))),
                (Some(_), delay) => self.later(delay),
            };
            self.effects.push(Effect::SendReport { report, at });
        }
        QueueChanges { queue: self.queue, serial: self.serial, effects: self.effects }
    }

    /// Leases the runs that may start to `server`, up to its capacity.
    pub fn claim(&mut self, server: &ServerId, role: &WorkerRole, capacity: Capacity) -> Vec<Claim> {
        // Time alone can end a wait, as when a window opens.
        self.unchanged = None;
        self.drop_lapsed_emergencies();
        let mut claims = Vec::new();
        for id in self.runs_to_start(&readiness_of_due_runs(&self.queue, &self.config, self.now), role, capacity) {
            let attempt: AttemptId = self.next_id();
            let lease = Lease { server: server.clone(), attempt };
            claims.extend(self.set_run_state(id, RunState::Working(lease), RootLine::Running).and_then(Run::claim));
        }
        for claim in &claims {
            self.reserve_holds(&claim.run);
            self.record_turn(claim);
        }
        claims
    }

    /// Whether [`Self::claim`] would change anything. Asking first spares the database a write while runs wait.
    pub fn has_work_to_claim(&self, role: &WorkerRole, capacity: Capacity) -> bool {
        let all = readiness_of_due_runs(&self.queue, &self.config, self.now);
        let has_a_new_wait = |(id, readiness): &(RunId, Readiness)| self.has_another_wait(*id, readiness);
        !self.runs_to_start(&all, role, capacity).is_empty()
            || all.iter().any(has_a_new_wait)
            || self.lapsed_emergency().is_some()
    }

    fn lapsed_emergency(&self) -> Option<&Run> {
        self.queue.runs.values().find(|run| run.lease().is_none() && run.has_lapsed(self.now))
    }

    fn drop_lapsed_emergencies(&mut self) {
        while let Some(RunRequest { id, subject, .. }) = self.lapsed_emergency().map(|run| run.request.clone()) {
            self.withdraw_with_line(&subject, &RootLine::Refused(vec![Obstacle::EmergencyLapsed]), |run| {
                run.request.id == id
            });
        }
    }

    fn has_another_wait(&self, id: RunId, readiness: &Readiness) -> bool {
        let is_known =
            |run: &Run| matches!(&run.run_state, RunState::Queued(wait) if wait.as_ref() == readiness.wait());
        !self.queue.runs.get(&id).is_none_or(is_known)
    }

    fn runs_to_start(&self, all: &[(RunId, Readiness)], role: &WorkerRole, capacity: Capacity) -> Vec<RunId> {
        let is_ours =
            |run: &&Run| role.handles(run.job.stage(), self.config.rules(&run.subject().repo, &run.root).environment());
        let ready = all.iter().filter(|(_, readiness)| *readiness == Readiness::Ready);
        let (mut writing, reading): (Vec<_>, Vec<_>) =
            ready.filter_map(|(id, _)| self.queue.runs.get(id)).partition(|run| run.writes());
        take_turns(&self.queue, &mut writing, |run| run);
        writing.sort_by_key(|run| !run.is_emergency());
        let writing = writing.into_iter().filter(is_ours).take(capacity.applies);
        writing.chain(reading.into_iter().filter(is_ours).take(capacity.plans)).map(|run| run.id).collect()
    }

    /// Notes the claim on the subject's last waiting run, where it outlasts the claimed run.
    fn record_turn(&mut self, claim: &Claim) {
        let is_waiting = |run: &&Run| {
            run.subject() == claim.run.subject() && run.writes() == claim.run.writes() && run.lease().is_none()
        };
        let last = self.queue.runs.values().rfind(is_waiting).map(|run| run.id);
        if let Some(run) = last.and_then(|id| self.queue.runs.get_mut(&id)) {
            run.previous_claim = Some(claim.attempt);
        }
    }

    /// Reserves all the holds of a request when its first apply is claimed.
    fn reserve_holds(&mut self, first: &Run) {
        let runs =
            self.queue.runs_of(first.subject()).filter(|run| first.is_apply() && run.request.id == first.request.id);
        let runs = runs.filter(|run| run.state_key().is_some_and(|state| !self.queue.holds.contains_key(state)));
        for hold in runs.filter_map(|run| Hold::for_run(run, HoldState::Reserved)).collect::<Vec<_>>() {
            self.queue.holds.get_or_insert_with(hold.state.clone(), || hold);
        }
    }

    fn release_unused_holds(&mut self) {
        if self.queue.holds.values().all(|hold| hold.hold_state == HoldState::Applied) {
            return;
        }
        let applies = self.queue.runs.values().filter(|run| run.is_apply());
        let wanted: BTreeSet<_> = applies.filter_map(|run| Some((run.hold_owner(), run.state_key()?))).collect();
        self.queue
            .holds
            .retain(|state, hold| hold.hold_state == HoldState::Applied || wanted.contains(&(&hold.holder, state)));
    }

    pub(super) fn release_hold(&mut self, hold: &Hold, by: Option<&Login>) {
        self.queue.holds.remove(&hold.state);
        if hold.hold_state == HoldState::Applied {
            let rules = hold.rules(&self.config);
            self.audit_under(&rules, &hold.holder, Some(&hold.root), by, AuditEvent::HoldReleased);
        }
    }

    fn refuse_deadlocks(&mut self) {
        while let Some(deadlock) = self.queue.deadlock() {
            let request = deadlock.run.request.clone();
            let holder = deadlock.theirs.holder.reference_from(deadlock.run.subject());
            let obstacle =
                Obstacle::Deadlock { holder, theirs: deadlock.theirs.root.clone(), ours: deadlock.ours.root.clone() };
            self.withdraw_with_line(&request.subject, &RootLine::Refused(vec![obstacle]), |run| {
                run.request.id == request.id
            });
        }
    }

    /// Ends an attempt that achieved nothing, and puts the run back in the queue.
    pub fn requeue(&mut self, claim: &Claim, retry: Retry) {
        let (run_state, line) = match retry {
            Retry::Now => (RunState::Queued(None), RootLine::Queued(None)),
            Retry::AfterOutage(cause) => {
                let outages = claim.run.outages;
                if self.queue.claimed_run(claim).is_some()
                    && let Some(run) = self.queue.runs.get_mut(&claim.run.id)
                {
                    run.outages = outages.saturating_add(1);
                }
                (
                    RunState::Postponed { until: self.later(PAUSE_AFTER_OUTAGE * (1 << (outages / 4).min(4))) },
                    RootLine::Postponed { cause },
                )
            }
        };
        match self.queue.claimed_run(claim).map(|run| &run.run_state) {
            Some(RunState::Working(_)) => _ = self.set_run_state(claim.run.id, run_state, line),
            _ => _ = self.end_attempt(claim),
        }
    }

    /// Ends an attempt that has not begun to apply. Returns `false` if its result is no longer wanted.
    pub(super) fn end_attempt(&mut self, claim: &Claim) -> bool {
        let wanted = match self.queue.claimed_run(claim).map(|run| &run.run_state) {
            Some(RunState::Working(_)) => true,
            Some(RunState::Stopping(_)) => false,
            _ => return false,
        };
        self.queue.runs.remove(&claim.run.id);
        wanted
    }

    /// Withdraws the runs that `unwanted` picks, except applies that have begun.
    pub(super) fn withdraw(
        &mut self,
        subject_id: &SubjectId,
        why: &Withdrawal,
        unwanted: impl Fn(&Run) -> bool,
    ) -> Vec<Run> {
        self.withdraw_with_line(subject_id, &RootLine::Withdrawn(why.clone()), unwanted)
    }

    fn withdraw_with_line(
        &mut self,
        subject_id: &SubjectId,
        line: &RootLine,
        unwanted: impl Fn(&Run) -> bool,
    ) -> Vec<Run> {
        let runs: Vec<_> = self
            .queue
            .runs_of(subject_id)
            .filter(|run| !run.has_started_applying() && unwanted(run))
            .cloned()
            .collect();
        runs.iter().for_each(|run| self.withdraw_run(run, line.clone()));
        self.withdraw_dependents(&runs);
        runs
    }

    fn withdraw_run(&mut self, run: &Run, line: RootLine) {
        self.report_not_started(run, line);
        match run.lease() {
            Some(lease) => {
                self.queue.runs.insert(run.id, Run { run_state: RunState::Stopping(lease.clone()), ..run.clone() })
            }
            None => self.queue.runs.remove(&run.id),
        };
    }

    /// Reports that a run has left the queue without applying anything.
    pub(super) fn report_not_started(&mut self, run: &Run, line: RootLine) {
        if run.is_apply() {
            let requested_by = run.request.by.clone();
            let dropped = |reason| AuditEvent::ApplyDropped { run: run.id, requested_by: requested_by.clone(), reason };
            let (by, event) = match &line {
                RootLine::Refused(obstacles) | RootLine::NotYet(obstacles) => {
                    (requested_by.clone(), AuditEvent::refused(obstacles))
                }
                RootLine::Withdrawn(why) => (self.acting_login(), dropped(why.into())),
                RootLine::NotStarted(why) => (None, dropped(why.into())),
                RootLine::PlanFailed { .. } => (None, dropped("plan_failed")),
                _ => (None, dropped("stale")),
            };
            self.audit(run.subject(), &run.root, by.as_ref(), event);
        }
        match run.job.check_target() {
            Some(target) => self.report_checks(run.report, &run.root.id, target, CheckProgress::Stopped),
            None => self.write_line(run.report, &run.root.id, line),
        }
    }

    /// Withdraws the applies that were waiting for any of the `failed` runs, which all belong to one subject.
    pub(super) fn withdraw_dependents(&mut self, failed: &[Run]) {
        let Some(first) = failed.iter().find(|run| run.is_apply()) else { return };
        let waiting: Vec<Run> =
            self.queue.runs_of(first.subject()).filter(|run| !run.has_started_applying()).cloned().collect();
        let mut failed: Vec<_> = failed.iter().map(|run| RunWithRules::new(run, &self.config)).collect();
        // The runs come oldest first and follow only older runs, so one pass reaches every dependent.
        for run in &waiting {
            let candidate = RunWithRules::new(run, &self.config);
            if let Some(cause) = failed.iter().find(|earlier| candidate.follows(earlier)) {
                self.withdraw_run(run, RootLine::Withdrawn(Withdrawal::After(cause.run.root.id.clone())));
                failed.push(candidate);
            }
        }
    }

    pub(super) fn acting_login(&self) -> Option<Login> {
        self.actor.as_ref().map(|actor| actor.login.clone())
    }

    pub(super) fn audit(&mut self, subject_id: &SubjectId, root: &Root, by: Option<&Login>, event: AuditEvent) {
        self.audit_under(&self.config.rules(&subject_id.repo, root), subject_id, Some(&root.id), by, event);
    }

    pub(super) fn audit_under(
        &mut self,
        rules: &Rules,
        subject_id: &SubjectId,
        root: Option<&RootId>,
        by: Option<&Login>,
        event: AuditEvent,
    ) {
        let mut record = AuditRecord::new(self.now, subject_id, root, rules, by, event);
        if self.actor.as_ref().is_some_and(|actor| actor.has_pressed_a_button) {
            record.through = AuditChannel::Page;
        }
        self.emit(Effect::Audit(Box::new(record)));
    }

    pub(super) fn set_run_state(&mut self, id: RunId, run_state: RunState, line: RootLine) -> Option<&Run> {
        let run = self.queue.runs.get_mut(&id)?;
        run.run_state = run_state;
        if !run.is_check() {
            let report = run.report;
            let root = run.root.id.clone();
            self.write_line(report, &root, line);
        }
        self.queue.runs.get(&id)
    }

    pub(super) fn insert_run(&mut self, run: Run) {
        self.emit(Effect::RecordRun(Box::new(RunRecord::of(&run))));
        self.queue.runs.insert(run.id, run);
    }

    /// Stops all applies from starting, or allows them again. Applies that have begun go on.
    pub fn stop_applies(&mut self, by: &Login, stops: bool) {
        if stops != self.queue.stop.is_some() {
            self.queue.stop = stops.then(|| ApplyStop { by: by.clone(), since: self.now });
            let event = if stops { AuditEvent::AppliesStopped } else { AuditEvent::AppliesAllowed };
            self.emit(Effect::Audit(Box::new(AuditRecord::for_web_action(self.now, None, by, event))));
        }
    }

    /// `freezes` is `None` if the forge has not been asked.
    pub fn record_deploy_freezes(&mut self, repo: &Repo, freezes: Option<&[DeployFreeze]>) {
        match freezes.filter(|freezes| *freezes != self.queue.deploy_freezes_of(repo)) {
            Some([]) => self.queue.deploy_freezes.remove(repo),
            Some(freezes) => self.queue.deploy_freezes.insert(repo.clone(), freezes.to_vec()),
            None => {}
        }
    }

    pub(super) fn next_id<T: From<Serial>>(&mut self) -> T {
        self.serial.0 += 1;
        self.serial.into()
    }

    pub(super) fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(super) fn open_report(&mut self, subject_id: &SubjectId, heading: ReportHeading) -> ReportId {
        let report = self.next_id();
        self.emit(Effect::OpenReport { report, subject: subject_id.clone(), heading });
        self.changed.insert(report, NEW_COMMENT_DELAY);
        report
    }

    pub(super) fn write_line(&mut self, report: ReportId, root: &RootId, line: RootLine) {
        let delay = match line {
            RootLine::Queued(None) | RootLine::Running | RootLine::Postponed { .. } => PROGRESS_INTERVAL,
            RootLine::Planned(_) | RootLine::PlanFailed { .. } | RootLine::Applied { .. } => PROGRESS_INTERVAL,
            _ => SignedDuration::ZERO,
        };
        self.changed.entry(report).and_modify(|least| *least = delay.min(*least)).or_insert(delay);
        self.emit(Effect::WriteLine { report, root: root.clone(), line: Box::new(line) });
    }

    pub(super) fn withdraw_shown_plan(&mut self, report: ReportId, root: &RootId, why: &Withdrawal) {
        self.changed.insert(report, SignedDuration::ZERO);
        self.emit(Effect::WithdrawPlan { report, root: root.clone(), why: why.clone() });
    }

    pub(super) fn report_checks(
        &mut self,
        report: ReportId,
        root: &RootId,
        target: CheckTarget,
        progress: CheckProgress<CheckResult>,
    ) {
        self.with_check_updates.insert(report);
        self.emit(Effect::WriteChecks { report, root: root.clone(), target, progress });
    }

    fn update_waits(&mut self) {
        for (id, readiness) in readiness_of_due_runs(&self.queue, &self.config, self.now) {
            if self.has_another_wait(id, &readiness) {
                let wait = readiness.wait().cloned();
                self.set_run_state(id, RunState::Queued(wait.clone()), RootLine::Queued(wait));
            }
        }
    }

    fn later(&self, by: SignedDuration) -> Timestamp {
        self.now.checked_add(by).unwrap_or(Timestamp::MAX)
    }
}
