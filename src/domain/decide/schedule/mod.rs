//! The scheduler, which decides which runs start next.
//!
//! A run needs some lanes: its state, its root, and usually its group. An apply has its lanes to itself, and plans
//! share theirs. An apply that waits for a hold, a window, a layer or a pause takes no lane, so it blocks nobody. A
//! check takes no lane either, because it touches no state.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::domain::{
    base::{Repo, RequestId, RunId, SubjectId},
    records::{Hold, HoldState, Job, Queue, Run, RunRequest, RunState, Wait},
    rules::{Exclusive, Group, ProcessMode, Rules, ServerConfig, must_follow},
    terraform::{Concurrency, RootId, StateKey},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The run waits only for its own request's runs or for a free slot, which its comment does not mention.
    Soon,
    Waits(Wait),
}

pub struct RunWithRules<'a> {
    pub run: &'a Run,
    rules: Rules,
    concurrency: Concurrency,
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
    sole: Vec<&'a RunRequest>,
    planning: Option<&'a RunRequest>,
}

struct Scheduler<'a> {
    queue: &'a Queue,
    now: Timestamp,
    /// Each pull request's applies, oldest first.
    applies: BTreeMap<&'a SubjectId, Vec<&'a RunWithRules<'a>>>,
    lanes: HashMap<Lane<'a>, LaneUsers<'a>>,
    plans_in: HashMap<&'a Group, usize>,
    under_way: BTreeSet<RequestId>,
    /// The requests that have an apply which is ready to start.
    starting: BTreeSet<RequestId>,
    about_to_hold: BTreeMap<StateKey, Hold>,
    /// The hold that each request was found to wait for, if any.
    held_up: BTreeMap<RequestId, Option<Hold>>,
}

/// The readiness of every run that is due, in the order in which the ready runs should start.
pub fn readiness_of_due_runs(queue: &Queue, config: &ServerConfig, now: Timestamp) -> Vec<(RunId, Readiness)> {
    let runs: Vec<_> = queue.runs.values().map(|run| RunWithRules::new(run, config)).collect();
    let mut scheduler = Scheduler::new(queue, &runs, now);
    let is_due = |ruled: &&RunWithRules<'_>| match ruled.run.run_state {
        RunState::Queued(_) => true,
        RunState::Postponed { until } => until <= now,
        _ => false,
    };
    let mut due: Vec<_> = runs.iter().filter(is_due).collect();
    due.sort_by_cached_key(|ruled| ruled.priority());
    due.into_iter().map(|ruled| (ruled.run.id, scheduler.decide(ruled))).collect()
}

impl<'a> RunWithRules<'a> {
    pub fn new(run: &'a Run, config: &ServerConfig) -> Self {
        let rules = config.rules(&run.subject().repo, &run.root);
        // Only the server's settings, and not `atlantis.yaml`, can let a protected environment's applies overlap.
        let is_held_back =
            run.is_apply() && rules.is_protected() && config.planning.preferences.applies == Concurrency::Sequential;
        Self { run, rules, concurrency: if is_held_back { Concurrency::Sequential } else { run.request.concurrency } }
    }

    /// Whether this apply waits for `earlier`, and is withdrawn if that fails. A run follows only older runs, so the
    /// waits cannot form a cycle.
    pub fn follows(&self, earlier: &Self) -> bool {
        let (run, other) = (self.run, earlier.run);
        let goes_last =
            run.request.id == other.request.id && self.rules.is_protected() && !earlier.rules.is_protected();
        let related = other.id < run.id && other.subject() == run.subject() && run.is_apply() && other.is_apply();
        related && (goes_last || must_follow((&run.root, &self.rules), (&other.root, &earlier.rules)))
    }

