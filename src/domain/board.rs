//! Changes to the queue, and the effects that must be stored with them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    audit::{Deed, Record},
    checks::{CheckResult, Inspection, Subject},
    drift::Scan,
    duty::Duty,
    errand::Errand,
    gate::Obstacle,
    holds::{Grip, Hold},
    ids::{PlanId, ReportId, RunId, Serial, TurnId},
    names::{Login, PullId, Repo},
    outline::Outline,
    plan::{Change, Plan},
    policy::Policy,
    queue::{Claim, Lease, Phase, Queue, Run, RunRecord, ServerId, Stop},
    report::{Heading, Line, Withdrawal},
    root::{Root, RootId},
    schedule::{Outlook, Ruled, outlooks},
    state::StateKey,
};

/// A new comment waits this long for its runs, so that quick ones cost the forge one write.
const FIRST_WORD: SignedDuration = SignedDuration::from_secs(3);
/// Progress is reported no more often than this, and ever more seldom, so that a large round costs few more writes.
const PROGRESS: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_mins(10);
/// How long a run stays out of the queue after an outage.
const PAUSE_AFTER_OUTAGE: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Open {
        report: ReportId,
        pull: PullId,
        heading: Heading,
    },
    Write {
        report: ReportId,
        root: RootId,
        line: Box<Line>,
    },
    Inspect {
        report: ReportId,
        root: RootId,
        subject: Subject,
        inspection: Inspection<CheckResult>,
    },
    /// The comment has changed, and should be on the forge at this time.
    Deliver {
        report: ReportId,
        at: Timestamp,
    },
    /// Read the pull request from the forge again.
    Revisit(PullId),
    Outdate(ReportId),
    RecordRun(Box<RunRecord>),
    Scan(Repo, Scan),
    RecordPlan {
        pull: PullId,
        plan: Box<Plan>,
        changes: Vec<Change>,
        outline: Outline,
    },
    UsePlan {
        plan: PlanId,
        run: RunId,
    },
    /// The engine never began the plan, so another run may use it.
    ReturnPlan {
        plan: PlanId,
        run: RunId,
    },
    StateWritten {
        state: StateKey,
        at: Serial,
        outputs_too: bool,
    },
    Audit(Box<Record>),
    Errand(Box<Errand>),
}

/// When a run whose turn came to nothing gets the next.
#[derive(Clone, Debug, PartialEq)]
pub enum Retry {
    Now,
    AfterOutage(String),
}

/// How many more runs of each kind a server can take.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub plans: usize,
    pub applies: usize,
}

/// The queue during one transaction.
pub struct Board {
    pub policy: Arc<Policy>,
    pub now: Timestamp,
    pub queue: Queue,
    serial: Serial,
    effects: Vec<Effect>,
    /// The comments that have changed, and how long each may wait if its runs go on.
    changed: BTreeMap<ReportId, SignedDuration>,
    /// Those with news of a check.
    inspected: BTreeSet<ReportId>,
}

/// What a transaction leaves to be stored.
pub struct Closed {
    pub queue: Queue,
    pub serial: Serial,
    pub effects: Vec<Effect>,
}

impl Board {
    pub fn open(policy: Arc<Policy>, now: Timestamp, queue: Queue, serial: Serial) -> Self {
        Self { policy, now, queue, serial, effects: Vec::new(), changed: BTreeMap::new(), inspected: BTreeSet::new() }
    }

    pub fn close(mut self) -> Closed {
        self.refuse_deadlocks();
        self.give_back_unused_holds();
        self.tell_who_waits();
        let inspected =
            std::mem::take(&mut self.inspected).into_iter().filter(|report| !self.changed.contains_key(report));
        let news: Vec<_> = inspected
            .map(|report| (report, None))
            .chain(self.changed.iter().map(|(report, patience)| (*report, Some(*patience))))
            .collect();
        for (report, patience) in news {
            // A plan's comment never waits for a check.
            let is_awaited = |run: &Run| {
                run.report == report
                    && !matches!(run.phase, Phase::Stopping(_))
                    && (patience.is_none() || !run.is_check())
            };
            let at = match (self.queue.runs.values().find(|run| is_awaited(run)), patience.unwrap_or(PROGRESS)) {
                (None, _) => self.now,
                (Some(run), PROGRESS) => {
                    self.later(PROGRESS.max(self.now.duration_since(run.request.at).min(LONGEST_SILENCE)))
                }
                (Some(_), patience) => self.later(patience),
            };
            self.effects.push(Effect::Deliver { report, at });
        }
        Closed { queue: self.queue, serial: self.serial, effects: self.effects }
    }

