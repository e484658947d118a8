//! The store, the handlers and the workers, in memory. Like the real ones, they decide nothing.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use fastrand::Rng;

use super::{
    oracle,
    world::{Display, ModelPlan, ModelRoot, ROOTS, Resources, World},
};
use crate::domain::{
    base::{Digest, PlanId, ReportId, Serial, SubjectId},
    decide::{
        AffectedRoots, ApplyEnding, ApplyOutcome, Capacity, EventContext, FreshnessInputs, Halt, Lookups, PlanFailure,
        QueueTx, Replan, Retry, StartDecision, SubjectTx, staleness,
    },
    pull::{Access, PullRequest, PullState, ReviewFacts},
    records::{Claim, Effect, Event, Job, Push, Queue, RootLine, Run, RunState, ServerId, SubjectState},
    rules::ServerConfig,
    samples::{self, at, login},
    terraform::{NewPlan, Plan, PlanSummary, Root, RootId, StateKey},
};

const SERVERS: [&str; 2] = ["one", "two"];

pub struct Bot {
    config: Arc<ServerConfig>,
    pub queue: Queue,
    serial: Serial,
    clock: i64,
    subjects: BTreeMap<u64, SubjectState>,
    deliveries: BTreeSet<u64>,
    inbox: VecDeque<(u64, Event)>,
    pushes: Vec<Push>,
    reports: BTreeMap<ReportId, (u64, BTreeMap<RootId, RootLine>)>,
    unsent: BTreeSet<ReportId>,
    written: BTreeMap<StateKey, Serial>,
    /// The code behind each digest of inputs.
    code: BTreeMap<Digest, Resources>,
    tasks: Vec<(Claim, Stage)>,
}

/// A worker's turn, cut at each point where the world can move under it.
enum Stage {
    Claimed,
    Planned(Box<NewPlan>),
    Looked(Prepared),
    Read { prepared: Prepared, pull: Box<PullRequest>, review_facts: ReviewFacts, is_approved: bool },
    Applying(Box<Plan>),
}

struct Prepared {
    plan: Box<Plan>,
    replan: Option<Box<Replan>>,
    merged: Resources,
}

fn model(root: &Root) -> &'static ModelRoot {
    ROOTS.iter().find(|model| model.dir == root.id.dir.as_str()).unwrap()
}

fn access(name: &str) -> Access {
    if name == "visitor" { Access::NoWrite } else { Access::Write }
}

fn review_facts(world: &World, number: u64) -> ReviewFacts {
    let reviews = world.pulls[&number].reviews.iter().map(|(review, _)| review.clone()).collect();
    let access = ["author", "reviewer", "sre-one", "sre-two", "visitor"].map(|name| (login(name), access(name))).into();
    ReviewFacts { reviews, access, ..ReviewFacts::default() }
}

