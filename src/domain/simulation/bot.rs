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
    approval::{Access, Evidence},
    board::{Board, Effect, Retry, Room},
    desk::{ApplyOutcome, Desk, Ending, Findings, Halt, Occasion, PlanFailure, Renewal, Start, Survey},
    docket::Docket,
    event::{Event, Push},
    freshness::{Present, staleness},
    ids::{PlanId, ReportId, Serial},
    names::PullId,
    plan::{Digest, MadePlan, Plan},
    policy::Policy,
    pull::{PullRequest, PullState},
    queue::{Claim, Job, Phase, Queue, Run, ServerId},
    report::Line,
    root::{Root, RootId},
    samples,
    samples::{at, login},
    state::StateKey,
};

const SERVERS: [&str; 2] = ["one", "two"];

pub struct Bot {
    policy: Arc<Policy>,
    pub queue: Queue,
    serial: Serial,
    clock: i64,
    dockets: BTreeMap<u64, Docket>,
    deliveries: BTreeSet<u64>,
    inbox: VecDeque<(u64, Event)>,
    pushes: Vec<Push>,
    reports: BTreeMap<ReportId, (u64, BTreeMap<RootId, Line>)>,
    unsent: BTreeSet<ReportId>,
    written: BTreeMap<StateKey, Serial>,
    /// The code behind each digest of inputs.
    code: BTreeMap<Digest, Resources>,
    tasks: Vec<(Claim, Stage)>,
}

/// A worker's turn, cut at each point where the world can move under it.
enum Stage {
    Claimed,
    Planned(Box<MadePlan>),
    Looked(Prepared),
    Read { prepared: Prepared, pull: Box<PullRequest>, evidence: Evidence, is_approved: bool },
    Applying(Box<Plan>),
}

struct Prepared {
    plan: Box<Plan>,
    renewal: Option<Box<Renewal>>,
    merged: Resources,
}

fn model(root: &Root) -> &'static ModelRoot {
    ROOTS.iter().find(|model| model.dir == root.id.dir.as_str()).unwrap()
}

fn access(name: &str) -> Access {
    if name == "visitor" { Access::Less } else { Access::Write }
}

fn evidence(world: &World, number: u64) -> Evidence {
    let reviews = world.pulls[&number].reviews.iter().map(|(review, _)| review.clone()).collect();
    let access = ["author", "reviewer", "sre-one", "sre-two", "visitor"].map(|name| (login(name), access(name))).into();
    Evidence { reviews, access, ..Evidence::default() }
}

