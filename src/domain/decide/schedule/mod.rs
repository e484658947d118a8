//! The scheduler, which decides which runs start next.
//!
//! A run needs some lanes: its state, its root, and usually its group. An apply has its lanes to itself, and plans
//! share theirs. An apply that waits for a hold, a window, a layer or a pause takes no lane, so it blocks nobody. A
//! check takes no lane either, because it touches no state.

mod applies;
mod turns;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use self::applies::Applies;
use crate::domain::{
    base::{Repo, RequestId, RunId, SubjectId},
    records::{Hold, HoldState, Job, Queue, Run, RunRequest, RunState, Wait},
    rules::{Exclusive, Group, ProcessMode, Rules, ServerConfig, must_follow},
    terraform::{Concurrency, RootId, StateKey},
};

pub(super) use self::turns::take_turns;

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The run waits only for its own request's runs or for a free slot, which its comment does not mention.
    WaitsSilently,
    Waits(Wait),
}

impl Readiness {
    pub fn wait(&self) -> Option<&Wait> {
        if let Self::Waits(wait) = self { Some(wait) } else { None }
    }
}

pub struct RunWithRules<'a> {
    pub run: &'a Run,
    rules: Rules,
    concurrency: Concurrency,
}

/// The kinds of run, in the order in which they start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    ForceUnlock,
    Emergency,
    Apply,
    PlanOrCheck,
    Recheck,
    Scan,
}

#[derive(PartialEq, Eq, Hash)]
enum Lane<'a> {
    Group(&'a Group),
    State(&'a StateKey),
    Root(&'a Repo, &'a RootId),
}

#[derive(Default)]
struct LaneUsers<'a> {
    /// The request that has the lane to itself, followed by the requests that wait to have it.
    writers: Vec<&'a RunRequest>,
    planning: Option<&'a RunRequest>,
}

struct Scheduler<'a> {
    queue: &'a Queue,
    now: Timestamp,
    applies: BTreeMap<&'a SubjectId, Applies<'a>>,
    lanes: HashMap<Lane<'a>, LaneUsers<'a>>,
    plans_in: HashMap<&'a Group, usize>,
    active_requests: BTreeSet<RequestId>,
    /// The requests that have an apply which is ready to start.
    starting: BTreeSet<RequestId>,
    about_to_hold: BTreeMap<StateKey, Hold>,
    /// The hold that each request was found to wait for, if any.
    awaited_holds: BTreeMap<RequestId, Option<Hold>>,
}

/// The readiness of every run that is due, in the order in which the ready runs should start.
pub fn readiness_of_due_runs(queue: &Queue, config: &ServerConfig, now: Timestamp) -> Vec<(RunId, Readiness)> {
    let runs: Vec<_> = queue.runs.values().map(|run| RunWithRules::new(run, config)).collect();
    let mut scheduler = Scheduler::new(queue, &runs, now);
    let is_due = |candidate: &&RunWithRules<'_>| match candidate.run.run_state {
        RunState::Queued(_) => true,
        RunState::Postponed { until } => until <= now,
        _ => false,
    };
    let mut due: Vec<_> = runs.iter().filter(is_due).collect();
    due.sort_by_cached_key(|candidate| candidate.priority());
    for rivals in due.chunk_by_mut(|one, other| one.urgency() == other.urgency()) {
        // Which apply goes first within a group is for the group's process mode to say.
        if !rivals[0].run.writes() {
            take_turns(queue, rivals, |candidate| candidate.run);
        }
    }
    due.into_iter().map(|candidate| (candidate.run.id, scheduler.decide(candidate))).collect()
}

impl<'a> RunWithRules<'a> {
    pub fn new(run: &'a Run, config: &ServerConfig) -> Self {
        let rules = config.rules(&run.subject().repo, &run.root);
        let rules = if run.is_emergency() { rules.in_emergency() } else { rules };
        // Only the server's settings, and not `atlantis.yaml`, can let a protected environment's applies overlap.
        let is_forced_sequential =
            run.is_apply() && rules.is_protected() && config.planning.preferences.applies == Concurrency::Sequential;
        Self {
            run,
            rules,
            concurrency: if is_forced_sequential { Concurrency::Sequential } else { run.request.concurrency },
        }
    }

