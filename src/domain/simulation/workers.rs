//! A stand-in for `worker/` and the engine.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{
    bot::Bot,
    code::{ModelRoot, Resource, Resources},
    lookups::review_facts,
    oracle::{self, Expected},
    store::number_of,
    world::{ModelPlan, World},
};
use crate::domain::{
    base::Digest,
    decide::{
        ApplyEnding, ApplyOutcome, Capacity, Doubt, Halt, PlanFailure, PlanOutput, Replan, Retry, StartDecision,
        StartFacts, may_matter, new_plan, outdated_in_merge, outdated_obstacle, staleness,
    },
    pull::{PullState, ReviewFacts},
    records::{Claim, Job, NotStarted, ServerId},
    rules::CheckoutStrategy,
    samples::{self, at},
    terraform::{
        Action, Change, ChangeCounts, EngineReport, NewPlan, Plan, PlanFile, PlanSummary, ReportedState, Root,
        RootChange, StateContent,
    },
};

const SERVERS: [&str; 2] = ["one", "two"];

/// The steps of a worker's attempt. The world can change between any two of them.
pub enum Step {
    Claimed,
    Planned(Box<NewPlan>),
    Looked(Box<Prepared>),
    Read { prepared: Box<Prepared>, is_approved: bool },
    Applying(Box<Plan>),
}

pub struct Prepared {
    plan: Box<Plan>,
    facts: StartFacts,
    expected: Expected,
}

impl Bot {
    pub fn claim(&mut self, rng: &mut Rng) {
        if self.store.queue.runs.values().all(|run| run.lease().is_some()) {
            return;
        }
        let server = ServerId(SERVERS[rng.usize(..SERVERS.len())].to_owned());
        let claims = self.store.with_subject(0, |tx| {
            tx.queue_tx.claim(
                &server,
                &Default::default(),
                Capacity { plans: rng.usize(1..4), applies: rng.usize(1..4) },
            )
        });
        self.tasks.extend(claims.into_iter().map(|claim| (claim, Step::Claimed)));
    }

    /// A server dies. Its applies die with it or keep running, and it takes back its other runs when it restarts.
    pub fn crash(&mut self, rng: &mut Rng, world: &mut World) {
        let server = SERVERS[rng.usize(..SERVERS.len())];
        let with_its_machine = rng.bool();
        let dies = |(claim, step): &mut (Claim, Step)| {
            claim.run.lease().is_some_and(|lease| lease.server.0 == server)
                && (with_its_machine || !matches!(step, Step::Applying(_)))
        };
        for (claim, step) in self.tasks.extract_if(.., dies).collect::<Vec<_>>() {
            match step {
                Step::Applying(plan) => self.end_engine(rng, world, &claim, &plan, ApplyEnding::Interrupted),
                _ => self.store.with_subject(number_of(claim.run.subject()), |tx| tx.reclaim(&claim)),
            }
        }
    }

    /// The other servers take a server for dead, but its workers keep running.
    pub fn lose_leases(&mut self, rng: &mut Rng) {
        let server = SERVERS[rng.usize(..SERVERS.len())];
        let runs =
            self.store.queue.runs.values().filter(|run| run.lease().is_some_and(|lease| lease.server.0 == server));
        for claim in runs.filter_map(|run| run.claim()).collect::<Vec<_>>() {
            self.store.with_subject(number_of(claim.run.subject()), |tx| tx.reclaim(&claim));
        }
    }

    pub fn advance_a_task(&mut self, rng: &mut Rng, world: &mut World) {
        let Some(index) = rng.choice(0..self.tasks.len()) else { return };
        let (claim, step) = self.tasks.remove(index);
        let number = number_of(claim.run.subject());
        let goes_wrong = !world.is_calm && rng.u8(0..100) < 4;
        // Applies fail more often in stage, which is what a stage is for.
        let fails =
            goes_wrong || (!world.is_calm && ModelRoot::of(&claim.run.root.id).state == "stage" && rng.u8(0..4) == 0);
        let next = match (step, &claim.run.job) {
            (Step::Claimed, _) if goes_wrong => {
                return self
                    .store
                    .with_subject(number, |tx| tx.queue_tx.requeue(&claim, Retry::AfterOutage(String::new())));
            }
            (Step::Claimed, Job::Apply(named)) => match self.look(world, &claim, named) {
                Ok(prepared) => Step::Looked(prepared),
                Err(halt) => return self.store.with_subject(number, |tx| tx.halt_apply(&claim, &halt)),
            },
            (Step::Claimed, _) => Step::Planned(Box::new(self.plan(world, &claim, &claim.run.root))),
            (Step::Planned(made), _) => {
                let failure = PlanFailure::OutputsMissing(String::new());
                return self.store.with_subject(number, |tx| {
                    tx.finish_plan(&claim, if goes_wrong { Err(&failure) } else { Ok(&made) })
                });
            }
            (Step::Looked(mut prepared), _) => {
                let is_approved = oracle::is_approved(world, &prepared.plan, &self.pushes, &claim.run.request.mode);
                prepared.facts.pull = world.pulls[&number].facts.clone();
                prepared.facts.review_facts = review_facts(world, number);
                Step::Read { prepared, is_approved }
            }
            (Step::Read { prepared, is_approved }, _) => {
                if self.store.with_subject(number, |tx| tx.begin_apply(&claim, &prepared.facts))
                    == StartDecision::Halted
                {
                    return;
                }
                oracle::check_start(world, &prepared.plan, is_approved, &prepared.expected, &claim.run.request.mode);
                world.modes.push(claim.run.request.mode.clone());
                if goes_wrong && rng.bool() {
                    // The state is locked, so the engine changes nothing and the plan may be started again.
                    let outcome = ApplyOutcome { ending: ApplyEnding::Locked, text: String::new(), rescued: None };
                    return self.store.with_subject(number, |tx| tx.finish_apply(&claim, &prepared.plan, &outcome));
                }
                world.started.insert(prepared.plan.id, prepared.plan.head.clone());
                world.engines.insert(prepared.plan.id);
                if world.pulls[&number].facts.state == PullState::Open {
                    world.pull(number).claims.insert(ModelRoot::of(&claim.run.root.id).state);
                }
                Step::Applying(prepared.plan)
            }
            (Step::Applying(plan), _) if rng.u8(0..3) > 0 => Step::Applying(plan),
            (Step::Applying(plan), _) => {
                return self.end_engine(
                    rng,
                    world,
                    &claim,
                    &plan,
                    if fails { ApplyEnding::Failed } else { ApplyEnding::Succeeded },
                );
            }
        };
        self.tasks.push((claim, next));
    }

