//! In-memory stand-ins for the store, the handlers and the workers. Like the real ones, they leave every decision to
//! `decide/`.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use fastrand::Rng;

use super::{
    oracle,
    world::{Display, ModelPlan, ModelRoot, ROOTS, Resource, Resources, World},
};
use crate::domain::{
    base::{Digest, ReportId, Serial, SubjectId},
    decide::{
        AffectedRoots, ApplyEnding, ApplyOutcome, Capacity, EventContext, FreshnessInputs, Halt, Lookups, PlanFailure,
        PlanOutput, ProtectedRoots, QueueTx, Replan, Retry, StartDecision, SubjectTx, TrustedRoot, UnchangedPlan,
        new_plan, staleness, unchanged_plans, with_protected_alias,
    },
    pull::{Access, PullRequest, PullState, ReviewFacts},
    records::{Claim, Effect, Event, Job, Push, Queue, RootLine, Run, RunState, ServerId, ShownPlan, SubjectState},
    rules::ServerConfig,
    samples::{self, at, login},
    terraform::{
        Action, Change, ChangeCounts, InputScope, NewPlan, Plan, PlanFile, PlanSummary, Root, RootId, StateKey,
    },
};

const SERVERS: [&str; 2] = ["one", "two"];

pub struct Bot {
    config: Arc<ServerConfig>,
    protected: Arc<ProtectedRoots>,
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

/// The steps of a worker's attempt. The world can change between any two of them.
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
        let default_branch = ROOTS.iter().map(|model| TrustedRoot {
            rules_root: samples::root_id(model.dir).into(),
            state: Some(samples::state(model.state)),
            in_other_workspaces: Vec::new(),
            roots_in_dir: Vec::new(),
        });
        Self {
            protected: ProtectedRoots::among(default_branch, &config, &samples::pull_id(1).repo).into(),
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
        let pull = world.pulls[&number].facts.clone();
        let config = self.config.clone();
        let subject = self.subject(number);
        let context = EventContext::new(
            &event,
            &pull,
            access(event.comment().map_or("", |comment| comment.by.as_str())),
            &config,
        );
        let mut lookups = Lookups::default();
        if context.search_scope(&subject, &config).is_some() {
            let affected = world.pulls[&number].code.keys().map(|root| self.root(world, number, root)).collect();
            let roots = AffectedRoots { affected, ..AffectedRoots::default() };
            if !context.asks_for_plans() {
                lookups.standing_plans = self.standing_plans(world, &subject, &roots);
            }
            lookups.roots = Some(Ok(roots));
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
            world.displays.extend(plans.iter().map(|(_, plan)| Display {
                plan: plan.id,
                head: plan.head.clone(),
                second: world.clock,
            }));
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

    /// A server dies. Its applies die with it or keep running, and it takes back its other runs when it restarts.
    pub fn crash(&mut self, rng: &mut Rng, world: &mut World) {
        let server = SERVERS[rng.usize(..SERVERS.len())];
        let with_its_machine = rng.bool();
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

    /// The other servers take a server for dead, but its workers keep running.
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
        let number = number_of(claim.run.subject());
        let goes_wrong = !world.is_calm && rng.u8(0..100) < 4;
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
                let is_approved = oracle::is_approved(world, &prepared.plan, &self.pushes);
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
                oracle::check_start(world, &prepared.plan, is_approved, &prepared.merged);
                if goes_wrong && rng.bool() {
                    // The state is locked, so the engine changes nothing and the plan may be started again.
                    let outcome = ApplyOutcome { ending: ApplyEnding::Locked, text: String::new(), rescued: None };
                    return self.with_subject(number, |tx| tx.finish_apply(&claim, &prepared.plan, &outcome));
                }
                world.started.insert(prepared.plan.id, prepared.plan.head.clone());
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

    /// Unlike a real engine, this one never refuses a stale plan, so only the bot's own rules can prevent a bad apply.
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
        let number = number_of(claim.run.subject());
        let model = model(&claim.run.root);
        let root = self.root(world, number, model);
        let merged = world.main[model.state].clone();
        let Some(stale) = staleness(named, &self.freshness_inputs(world, named, &claim.run.root, &root)) else {
            return Ok(Prepared { plan: Box::new(named.clone()), replan: None, merged });
        };
        let replan = Replan { stale, made: self.plan(world, claim, &root), difference: Default::default() };
        let replan = replan.check_replaces(&claim.run.root, named)?;
        Ok(Prepared { plan: Box::new(replan.made.plan.clone()), replan: Some(Box::new(replan)), merged })
    }

    fn freshness_inputs<'a>(
        &self,
        world: &World,
        plan: &'a Plan,
        planned_root: &'a Root,
        current_root: &'a Root,
    ) -> FreshnessInputs<'a> {
        FreshnessInputs {
            now: at(world.clock),
            planned_root,
            current_root,
            state_written: plan.state.key().and_then(|state| self.written.get(state)).copied(),
            outputs_changed: None,
            engine: &plan.engine,
            workdir: plan.workdir.clone(),
        }
    }

    fn standing_plans(
        &self,
        world: &World,
        subject: &SubjectState,
        roots: &AffectedRoots,
    ) -> BTreeMap<RootId, ShownPlan> {
        let mut standing = BTreeMap::new();
        for unchanged in unchanged_plans(subject, roots, &self.config, at(world.clock)) {
            let UnchangedPlan { plan, report, planned_root, current_root } = unchanged;
            let below = current_root.below.iter().map(|lower| StateKey::of_unit(&subject.id.repo, &lower.dir));
            let lower_layer_written = below.filter_map(|state| self.written.get(&state)).max().copied();
            if unchanged.stands(&self.freshness_inputs(world, plan, planned_root, current_root), lower_layer_written)
                && let Some(RootLine::Planned(shown)) = self.reports[&report].1.get(&current_root.id)
            {
                standing.insert(current_root.id.clone(), (**shown).clone());
            }
        }
        standing
    }

    fn root(&mut self, world: &World, number: u64, model: &ModelRoot) -> Root {
        let code = world.merged_code(number, model.state);
        let inputs = Digest::of([format!("{code:?}")]);
        self.code.insert(inputs.clone(), code);
        let root = Root {
            inputs,
            input_scope: InputScope::known([model.dir.parse().unwrap()].into(), Digest::of(["other files"])),
            state: Some(samples::state(model.state)),
            below: model.on.map(samples::root_id).into_iter().collect(),
            ..samples::root(model.dir)
        };
        with_protected_alias(root, std::slice::from_ref(&self.protected))
    }

    fn plan(&self, world: &mut World, claim: &Claim, root: &Root) -> NewPlan {
        let model = model(root);
        let made = ModelPlan {
            pull: number_of(claim.run.subject()),
            head: claim.run.request.head.clone(),
            root: model,
            before: world.states[model.state].clone(),
            after: self.code[&root.inputs].clone(),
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
        };
        world.plans.insert(claim.attempt.plan_id(), made);
        new_plan(claim, root.clone(), &Default::default(), output)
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
        self.queue = closed.queue;
        self.serial = closed.serial;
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