impl Bot {
    pub fn new(config: ServerConfig) -> Self {
        Self {
            config: Arc::new(config),
            queue: Queue::default(),
            serial: Serial::default(),
            clock: 0,
            subjects: BTreeMap::new(),
            deliveries: BTreeSet::new(),
            inbox: VecDeque::new(),
            pushes: Vec::new(),
            reports: BTreeMap::new(),
            unsent: BTreeSet::new(),
            written: BTreeMap::new(),
            code: BTreeMap::new(),
            tasks: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        let is_postponed = |run: &Run| matches!(run.run_state, RunState::Postponed { .. });
        self.inbox.is_empty()
            && self.tasks.is_empty()
            && self.unsent.is_empty()
            && !self.queue.runs.values().any(is_postponed)
    }

    /// Webhooks come in any order, and some twice or never.
    pub fn receive(&mut self, rng: &mut Rng, world: &mut World) {
        self.clock = world.clock;
        let Some(index) = rng.choice(0..world.webhooks.len().min(2)) else { return };
        let change = if world.is_calm { 99 } else { rng.u8(0..100) };
        let (delivery, number, event) =
            if change < 8 { world.webhooks[index].clone() } else { world.webhooks.remove(index) };
        if !(8..14).contains(&change) && self.deliveries.insert(delivery) {
            self.inbox.push_back((number, event));
        }
    }

    pub fn repair(&mut self) {
        self.inbox.extend(self.queue.subjects_to_resync().into_iter().map(|pull| (number_of(pull), Event::Resync)));
    }

    pub fn handle_an_event(&mut self, rng: &mut Rng, world: &mut World) {
        let Some((number, event)) = self.inbox.pop_front() else { return };
        match (&event, event.comment().map(|comment| comment.body.as_str())) {
            // Whoever resumes has made sure that no engine is left over.
            (_, Some("/resume")) if self.tasks.iter().any(|(claim, _)| self.queue.claimed_run(claim).is_none()) => {
                return self.inbox.push_back((number, event));
            }
            (_, Some("/unlock")) => world.pull(number).claims.clear(),
            (Event::Pushed(push), _) => self.pushes.push(push.clone()),
            _ => {}
        }
        if rng.bool() {
            self.deliver_comments(world, number);
        }
        let (pull, config, subject) = (world.pulls[&number].facts.clone(), self.config.clone(), self.subject(number));
        let context = EventContext::new(
            &event,
            &pull,
            access(event.comment().map_or("", |comment| comment.by.as_str())),
            &config,
        );
        let mut lookups = Lookups::default();
        if context.search_scope(&subject, &config).is_some() {
            let affected = world.pulls[&number].code.keys().map(|root| self.root(world, number, root)).collect();
            lookups.roots = Some(Ok(AffectedRoots { affected, ..AffectedRoots::default() }));
        }
        if context.needs_review_facts(&subject, &config) {
            lookups.review_facts = review_facts(world, number);
        }
        self.with_subject(number, |tx| tx.handle_event(&context, &lookups));
    }

    pub fn deliver_comments(&mut self, world: &mut World, number: u64) {
        let due: Vec<_> = self.unsent.iter().copied().filter(|report| self.reports[report].0 == number).collect();
        for report in due {
            self.unsent.remove(&report);
            let lines = self.reports[&report].1.clone();
            let plans: Vec<_> = lines.iter().filter_map(|(root, line)| Some((root, &*line.shown()?.plan))).collect();
            world.displays.extend(plans.iter().map(|(_, plan)| Display { plan: plan.id, second: world.clock }));
            self.with_subject(number, |tx| tx.mark_shown(plans, at(world.clock)));
        }
    }

    pub fn claim(&mut self, rng: &mut Rng) {
        if self.queue.runs.is_empty() {
            return;
        }
        let server = ServerId(SERVERS[rng.usize(..SERVERS.len())].to_owned());
        let claims = self.with_subject(0, |tx| {
            tx.queue_tx.claim(
                &server,
                &Default::default(),
                Capacity { plans: rng.usize(1..4), applies: rng.usize(1..4) },
            )
        });
        self.tasks.extend(claims.into_iter().map(|claim| (claim, Stage::Claimed)));
    }

    /// A server dies. Its applies die with it or live on, and it takes back the rest when it is up again.
    pub fn crash(&mut self, rng: &mut Rng, world: &mut World) {
        let (server, with_its_machine) = (SERVERS[rng.usize(..SERVERS.len())], rng.bool());
        let dies = |(claim, stage): &mut (Claim, Stage)| {
            claim.run.lease().is_some_and(|lease| lease.server.0 == server)
                && (with_its_machine || !matches!(stage, Stage::Applying(_)))
        };
        for (claim, stage) in self.tasks.extract_if(.., dies).collect::<Vec<_>>() {
            match stage {
                Stage::Applying(plan) => self.end_engine(rng, world, &claim, &plan, ApplyEnding::Interrupted),
                _ => self.with_subject(number_of(claim.run.subject()), |tx| tx.reclaim(&claim)),
            }
        }
    }

    /// A server is taken for dead, and its workers go on.
    pub fn lose_leases(&mut self, rng: &mut Rng) {
        let server = SERVERS[rng.usize(..SERVERS.len())];
        let runs = self.queue.runs.values().filter(|run| run.lease().is_some_and(|lease| lease.server.0 == server));
        for claim in runs.filter_map(|run| run.claim()).collect::<Vec<_>>() {
            self.with_subject(number_of(claim.run.subject()), |tx| tx.reclaim(&claim));
        }
    }

    pub fn advance_a_task(&mut self, rng: &mut Rng, world: &mut World) {
        let Some(index) = rng.choice(0..self.tasks.len()) else { return };
        let (claim, stage) = self.tasks.remove(index);
        let (number, goes_wrong) = (number_of(claim.run.subject()), !world.is_calm && rng.u8(0..100) < 4);
        let next = match (stage, &claim.run.job) {
            (Stage::Claimed, _) if goes_wrong => {
                return self.with_subject(number, |tx| tx.queue_tx.requeue(&claim, Retry::AfterOutage(String::new())));
            }
            (Stage::Claimed, Job::Apply(named)) => match self.look(world, &claim, named) {
                Ok(prepared) => Stage::Looked(prepared),
                Err(halt) => return self.with_subject(number, |tx| tx.halt_apply(&claim, &halt)),
            },
            (Stage::Claimed, _) => Stage::Planned(Box::new(self.plan(world, &claim, &claim.run.root))),
            (Stage::Planned(made), _) => {
                let failure = PlanFailure::OutputsMissing(String::new());
                return self.with_subject(number, |tx| {
                    tx.finish_plan(&claim, if goes_wrong { Err(&failure) } else { Ok(&made) })
                });
            }
            (Stage::Looked(prepared), _) => {
                let is_approved = oracle::is_approved(world, prepared.plan.id, &self.pushes);
                Stage::Read {
                    prepared,
                    pull: Box::new(world.pulls[&number].facts.clone()),
                    review_facts: review_facts(world, number),
                    is_approved,
                }
            }
            (Stage::Read { prepared, pull, review_facts, is_approved }, _) => {
                if self
                    .with_subject(number, |tx| tx.begin_apply(&claim, &pull, &review_facts, prepared.replan.as_deref()))
                    == StartDecision::Halted
                {
                    return;
                }
                oracle::check_start(world, prepared.plan.id, is_approved, &prepared.merged);
                if goes_wrong && rng.bool() {
                    // The state is locked, so the engine changes nothing and the plan may be started again.
                    let outcome = ApplyOutcome { ending: ApplyEnding::Locked, text: String::new(), rescued: None };
                    return self.with_subject(number, |tx| tx.finish_apply(&claim, &prepared.plan, &outcome));
                }
                world.started.insert(prepared.plan.id);
                world.engines.insert(prepared.plan.id);
                if world.pulls[&number].facts.state == PullState::Open {
                    world.pull(number).claims.insert(model(&claim.run.root).state);
                }
                Stage::Applying(prepared.plan)
            }
            (Stage::Applying(plan), _) if rng.u8(0..3) > 0 => Stage::Applying(plan),
            (Stage::Applying(plan), _) => {
                return self.end_engine(
                    rng,
                    world,
                    &claim,
                    &plan,
                    if goes_wrong { ApplyEnding::Failed } else { ApplyEnding::Succeeded },
                );
            }
        };
        self.tasks.push((claim, next));
    }

    /// Unlike a real engine, this one never refuses a stale plan, so the bot has nothing to hide behind.
    fn end_engine(&mut self, rng: &mut Rng, world: &mut World, claim: &Claim, plan: &Plan, ending: ApplyEnding) {
        world.engines.remove(&plan.id);
        if ending == ApplyEnding::Succeeded || rng.bool() {
            let made = &world.plans[&plan.id];
            world.states.insert(made.root.state, made.after.clone());
        }
        let outcome = ApplyOutcome { ending, text: String::new(), rescued: None };
        self.with_subject(number_of(claim.run.subject()), |tx| tx.finish_apply(claim, plan, &outcome));
    }

    fn look(&mut self, world: &mut World, claim: &Claim, named: &Plan) -> Result<Prepared, Halt> {
        let (number, model) = (number_of(claim.run.subject()), model(&claim.run.root));
        let (root, merged) = (self.root(world, number, model), world.main[model.state].clone());
        let present = FreshnessInputs {
            now: at(world.clock),
            inputs: &root.inputs,
            state_written: named.state.key().and_then(|state| self.written.get(state)).copied(),
            outputs_changed: None,
            engine: &named.engine,
            workdir: &named.workdir,
        };
        let Some(stale) = staleness(named, &present) else {
            return Ok(Prepared { plan: Box::new(named.clone()), replan: None, merged });
        };
        let replan = Box::new(Replan { stale, made: self.plan(world, claim, &root), difference: Default::default() });
        match replan.may_replace(&claim.run.root, named) {
            true => Ok(Prepared { plan: Box::new(replan.made.plan.clone()), replan: Some(replan), merged }),
            false => Err(Halt::Replanned(replan)),
        }
    }

    fn root(&mut self, world: &World, number: u64, model: &ModelRoot) -> Root {
        let code = world.merged_code(number, model.state);
        let inputs = Digest::of([format!("{code:?}")]);
        self.code.insert(inputs.clone(), code);
        Root {
            inputs,
            state: Some(samples::state(model.state)),
            protected_alias: (model.dir == "tools/backdoor").then(|| samples::root_id("live/prod/app").into()),
            below: model.on.map(samples::root_id).into_iter().collect(),
            ..samples::root(model.dir)
        }
    }

    fn plan(&self, world: &mut World, claim: &Claim, root: &Root) -> NewPlan {
        let (id, head, model): (PlanId, _, _) = (claim.attempt.plan_id(), claim.run.request.head.clone(), model(root));
        let (before, after) = (world.states[model.state].clone(), self.code[&root.inputs].clone());
        let made = ModelPlan { pull: number_of(claim.run.subject()), head: head.clone(), root: model, before, after };
        let mut plan = Plan {
            head,
            inputs: root.inputs.clone(),
            state: samples::state(model.state),
            ..samples::plan(id.0, &format!("{} {:?}", made.head, made.changes()))
        };
        if made.before == made.after {
            plan.summary = PlanSummary::NoChanges;
        }
        world.plans.insert(id, made);
        NewPlan {
            root: root.clone(),
            plan,
            changes: Vec::new(),
            outline: Default::default(),
            hints: Default::default(),
        }
    }

    fn subject(&self, number: u64) -> SubjectState {
        self.subjects.get(&number).cloned().unwrap_or_else(|| SubjectState::new(samples::pull_id(number)))
    }

    fn with_subject<T>(&mut self, number: u64, change: impl FnOnce(&mut SubjectTx) -> T) -> T {
        let queue_tx = QueueTx::new(self.config.clone(), at(self.clock), std::mem::take(&mut self.queue), self.serial);
        let mut tx = SubjectTx { subject: self.subject(number), queue_tx };
        let result = change(&mut tx);
        let closed = tx.queue_tx.finish();
        self.subjects.insert(number, tx.subject);
        (self.queue, self.serial) = (closed.queue, closed.serial);
        for effect in closed.effects {
            match effect {
                Effect::OpenReport { report, subject: pull, .. } => {
                    _ = self.reports.insert(report, (number_of(&pull), BTreeMap::new()))
                }
                Effect::WriteLine { report, root, line } => {
                    _ = self.reports.get_mut(&report).unwrap().1.insert(root, *line)
                }
                Effect::SendReport { report, .. } => _ = self.unsent.insert(report),
                Effect::Resync(pull) => self.inbox.push_back((number_of(&pull), Event::Resync)),
                Effect::StateWritten { state, at, .. } => _ = self.written.insert(state, at),
                Effect::RecordPlan { .. } | Effect::UsePlan { .. } | Effect::ReturnPlan { .. } => {}
                Effect::Audit(_) | Effect::BackgroundJob(_) => {}
                Effect::WriteChecks { .. }
                | Effect::RequestScan(..)
                | Effect::MarkOutdated(_)
                | Effect::RecordRun(_) => {}
            }
        }
        result
    }
}

fn number_of(pull: &SubjectId) -> u64 {
    pull.number.pull_number().unwrap()
}