    /// Unlike a real engine, this one never refuses a stale plan, so only the bot's own rules can prevent a bad apply.
    fn end_engine(&mut self, rng: &mut Rng, world: &mut World, claim: &Claim, plan: &Plan, ending: ApplyEnding) {
        world.engines.remove(&plan.id);
        if ending == ApplyEnding::Succeeded || rng.bool() {
            let made = &world.plans[&plan.id];
            world.write_state(made.root.state, made.after.clone());
        }
        let outcome = ApplyOutcome { ending, text: String::new(), rescued: None };
        self.store.with_subject(number_of(claim.run.subject()), |tx| tx.finish_apply(claim, plan, &outcome));
    }

    fn look(&mut self, world: &mut World, claim: &Claim, named: &Plan) -> Result<Box<Prepared>, Halt> {
        let (planned, number) = (&claim.run.root, number_of(claim.run.subject()));
        let (model, subject, pull) =
            (ModelRoot::of(&planned.id), self.store.subject(number), world.pulls[&number].facts.clone());
        if let Some(obstacle) = outdated_obstacle(&subject, &pull) {
            return Err(Halt::Refused(vec![obstacle]));
        }
        let trees = self.trees(world, &pull);
        let current = self.root(world, &trees, model);
        let root = match planned.change {
            RootChange::Removed => Root { base: current.base, ..planned.clone() },
            _ if trees.planned.roots().all(|root| root != model) => return Err(NotStarted::RootGone.into()),
            _ => Root { state: planned.state.clone(), reported: planned.reported.clone(), ..current },
        };
        let mut promotion = self.promotion_facts(&trees, &subject, &[&root]);
        if subject.header.last_seen.as_ref().is_some_and(|seen| subject.follows_the_base(seen)) {
            let found = self.affected_roots(world, &trees, &subject);
            promotion.outdated = outdated_in_merge(&subject, &found, &self.store.writes, CheckoutStrategy::Merge);
        }
        let stale = staleness(named, &self.freshness_inputs(world, named, planned, &root));
        let doubt = Doubt { about_the_base: may_matter(planned, &root), about_layers: false };
        let mut replan = None;
        if stale.is_some() || doubt.exists() {
            let made = self.plan(world, claim, &root);
            if let Some(stale) = stale.or_else(|| doubt.resolve(planned, named, &made)) {
                replan = Some(Replan { stale, made, difference: Default::default() }.check_replaces(planned, named)?);
            }
        }
        let plan = Box::new(replan.as_ref().map_or(named, |replan| &replan.made.plan).clone());
        let expected = Expected::of(world, &plan);
        let facts =
            StartFacts { pull, review_facts: ReviewFacts::default(), promotion, position: root.base.position, replan };
        Ok(Box::new(Prepared { plan, facts, expected }))
    }

    fn plan(&self, world: &mut World, claim: &Claim, root: &Root) -> NewPlan {
        let model = ModelRoot::of(&root.id);
        let made = ModelPlan {
            pull: number_of(claim.run.subject()),
            head: claim.run.request.head.clone(),
            root: model,
            before: world.states[model.state].clone(),
            after: if root.change == RootChange::Removed {
                Resources::new()
            } else {
                world.code_at(&root.source).resources(model.state)
            },
        };
        let (added, removed) = made.changes();
        let change = |resource: &Resource, action| {
            let address = format!("{resource:?}");
            Change { values: Digest::of([format!("{action:?} {address}")]), address, actions: vec![action] }
        };
        let added = added.iter().map(|resource| change(resource, Action::Add));
        let changes: Vec<_> = added.chain(removed.iter().map(|resource| change(resource, Action::Destroy))).collect();
        let output = PlanOutput {
            started_at: at(world.clock),
            workdir: model.dir.into(),
            engine: samples::plan(0, "").engine,
            external_code: Default::default(),
            state: samples::state(model.state),
            summary: if changes.is_empty() {
                PlanSummary::NoChanges
            } else {
                PlanSummary::Changes(ChangeCounts::of(&changes))
            },
            changes: Some(changes),
            has_unknown_parts: false,
            file: PlanFile::Saved(Digest::of([claim.attempt.to_string()])),
            outline: Default::default(),
            hints: Default::default(),
            base_state: None,
            owed: Vec::new(),
        };
        let content = if made.before.is_empty() { StateContent::Empty } else { StateContent::HasResources };
        let report = EngineReport {
            location: samples::state(model.state),
            backend: Default::default(),
            workspace: Default::default(),
            reads: BTreeSet::new(),
            parameters: Default::default(),
            state: ReportedState { content, ..ReportedState::default() },
        };
        world.plans.insert(claim.attempt.plan_id(), made);
        new_plan(claim, root.planned_at(report), &Default::default(), output)
    }
}