    /// Whether this apply waits for `earlier`, and is withdrawn if that fails. A run follows only older runs, so the
    /// waits cannot form a cycle.
    pub fn follows(&self, earlier: &Self) -> bool {
        let run = self.run;
        let other = earlier.run;
        let goes_last =
            run.request.id == other.request.id && self.rules.is_protected() && !earlier.rules.is_protected();
        let related = other.id < run.id && other.subject() == run.subject() && run.is_apply() && other.is_apply();
        related && (goes_last || must_follow((&run.root, &self.rules), (&other.root, &earlier.rules)))
    }

    fn urgency(&self) -> Urgency {
        match self.run.job {
            Job::ForceUnlock(..) => Urgency::ForceUnlock,
            Job::Apply(_) if self.run.is_emergency() => Urgency::Emergency,
            Job::Apply(_) => Urgency::Apply,
            Job::Plan(_) if self.run.request.is_recheck => Urgency::Recheck,
            Job::Plan(_) | Job::CheckCode | Job::CheckPlan(_) => Urgency::PlanOrCheck,
            Job::Scan => Urgency::Scan,
        }
    }

    /// A subject's checks come after its plans.
    fn priority(&self) -> (Urgency, bool, i64, RunId) {
        let age = self.run.request.id.0;
        let is_newest_first = self.run.is_apply() && self.rules.queueing().mode == ProcessMode::NewestFirst;
        (self.urgency(), self.run.is_check(), if is_newest_first { -age } else { age }, self.run.id)
    }

    fn lanes(&'a self) -> impl Iterator<Item = Lane<'a>> {
        let whole_group =
            self.rules.queueing().exclusive == Exclusive::Group && !matches!(self.run.job, Job::ForceUnlock(..));
        let root = Lane::Root(&self.run.subject().repo, &self.run.root.id);
        [whole_group.then_some(Lane::Group(&self.rules.group)), self.run.state_key().map(Lane::State), Some(root)]
            .into_iter()
            .flatten()
    }
}

impl<'a> Scheduler<'a> {
    fn new(queue: &'a Queue, runs: &'a [RunWithRules<'a>], now: Timestamp) -> Self {
        let mut scheduler = Self {
            queue,
            now,
            applies: BTreeMap::new(),
            lanes: HashMap::new(),
            plans_in: HashMap::new(),
            active_requests: BTreeSet::new(),
            starting: BTreeSet::new(),
            about_to_hold: BTreeMap::new(),
            awaited_holds: BTreeMap::new(),
        };
        for candidate in runs {
            if candidate.run.is_apply() {
                scheduler.applies.entry(candidate.run.subject()).or_default().push(candidate);
            }
            if candidate.run.lease().is_some() && !candidate.run.is_check() {
                scheduler.take_lanes(candidate);
            }
        }
        scheduler
    }

    fn decide(&mut self, candidate: &'a RunWithRules<'a>) -> Readiness {
        if candidate.run.is_check() {
            return Readiness::Ready;
        }
        if !candidate.run.writes() {
            return self.decide_plan(candidate);
        }
        if let Some(wait) = candidate.run.is_apply().then(|| self.blocking_wait(candidate)).flatten() {
            return Readiness::Waits(wait);
        }
        let readiness = self.place_in_line(candidate);
        self.take_lanes(candidate);
        if readiness == Readiness::Ready && self.starting.insert(candidate.run.request.id) {
            let holds: Vec<_> =
                self.of_request(candidate.run).filter_map(|run| Hold::for_run(run, HoldState::Reserved)).collect();
            self.about_to_hold.extend(holds.into_iter().map(|hold| (hold.state.clone(), hold)));
            self.awaited_holds.clear();
        }
        readiness
    }

    fn decide_plan(&mut self, candidate: &'a RunWithRules<'a>) -> Readiness {
        let group = &candidate.rules.group;
        if let Some(apply) = candidate.lanes().find_map(|lane| self.lanes.get(&lane)?.writers.first()) {
            return Readiness::Waits(Wait::Apply {
                group: group.clone(),
                of: apply.subject.reference_from(candidate.run.subject()),
            });
        }
        let running = self.plans_in.get(group).copied().unwrap_or_default();
        let follows_its_own = candidate.concurrency == Concurrency::Sequential
            && self.active_requests.contains(&candidate.run.request.id);
        if follows_its_own || candidate.rules.queueing().parallel_plans.is_some_and(|most| running >= most) {
            return Readiness::WaitsSilently;
        }
        self.take_lanes(candidate);
        Readiness::Ready
    }

    /// The wait that keeps an apply from even taking a place in line, if there is one.
    fn blocking_wait(&mut self, candidate: &RunWithRules<'_>) -> Option<Wait> {
        let run = candidate.run;
        let own = candidate.run.subject();
        if let Some(stop) = &self.queue.stop {
            return Some(Wait::Stopped(stop.by.clone()));
        }
        if let Some(pause) =
            self.queue.pauses.values().find(|pause| pause.stops(&candidate.rules.group, run.state_key()))
        {
            return Some(Wait::Paused { group: pause.group.clone(), by: pause.subject.reference_from(own) });
        }
        if let Some(hold) = self.hold_to_wait_for(run) {
            return Some(Wait::Hold { holder: hold.holder.reference_from(own), root: hold.root });
        }
        // The last prerequisite is named, so that the comment stays the same while the others finish.
        let earlier = self.applies.get(own).and_then(|applies| applies.last_prerequisite(candidate));
        earlier.map(|earlier| Wait::EarlierApply(earlier.root.id.clone())).or_else(|| {
            candidate.rules.closed_period(self.now, self.queue.deploy_freezes_of(&own.repo)).map(Wait::Calendar)
        })
    }

    /// The hold that the run must wait for. Before the merge, a request takes all its holds or waits with none.
    fn hold_to_wait_for(&mut self, run: &Run) -> Option<Hold> {
        let against = |run: &Run| {
            let coming = self.about_to_hold.get(run.state_key()?).filter(|hold| hold.holder != *run.hold_owner());
            self.queue.blocking_hold(run).or(coming).cloned()
        };
        if run.request.holder.is_none() {
            return against(run);
        }
        let known = self.awaited_holds.get(&run.request.id).cloned();
        let hold = known.unwrap_or_else(|| self.of_request(run).find_map(against));
        self.awaited_holds.insert(run.request.id, hold.clone());
        hold
    }

    fn of_request(&self, run: &Run) -> impl Iterator<Item = &'a Run> {
        let applies =
            self.applies.get(run.subject()).into_iter().flat_map(|applies| &applies.all).map(|candidate| candidate.run);
        applies.filter(|other| other.request.id == run.request.id && !matches!(other.run_state, RunState::Stopping(_)))
    }

