//! Checks the design's guarantees from the world alone. Each message starts with the guarantee's number.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    code::{Code, Resources},
    world::World,
};
use crate::domain::{
    base::{Sha, SubjectRef},
    command::ApplyMode,
    pull::{PullState, Verdict},
    records::{Push, Queue, RunState, Wait},
    terraform::Plan,
};

/// What the code asks of an apply, as of the moment when the worker read git.
pub struct Expected {
    /// The resources that the default branch has for the state.
    merged: Resources,
    /// For an apply in prod, stage's resources of each change that the plan brings there.
    in_stage_first: Resources,
}

impl Expected {
    pub fn of(world: &World, plan: &Plan) -> Self {
        let (made, tip) = (&world.plans[&plan.id], &world.tip().tree);
        let is_open = world.pulls[&made.pull].facts.state == PullState::Open;
        let own = &world.commits[&plan.head];
        let with_own = tip.with(own);
        let changes =
            world.main.iter().map(|commit| (&commit.tree, &commit.change)).chain(is_open.then_some((&with_own, own)));
        let is_brought = |(_, change): &(&Code, &Code)| {
            made.root.is_prod() && !change.all_resources().is_disjoint(&made.changes().0)
        };
        let in_stage_first =
            changes.filter(is_brought).flat_map(|(tree, change)| tree.resources_of(change, "stage")).collect();
        Self { merged: tip.resources(made.root.state), in_stage_first }
    }
}

/// Whether the plan has the approvals that its root needs, by the reviews as they are now.
pub fn is_approved(world: &World, plan: &Plan, known_pushes: &[Push], mode: &ApplyMode) -> bool {
    let made = &world.plans[&plan.id];
    let reviews = &world.pulls[&made.pull].reviews;
    let latest: BTreeMap<_, _> =
        reviews.iter().map(|(review, on_show)| (review.by.as_str(), (review, on_show))).collect();
    let writers = || latest.iter().filter(|(by, _)| **by != "visitor");
    let approvals = writers().filter(|(by, (review, on_show))| {
        let may = **by != "author" && (!made.root.is_prod() || by.starts_with("sre"));
        let pushed =
            known_pushes.iter().any(|push| [&plan.head, &made.head].contains(&&push.head) && push.by == review.by);
        let saw_it = on_show.get(made.root).is_some_and(|(_, seen)| {
            let has_same_changes = world.plans[seen].changes() == made.changes();
            *seen == plan.id || (!made.root.is_prod() && has_same_changes)
        });
        let code_at = |head: &Sha| world.commits.get(head).map(|code| code.resources(made.root.state));
        let saw_its_code = review.commit.as_ref().is_some_and(|commit| code_at(commit) == code_at(&plan.head));
        review.verdict == Verdict::Approved && saw_its_code && may && !pushed && saw_it
    });
    let needed = match mode {
        ApplyMode::Emergency(_) => 1,
        _ if made.root.is_prod() => world.setup.prod_approvals,
        _ => world.setup.approvals,
    };
    let objection = writers().any(|(_, (review, _))| review.verdict == Verdict::ChangesRequested);
    needed == 0 || (approvals.count() >= needed && !objection)
}

/// `was_approved` is as of the moment when the worker read the forge.
pub fn check_start(world: &World, plan: &Plan, was_approved: bool, expected: &Expected, mode: &ApplyMode) {
    let made = &world.plans[&plan.id];
    let was_shown = world.displays.iter().any(|display| {
        let seen = &world.plans[&display.plan];
        let code_at = |head: &Sha| world.commits[head].resources(made.root.state);
        (seen.pull, seen.root, code_at(&display.head), seen.changes())
            == (made.pull, made.root, code_at(&plan.head), made.changes())
    });
    assert!(was_shown, "1: changes that were never shown: {made:?}");
    let pushed_code = &world.commits[&plan.head].resources(made.root.state);
    assert!(made.after.is_superset(pushed_code), "1: a plan that lacks the head's code: {made:?}");
    assert!(was_approved, "2: a plan without its approvals: {made:?}");
    assert!(!world.started.contains_key(&plan.id), "4: a plan is applied twice: {made:?}");
    assert_eq!(world.states[made.root.state], made.before, "5: the state is not the one that was planned against");
    assert!(made.after.is_superset(&expected.merged), "5: older code overwrites what is merged: {made:?}");
    for undone in made.changes().1 {
        let is_claimed = undone.pull != made.pull
            && world.pulls.get(&undone.pull).is_some_and(|pull| pull.claims.contains(made.root.state));
        assert!(!is_claimed, "5: an open pull request's change is undone: {made:?}");
    }
    if mode.emergency().is_some() {
        return assert!(
            made.root.is_prod() && world.emergencies.contains(&made.pull),
            "11: an emergency that nobody may declare: {made:?}"
        );
    }
    let untested = &(&expected.in_stage_first - &world.seen_in_stage) - &world.skipped["stage"];
    assert!(untested.is_empty(), "11: prod gets a change whose {untested:?} stage has never had: {made:?}");
}

/// With the bot at rest, an open pull request's green `head` must have nothing left to apply.
pub fn check_green(world: &World, number: u64, head: &Sha) {
    let pull = &world.pulls[&number];
    if pull.facts.state != PullState::Open || pull.facts.head != *head {
        return;
    }
    let merged = world.tip().tree.with(&pull.change);
    for (state, resources) in world.states.iter().filter(|(state, _)| world.setup.applies_before_the_merge(state)) {
        let unapplied = &(&merged.resources_of(&pull.change, state) - resources) - &world.skipped[state];
        assert!(unapplied.is_empty(), "10: #{number} is green, and {state} lacks {unapplied:?}");
    }
}

pub fn check_one_at_a_time(world: &World) {
    let mut states = BTreeSet::new();
    let mut groups = BTreeSet::new();
    for root in world.engines.iter().map(|plan| world.plans[plan].root) {
        assert!(states.insert(root.state), "3: two applies on {}", root.state);
        let shares = root.group == "dev" && !world.setup.dev_is_exclusive;
        assert!(shares || groups.insert(root.group), "3: two applies in {}", root.group);
    }
}

/// With the bot at rest, a run may wait only for something that a person has to do.
pub fn check_every_wait_has_a_cause(world: &World, queue: &Queue) {
    let is_open = |holder: &SubjectRef| {
        holder.number.pull_number().is_some_and(|number| world.pulls[&number].facts.state == PullState::Open)
    };
    for run in queue.runs.values() {
        let has_cause = match &run.run_state {
            RunState::Queued(Some(Wait::Hold { holder, .. })) => is_open(holder),
            RunState::Queued(Some(Wait::Paused { .. })) => !queue.pauses.is_empty(),
            RunState::Queued(Some(Wait::EarlierApply(root))) => {
                queue.runs_of(run.subject()).any(|other| other.root.id == *root && other.id < run.id)
            }
            _ => false,
        };
        assert!(has_cause, "a ready run is left waiting: {run:?}");
    }
    assert!(queue.deadlock().is_none(), "pull requests wait for each other");
}