    fn priority(&self) -> (u8, i64, RunId) {
        let age = self.run.request.id.0;
        match (&self.run.job, self.rules.queueing().mode) {
            (Job::ForceUnlock(..), _) => (0, age, self.run.id),
            (Job::Apply(_), ProcessMode::OldestFirst) => (1, age, self.run.id),
            (Job::Apply(_), ProcessMode::NewestFirst) => (1, -age, self.run.id),
            (Job::Plan(_), _) => (2, age, self.run.id),
            (Job::CheckCode | Job::CheckPlan(_), _) => (3, age, self.run.id),
            (Job::Scan, _) => (4, age, self.run.id),
        }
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
            under_way: BTreeSet::new(),
            starting: BTreeSet::new(),
            about_to_hold: BTreeMap::new(),
            held_up: BTreeMap::new(),
        };
        for ruled in runs {
            if ruled.run.is_apply() {
                scheduler.applies.entry(ruled.run.subject()).or_default().push(ruled);
            }
            if ruled.run.lease().is_some() && !ruled.run.is_check() {
                scheduler.enter(ruled);
            }
        }
        scheduler
    }

    fn decide(&mut self, ruled: &'a RunWithRules<'a>) -> Readiness {
        if ruled.run.is_check() {
            return Readiness::Ready;
        }
        if !ruled.run.writes() {
            return self.decide_plan(ruled);
        }
        if let Some(wait) = ruled.run.is_apply().then(|| self.barrier(ruled)).flatten() {
            return Readiness::Waits(wait);
        }
        let readiness = self.place_in_line(ruled);
        self.enter(ruled);
        if readiness == Readiness::Ready && self.starting.insert(ruled.run.request.id) {
            let holds: Vec<_> =
                self.of_request(ruled.run).filter_map(|run| Hold::for_run(run, HoldState::Reserved)).collect();
            self.about_to_hold.extend(holds.into_iter().map(|hold| (hold.state.clone(), hold)));
            self.held_up.clear();
        }
        readiness
    }

    fn decide_plan(&mut self, ruled: &'a RunWithRules<'a>) -> Readiness {
        let group = &ruled.rules.group;
        if let Some(apply) = ruled.lanes().find_map(|lane| self.lanes.get(&lane)?.sole.first()) {
            return Readiness::Waits(Wait::Apply {
                group: group.clone(),
                of: apply.subject.reference_from(ruled.run.subject()),
            });
        }
        let running = self.plans_in.get(group).copied().unwrap_or_default();
        let follows_its_own =
            ruled.concurrency == Concurrency::Sequential && self.under_way.contains(&ruled.run.request.id);
        if follows_its_own || ruled.rules.queueing().parallel_plans.is_some_and(|most| running >= most) {
            return Readiness::Soon;
        }
        self.enter(ruled);
        Readiness::Ready
    }

    /// The wait that keeps an apply from even taking a place in line, if there is one.
    fn barrier(&mut self, ruled: &RunWithRules<'_>) -> Option<Wait> {
        let (run, own) = (ruled.run, ruled.run.subject());
        if let Some(stop) = &self.queue.stop {
            return Some(Wait::Stopped(stop.by.clone()));
        }
        if let Some(pause) = self.queue.pauses.values().find(|pause| pause.stops(&ruled.rules.group, run.state_key())) {
            return Some(Wait::Paused { group: pause.group.clone(), by: pause.subject.reference_from(own) });
        }
        if let Some(hold) = self.hold_before(run) {
            return Some(Wait::Hold { holder: hold.holder.reference_from(own), root: hold.root });
        }
        // The last prerequisite is named, so that the comment stays the same while the others finish.
        let earlier = self.applies.get(own).and_then(|applies| applies.iter().rfind(|earlier| ruled.follows(earlier)));
        earlier
            .map(|earlier| Wait::Layer(earlier.run.root.id.clone()))
            .or_else(|| ruled.rules.closed_period(self.now).map(Wait::Calendar))
    }

    /// The hold that the run must wait for. Before the merge, a request takes all its holds or waits with none.
    fn hold_before(&mut self, run: &Run) -> Option<Hold> {
        let against = |run: &Run| {
            let coming = self.about_to_hold.get(run.state_key()?).filter(|hold| hold.holder != *run.hold_owner());
            self.queue.blocking_hold(run).or(coming).cloned()
        };
        if run.request.holder.is_none() {
            return against(run);
        }
        let known = self.held_up.get(&run.request.id).cloned();
        let hold = known.unwrap_or_else(|| self.of_request(run).find_map(against));
        self.held_up.insert(run.request.id, hold.clone());
        hold
    }

    fn of_request(&self, run: &Run) -> impl Iterator<Item = &'a Run> {
        let applies = self.applies.get(run.subject()).into_iter().flatten().map(|ruled| ruled.run);
        applies.filter(|other| other.request.id == run.request.id && !matches!(other.run_state, RunState::Stopping(_)))
    }

    fn place_in_line(&self, ruled: &'a RunWithRules<'a>) -> Readiness {
        let request = &ruled.run.request;
        let ahead = |traffic: &LaneUsers<'a>| -> Vec<&'a RunRequest> {
            traffic
                .planning
                .into_iter()
                .chain(traffic.sole.iter().copied())
                .filter(|other| other.id != request.id)
                .collect()
        };
        let Some(others) = ruled.lanes().filter_map(|lane| self.lanes.get(&lane)).map(ahead).max_by_key(Vec::len)
        else {
            return Readiness::Ready;
        };
        let shares_only_its_group =
            ruled.lanes().all(|lane| matches!(lane, Lane::Group(_)) || !self.lanes.contains_key(&lane));
        let in_its_turn = if ruled.concurrency == Concurrency::Parallel && shares_only_its_group {
            Readiness::Ready
        } else {
            Readiness::Soon
        };
        others.last().map_or(in_its_turn, |last| {
            let behind = last.subject.reference_from(&request.subject);
            Readiness::Waits(Wait::InLine { group: ruled.rules.group.clone(), place: others.len(), behind })
        })
    }

    fn enter(&mut self, ruled: &'a RunWithRules<'a>) {
        let request = &ruled.run.request;
        self.under_way.insert(request.id);
        *self.plans_in.entry(&ruled.rules.group).or_default() += usize::from(!ruled.run.writes());
        for lane in ruled.lanes() {
            let traffic = self.lanes.entry(lane).or_default();
            if !ruled.run.writes() {
                traffic.planning.get_or_insert(request);
            } else if traffic.sole.last().is_none_or(|last| last.id != request.id) {
                traffic.sole.push(request);
            }
        }
    }
}

#[cfg(test)]
mod tests;