    fn place_in_line(&self, candidate: &'a RunWithRules<'a>) -> Readiness {
        let request = &candidate.run.request;
        let ahead = |users: &LaneUsers<'a>| -> Vec<&'a RunRequest> {
            users
                .planning
                .into_iter()
                .chain(users.writers.iter().copied())
                .filter(|other| other.id != request.id)
                .collect()
        };
        let Some(others) = candidate.lanes().filter_map(|lane| self.lanes.get(&lane)).map(ahead).max_by_key(Vec::len)
        else {
            return Readiness::Ready;
        };
        let shares_only_its_group =
            candidate.lanes().all(|lane| matches!(lane, Lane::Group(_)) || !self.lanes.contains_key(&lane));
        let when_first = if candidate.concurrency == Concurrency::Parallel && shares_only_its_group {
            Readiness::Ready
        } else {
            Readiness::WaitsSilently
        };
        others.last().map_or(when_first, |last| {
            let behind = last.subject.reference_from(&request.subject);
            Readiness::Waits(Wait::InLine { group: candidate.rules.group.clone(), place: others.len(), behind })
        })
    }

    fn take_lanes(&mut self, candidate: &'a RunWithRules<'a>) {
        let request = &candidate.run.request;
        self.active_requests.insert(request.id);
        *self.plans_in.entry(&candidate.rules.group).or_default() += usize::from(!candidate.run.writes());
        for lane in candidate.lanes() {
            let users = self.lanes.entry(lane).or_default();
            if !candidate.run.writes() {
                users.planning.get_or_insert(request);
            } else if users.writers.last().is_none_or(|last| last.id != request.id) {
                users.writers.push(request);
            }
        }
    }
}

#[cfg(test)]
mod tests;