impl Bot {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy: Arc::new(policy),
            queue: Queue::default(),
            serial: Serial::default(),
            clock: 0,
            dockets: BTreeMap::new(),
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
        let is_postponed = |run: &Run| matches!(run.phase, Phase::Postponed { .. });
        self.inbox.is_empty()
            && self.tasks.is_empty()
            && self.unsent.is_empty()
            && !self.queue.runs.values().any(is_postponed)
    }

    /// Webhooks come in any order, and some twice or never.
    pub fn receive(&mut self, rng: &mut Rng, world: &mut World) {
        self.clock = world.clock;
        let Some(index) = rng.choice(0..world.webhooks.len().min(2)) else { return };
        let fate = if world.is_calm { 99 } else { rng.u8(0..100) };
        let (delivery, number, event) =
            if fate < 8 { world.webhooks[index].clone() } else { world.webhooks.remove(index) };
        if !(8..14).contains(&fate) && self.deliveries.insert(delivery) {
            self.inbox.push_back((number, event));
        }
    }

    pub fn repair(&mut self) {
        self.inbox.extend(self.queue.pulls_to_watch().into_iter().map(|pull| (number_of(pull), Event::Revisit)));
    }

    pub fn handle_an_event(&mut self, rng: &mut Rng, world: &mut World) {
        let Some((number, event)) = self.inbox.pop_front() else { return };
        match (&event, event.comment().map(|comment| comment.body.as_str())) {
            // Whoever resumes has made sure that no engine is left over.
            (_, Some("/resume")) if self.tasks.iter().any(|(claim, _)| self.queue.held_by(claim).is_none()) => {
                return self.inbox.push_back((number, event));
            }
            (_, Some("/unlock")) => world.pull(number).claims.clear(),
            (Event::Pushed(push), _) => self.pushes.push(push.clone()),
            _ => {}
        }
        if rng.bool() {
            self.deliver_comments(world, number);
        }
        let (pull, policy, docket) = (world.pulls[&number].facts.clone(), self.policy.clone(), self.docket(number));
        let occasion =
            Occasion::new(&event, &pull, access(event.comment().map_or("", |comment| comment.by.as_str())), &policy);
        let mut findings = Findings::default();
        if occasion.needs_survey(&docket, &policy).is_some() {
            let affected = world.pulls[&number].code.keys().map(|root| self.root(world, number, root)).collect();
            findings.survey = Some(Ok(Survey { affected, ..Survey::default() }));
        }
        if occasion.needs_evidence(&docket, &policy) {
            findings.evidence = evidence(world, number);
        }
        self.with_desk(number, |desk| desk.handle(&occasion, &findings));
    }

    pub fn deliver_comments(&mut self, world: &mut World, number: u64) {
        let due: Vec<_> = self.unsent.iter().copied().filter(|report| self.reports[report].0 == number).collect();
        for report in due {
            self.unsent.remove(&report);
            let lines = self.reports[&report].1.clone();
            let plans: Vec<_> = lines.iter().filter_map(|(root, line)| Some((root, &*line.shown()?.plan))).collect();
            world.displays.extend(plans.iter().map(|(_, plan)| Display { plan: plan.id, second: world.clock }));
            self.with_desk(number, |desk| desk.mark_shown(plans, at(world.clock)));
        }
    }

    pub fn claim(&mut self, rng: &mut Rng) {
        if self.queue.runs.is_empty() {
            return;
        }
        let server = ServerId(SERVERS[rng.usize(..SERVERS.len())].to_owned());
        let claims = self.with_desk(0, |desk| {
            desk.board.claim(&server, &Default::default(), Room { plans: rng.usize(1..4), applies: rng.usize(1..4) })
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
                Stage::Applying(plan) => self.end_engine(rng, world, &claim, &plan, Ending::Interrupted),
                _ => self.with_desk(number_of(claim.run.pull()), |desk| desk.reclaim(&claim)),
            }
        }
    }

    /// A server is taken for dead, and its workers go on.
    pub fn lose_leases(&mut self, rng: &mut Rng) {
        let server = SERVERS[rng.usize(..SERVERS.len())];
        let runs = self.queue.runs.values().filter(|run| run.lease().is_some_and(|lease| lease.server.0 == server));
        for claim in runs.filter_map(|run| run.claim()).collect::<Vec<_>>() {
            self.with_desk(number_of(claim.run.pull()), |desk| desk.reclaim(&claim));
        }
    }

    pub fn advance_a_task(&mut self, rng: &mut Rng, world: &mut World) {
        let Some(index) = rng.choice(0..self.tasks.len()) else { return };
        let (claim, stage) = self.tasks.remove(index);
        let (number, goes_wrong) = (number_of(claim.run.pull()), !world.is_calm && rng.u8(0..100) < 4);
        let next = match (stage, &claim.run.job) {
            (Stage::Claimed, _) if goes_wrong => {
                return self.with_desk(number, |desk| desk.board.give_back(&claim, Retry::AfterOutage(String::new())));
            }
            (Stage::Claimed, Job::Apply(named)) => match self.look(world, &claim, named) {
                Ok(prepared) => Stage::Looked(prepared),
                Err(halt) => return self.with_desk(number, |desk| desk.halt_apply(&claim, &halt)),
            },
            (Stage::Claimed, _) => Stage::Planned(Box::new(self.plan(world, &claim, &claim.run.root))),
            (Stage::Planned(made), _) => {
                let failure = PlanFailure::OutputsMissing(String::new());
                return self.with_desk(number, |desk| {
                    desk.finish_plan(&claim, if goes_wrong { Err(&failure) } else { Ok(&made) })
                });
            }
            (Stage::Looked(prepared), _) => {
                let is_approved = oracle::is_approved(world, prepared.plan.id, &self.pushes);
                Stage::Read {
                    prepared,
                    pull: Box::new(world.pulls[&number].facts.clone()),
                    evidence: evidence(world, number),
                    is_approved,
                }
            }
            (Stage::Read { prepared, pull, evidence, is_approved }, _) => {
                if self
                    .with_desk(number, |desk| desk.begin_apply(&claim, &pull, &evidence, prepared.renewal.as_deref()))
                    == Start::Halted
                {
                    return;
                }
                oracle::check_start(world, prepared.plan.id, is_approved, &prepared.merged);
                if goes_wrong && rng.bool() {
                    // The state is locked, so the engine changes nothing and the plan may be started again.
                    let outcome = ApplyOutcome { ending: Ending::Locked, text: String::new(), rescued: None };
                    return self.with_desk(number, |desk| desk.finish_apply(&claim, &prepared.plan, &outcome));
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
                    if goes_wrong { Ending::Failed } else { Ending::Succeeded },
                );
            }
        };
        self.tasks.push((claim, next));
    }

    /// Unlike a real engine, this one never refuses a stale plan, so the bot has nothing to hide behind.
    fn end_engine(&mut self, rng: &mut Rng, world: &mut World, claim: &Claim, plan: &Plan, ending: Ending) {
        world.engines.remove(&plan.id);
        if ending == Ending::Succeeded || rng.bool() {
            let made = &world.plans[&plan.id];
            world.states.insert(made.root.state, made.after.clone());
        }
        let outcome = ApplyOutcome { ending, text: String::new(), rescued: None };
        self.with_desk(number_of(claim.run.pull()), |desk| desk.finish_apply(claim, plan, &outcome));
    }

    fn look(&mut self, world: &mut World, claim: &Claim, named: &Plan) -> Result<Prepared, Halt> {
        let (number, model) = (number_of(claim.run.pull()), model(&claim.run.root));
        let (root, merged) = (self.root(world, number, model), world.main[model.state].clone());
        let present = Present {
            now: at(world.clock),
            inputs: &root.inputs,
            state_written: named.state.key().and_then(|state| self.written.get(state)).copied(),
            outputs_changed: None,
            engine: &named.engine,
            workdir: &named.workdir,
        };
        let Some(stale) = staleness(named, &present) else {
            return Ok(Prepared { plan: Box::new(named.clone()), renewal: None, merged });
        };
        let renewal = Box::new(Renewal { stale, made: self.plan(world, claim, &root), difference: Default::default() });
        match renewal.may_stand_in_for(&claim.run.root, named) {
            true => Ok(Prepared { plan: Box::new(renewal.made.plan.clone()), renewal: Some(renewal), merged }),
            false => Err(Halt::Renewed(renewal)),
        }
    }

    fn root(&mut self, world: &World, number: u64, model: &ModelRoot) -> Root {
        let code = world.merged_code(number, model.state);
        let inputs = Digest::of([format!("{code:?}")]);
        self.code.insert(inputs.clone(), code);
        Root {
            inputs,
            state: Some(samples::state(model.state)),
            twin: (model.dir == "tools/backdoor").then(|| samples::root_id("live/prod/app").into()),
            below: model.on.map(samples::root_id).into_iter().collect(),
            ..samples::root(model.dir)
        }
    }

    fn plan(&self, world: &mut World, claim: &Claim, root: &Root) -> MadePlan {
        let (id, head, model): (PlanId, _, _) = (claim.turn.plan(), claim.run.request.head.clone(), model(root));
        let (before, after) = (world.states[model.state].clone(), self.code[&root.inputs].clone());
        let made = ModelPlan { pull: number_of(claim.run.pull()), head: head.clone(), root: model, before, after };
        let mut plan = Plan {
            head,
            inputs: root.inputs.clone(),
            state: samples::state(model.state),
            ..samples::plan(id.0, &format!("{} {:?}", made.head, made.changes()))
        };
        plan.tally.take_if(|_| made.before == made.after);
        world.plans.insert(id, made);
        MadePlan {
            root: root.clone(),
            plan,
            changes: Vec::new(),
            outline: Default::default(),
            clues: Default::default(),
        }
    }

    fn docket(&self, number: u64) -> Docket {
        self.dockets.get(&number).cloned().unwrap_or_else(|| Docket::new(samples::pull_id(number)))
    }

    fn with_desk<T>(&mut self, number: u64, change: impl FnOnce(&mut Desk) -> T) -> T {
        let board = Board::open(self.policy.clone(), at(self.clock), std::mem::take(&mut self.queue), self.serial);
        let mut desk = Desk { docket: self.docket(number), board };
        let result = change(&mut desk);
        let closed = desk.board.close();
        self.dockets.insert(number, desk.docket);
        (self.queue, self.serial) = (closed.queue, closed.serial);
        for effect in closed.effects {
            match effect {
                Effect::Open { report, pull, .. } => {
                    _ = self.reports.insert(report, (number_of(&pull), BTreeMap::new()))
                }
                Effect::Write { report, root, line } => {
                    _ = self.reports.get_mut(&report).unwrap().1.insert(root, *line)
                }
                Effect::Deliver { report, .. } => _ = self.unsent.insert(report),
                Effect::Revisit(pull) => self.inbox.push_back((number_of(&pull), Event::Revisit)),
                Effect::StateWritten { state, at, .. } => _ = self.written.insert(state, at),
                Effect::RecordPlan { .. } | Effect::UsePlan { .. } | Effect::ReturnPlan { .. } => {}
                Effect::Audit(_) | Effect::Errand(_) => {}
                Effect::Inspect { .. } | Effect::Scan(..) | Effect::Outdate(_) | Effect::RecordRun(_) => {}
            }
        }
        result
    }
}

fn number_of(pull: &PullId) -> u64 {
    pull.number.on_the_forge().unwrap()
}