    /// Leases to `server` the runs that may start, as far as it has room.
    pub fn claim(&mut self, server: &ServerId, duty: &Duty, mut room: Room) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (id, _) in
            outlooks(&self.queue, &self.policy, self.now).into_iter().filter(|(_, outlook)| *outlook == Outlook::Ready)
        {
            let is_ours =
                |run: &&Run| duty.takes(run.job.phase(), self.policy.rules(&run.pull().repo, &run.root).environment());
            let Some(run) = self.queue.runs.get(&id).filter(is_ours) else { continue };
            let slots = if run.writes() { &mut room.applies } else { &mut room.plans };
            let Some(left) = slots.checked_sub(1) else { continue };
            *slots = left;
            let turn: TurnId = self.next_id();
            let lease = Lease { server: server.clone(), turn };
            claims.extend(self.move_to(id, Phase::Working(lease), Line::Running).and_then(Run::claim));
        }
        claims.iter().for_each(|claim| self.reserve_holds(&claim.run));
        claims
    }

    /// A request takes all its holds with its first turn.
    fn reserve_holds(&mut self, first: &Run) {
        let runs =
            self.queue.runs_of(first.pull()).filter(|run| first.is_apply() && run.request.id == first.request.id);
        for hold in runs.filter_map(|run| Hold::for_run(run, Grip::Reserved)).collect::<Vec<_>>() {
            self.queue.holds.entry(hold.state.clone()).or_insert(hold);
        }
    }

    fn give_back_unused_holds(&mut self) {
        let applies = self.queue.runs.values().filter(|run| run.is_apply());
        let wanted: BTreeSet<_> = applies.filter_map(|run| Some((run.owner(), run.state()?))).collect();
        self.queue.holds.retain(|state, hold| hold.grip == Grip::Applied || wanted.contains(&(&hold.pull, state)));
    }

    pub(super) fn release(&mut self, hold: &Hold, by: Option<&Login>) {
        self.queue.holds.remove(&hold.state);
        if hold.grip == Grip::Applied {
            let rules = hold.rules(&self.policy);
            self.emit(Effect::Audit(Box::new(Record::new(
                self.now,
                &hold.pull,
                &hold.root,
                &rules,
                by,
                Deed::HoldReleased,
            ))));
        }
    }

    fn refuse_deadlocks(&mut self) {
        while let Some(deadlock) = self.queue.deadlock() {
            let (request, holder) = (deadlock.run.request.clone(), deadlock.theirs.pull.seen_from(deadlock.run.pull()));
            let obstacle =
                Obstacle::Deadlock { holder, theirs: deadlock.theirs.root.clone(), ours: deadlock.ours.root.clone() };
            self.take_out(&request.pull, &Line::Refused(vec![obstacle]), |run| run.request.id == request.id);
        }
    }

    /// Ends a turn that got nothing done, so that the run gets another.
    pub fn give_back(&mut self, claim: &Claim, retry: Retry) {
        let (phase, line) = match retry {
            Retry::Now => (Phase::Queued(None), Line::Queued(None)),
            Retry::AfterOutage(cause) => {
                (Phase::Postponed { until: self.later(PAUSE_AFTER_OUTAGE) }, Line::Postponed { cause })
            }
        };
        match self.queue.held_by(claim).map(|run| &run.phase) {
            Some(Phase::Working(_)) => _ = self.move_to(claim.run.id, phase, line),
            _ => _ = self.end_turn(claim),
        }
    }

    /// Ends a turn that has not begun to apply. `false` if its result is no longer wanted.
    pub(super) fn end_turn(&mut self, claim: &Claim) -> bool {
        let wanted = match self.queue.held_by(claim).map(|run| &run.phase) {
            Some(Phase::Working(_)) => true,
            Some(Phase::Stopping(_)) => false,
            _ => return false,
        };
        self.queue.runs.remove(&claim.run.id);
        wanted
    }

    /// Takes back the runs that `unwanted` picks, except applies that have begun.
    pub(super) fn withdraw(&mut self, pull: &PullId, why: &Withdrawal, unwanted: impl Fn(&Run) -> bool) -> Vec<Run> {
        self.take_out(pull, &Line::Withdrawn(why.clone()), unwanted)
    }

    fn take_out(&mut self, pull: &PullId, line: &Line, unwanted: impl Fn(&Run) -> bool) -> Vec<Run> {
        let runs: Vec<_> =
            self.queue.runs_of(pull).filter(|run| !run.has_started_applying() && unwanted(run)).cloned().collect();
        runs.iter().for_each(|run| self.take_back(run, line.clone()));
        self.stop_followers(&runs);
        runs
    }

    fn take_back(&mut self, run: &Run, line: Line) {
        self.tell_end(run, line);
        match run.lease() {
            Some(lease) => self.queue.runs.insert(run.id, Run { phase: Phase::Stopping(lease.clone()), ..run.clone() }),
            None => self.queue.runs.remove(&run.id),
        };
    }

    /// Says that a run has ended without applying anything.
    pub(super) fn tell_end(&mut self, run: &Run, line: Line) {
        if run.is_apply() {
            let deed = if let Line::Refused(obstacles) = &line {
                Deed::refused(obstacles)
            } else {
                Deed::ApplyDropped { run: run.id }
            };
            self.audit(run.pull(), &run.root, run.request.by.as_ref(), deed);
        }
        match run.job.subject() {
            Some(subject) => self.inspect(run.report, &run.root.id, subject, Inspection::Stopped),
            None => self.write(run.report, &run.root.id, line),
        }
    }

    /// Takes back the applies that were waiting for any of the `fallen`, one pull request's runs, to succeed.
    pub(super) fn stop_followers(&mut self, fallen: &[Run]) {
        let Some(first) = fallen.iter().find(|run| run.is_apply()) else { return };
        let waiting: Vec<Run> =
            self.queue.runs_of(first.pull()).filter(|run| !run.has_started_applying()).cloned().collect();
        let mut fallen: Vec<_> = fallen.iter().map(|run| Ruled::new(run, &self.policy)).collect();
        // Oldest first, and a run follows only older ones, so one pass reaches them all.
        for run in &waiting {
            let ruled = Ruled::new(run, &self.policy);
            if let Some(cause) = fallen.iter().find(|earlier| ruled.follows(earlier)) {
                self.take_back(run, Line::Withdrawn(Withdrawal::After(cause.run.root.id.clone())));
                fallen.push(ruled);
            }
        }
    }

    pub(super) fn audit(&mut self, pull: &PullId, root: &Root, by: Option<&Login>, deed: Deed) {
        let record = Record::new(self.now, pull, &root.id, &self.policy.rules(&pull.repo, root), by, deed);
        self.emit(Effect::Audit(Box::new(record)));
    }

    pub(super) fn move_to(&mut self, id: RunId, phase: Phase, line: Line) -> Option<&Run> {
        let run = self.queue.runs.get_mut(&id)?;
        run.phase = phase;
        if !run.is_check() {
            let (report, root) = (run.report, run.root.id.clone());
            self.write(report, &root, line);
        }
        self.queue.runs.get(&id)
    }

    pub(super) fn admit(&mut self, run: Run) {
        self.emit(Effect::RecordRun(Box::new(RunRecord::of(&run))));
        self.queue.runs.insert(run.id, run);
    }

    /// Turns the switch that stops all applies. Those that have begun go on.
    pub fn stop_applies(&mut self, by: &Login, stops: bool) {
        if stops != self.queue.stop.is_some() {
            self.queue.stop = stops.then(|| Stop { by: by.clone(), since: self.now });
            let deed = if stops { Deed::AppliesStopped } else { Deed::AppliesAllowed };
            self.emit(Effect::Audit(Box::new(Record::of_no_root(self.now, None, by, deed))));
        }
    }

    pub(super) fn next_id<T: From<Serial>>(&mut self) -> T {
        self.serial.0 += 1;
        self.serial.into()
    }

    pub(super) fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(super) fn open_report(&mut self, pull: &PullId, heading: Heading) -> ReportId {
        let report = self.next_id();
        self.emit(Effect::Open { report, pull: pull.clone(), heading });
        self.changed.insert(report, FIRST_WORD);
        report
    }

    pub(super) fn write(&mut self, report: ReportId, root: &RootId, line: Line) {
        let patience = match line {
            Line::Queued(None) | Line::Running | Line::Postponed { .. } => PROGRESS,
            Line::Planned(_) | Line::PlanFailed { .. } | Line::Applied { .. } => PROGRESS,
            _ => SignedDuration::ZERO,
        };
        self.changed.entry(report).and_modify(|least| *least = patience.min(*least)).or_insert(patience);
        self.emit(Effect::Write { report, root: root.clone(), line: Box::new(line) });
    }

    pub(super) fn inspect(
        &mut self,
        report: ReportId,
        root: &RootId,
        subject: Subject,
        inspection: Inspection<CheckResult>,
    ) {
        self.inspected.insert(report);
        self.emit(Effect::Inspect { report, root: root.clone(), subject, inspection });
    }

    fn tell_who_waits(&mut self) {
        for (id, outlook) in outlooks(&self.queue, &self.policy, self.now) {
            let wait = match outlook {
                Outlook::Waits(wait) => Some(wait),
                Outlook::Ready | Outlook::Soon => None,
            };
            let phase = Phase::Queued(wait.clone());
            if self.queue.runs.get(&id).is_some_and(|run| run.phase != phase) {
                self.move_to(id, phase, Line::Queued(wait));
            }
        }
    }

    fn later(&self, by: SignedDuration) -> Timestamp {
        self.now.checked_add(by).unwrap_or(Timestamp::MAX)
    }
}
