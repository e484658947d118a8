//! All that is outside the bot: pull requests, the default branch, states, and what people have been shown.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::code::{Code, File, ModelRoot, ROOTS, Resource, Resources};
use crate::domain::{
    base::{CommentId, PlanId, Sha},
    command::ApplyMode,
    pull::{PullRequest, PullState, Review, Verdict},
    records::{Comment, Event, Push},
    rules::ServerConfig,
    samples::{self, at, login},
    terraform::Source,
};

/// The server's rules, which differ from one history to the next.
pub struct Setup {
    pub approvals: usize,
    pub prod_approvals: usize,
    pub dev_is_exclusive: bool,
    /// Whether the code shows where stage's state is. If not, only a plan can tell that its root has moved.
    pub shows_stage_state: bool,
    mode: &'static str,
    stage_trigger: &'static str,
    prod_trigger: &'static str,
    before_prod: &'static str,
}

/// One thing that a commit does.
#[derive(Clone, Copy)]
pub enum Edit {
    Root(&'static ModelRoot),
    /// The root starts to call the module.
    Call(&'static ModelRoot),
    Module,
    /// Whoever edits this file also names the root that reads it.
    Untraced,
    MoveStage,
    /// A change to a file that no root reads.
    Readme,
}

pub struct MainCommit {
    pub id: Sha,

    pub change: Code,
    pub tree: Code,
}

/// The latest plan that was shown of each root, with the head that it was shown for.
pub type ShownPlans = BTreeMap<&'static ModelRoot, (Sha, PlanId)>;

pub struct ModelPull {
    pub facts: PullRequest,
    pub change: Code,
    /// Each review, with each root's head and plan that were shown when the review was given.
    pub reviews: Vec<(Review, ShownPlans)>,
    /// The states that the pull request has applied to, and has not released by merging, closing or `/unlock`.
    pub claims: BTreeSet<&'static str>,
}

#[derive(Clone, Debug)]
pub struct ModelPlan {
    pub pull: u64,
    pub head: Sha,
    pub root: &'static ModelRoot,
    pub before: Resources,
    pub after: Resources,
}

/// A plan as a comment has shown it. A plan that stands after a push is shown again with the new head.
pub struct Display {
    pub plan: PlanId,
    pub head: Sha,
    pub second: i64,
}

pub struct World {
    pub setup: Setup,
    pub clock: i64,
    /// When true, nothing fails and no webhook is lost.
    pub is_calm: bool,
    serial: u64,
    pub pulls: BTreeMap<u64, ModelPull>,
    /// The default branch, oldest commit first.
    pub main: Vec<MainCommit>,
    pub states: BTreeMap<&'static str, Resources>,
    /// The webhooks that are not delivered yet: a delivery id, a pull request's number, and the event.
    /// The number is 0 for a push to the default branch.
    pub webhooks: Vec<(u64, u64, Event)>,
    pub plans: BTreeMap<PlanId, ModelPlan>,
    pub displays: Vec<Display>,
    /// The plans whose applies have started, each with the head that it was applied for.
    pub started: BTreeMap<PlanId, Sha>,
    /// What each head commit adds to the base.
    pub commits: BTreeMap<Sha, Code>,
    /// Every resource that stage's state has ever had.
    pub seen_in_stage: Resources,
    /// The resources for which a `/skip` of each state is on record.
    pub skipped: BTreeMap<&'static str, Resources>,

    /// The plans that an engine is applying now.
    pub engines: BTreeSet<PlanId>,
    /// The pull requests on which someone who may declare an emergency has done so.
    pub emergencies: BTreeSet<u64>,
    /// How each apply that has started was asked for.
    pub modes: Vec<ApplyMode>,
}

impl Setup {
    pub fn config(&self) -> ServerConfig {
        let Self {
            approvals, prod_approvals, dev_is_exclusive, mode, stage_trigger, prod_trigger, before_prod, ..
        } = self;
        let required = ["", "approved"][*approvals];
        let exclusive = if *dev_is_exclusive { "group" } else { "state" };
        samples::config_of(&format!(
            "repos: [{{id: forge.test/acme/infra, apply_requirements: [{required}], environments: [
                {{name: dev, process_mode: {mode}, exclusive: {exclusive}}},
                {{name: stage, apply: {stage_trigger}}},
                {{name: prod, approvals: {prod_approvals}, approvers: [sre-one, sre-two], apply: {prod_trigger},
                 emergency: {{by: [sre-one]}}, after: [{before_prod}]}}]}}]"
        ))
    }

    pub fn applies_before_the_merge(&self, state: &str) -> bool {
        match state {
            "stage" => self.stage_trigger == "comment",
            "prod" => self.prod_trigger == "comment",
            _ => true,
        }
    }
}

impl ModelPlan {
    /// The resources that the plan adds, and those that it removes.
    pub fn changes(&self) -> (Resources, Resources) {
        (&self.after - &self.before, &self.before - &self.after)
    }
}

impl World {
    pub fn new(rng: &mut Rng) -> Self {
        let setup = Setup {
            approvals: rng.usize(0..2),
            prod_approvals: rng.usize(1..3),
            dev_is_exclusive: rng.bool(),
            mode: ["oldest_first", "newest_first"][rng.usize(0..2)],
            stage_trigger: ["comment", "comment", "after_merge", "on_merge"][rng.usize(0..4)],
            prod_trigger: ["comment", "comment", "on_merge"][rng.usize(0..3)],
            before_prod: ["stage", "dev, stage"][rng.usize(0..2)],
            shows_stage_state: rng.bool(),
        };
        let nothing: BTreeMap<_, _> = ROOTS.iter().map(|root| (root.state, Resources::new())).collect();
        let tree = Code {
            callers: ["dev-app", "stage", "prod"].into_iter().filter(|_| rng.u8(0..4) > 0).collect(),
            ..Code::default()
        };
        Self {
            setup,
            clock: 0,
            is_calm: false,
            serial: 0,
            pulls: BTreeMap::new(),
            main: vec![MainCommit { id: sha(0), change: Code::default(), tree }],
            skipped: nothing.clone(),
            states: nothing,
            seen_in_stage: Resources::new(),

            webhooks: Vec::new(),
            plans: BTreeMap::new(),
            displays: Vec::new(),
            started: BTreeMap::new(),
            commits: BTreeMap::new(),
            engines: BTreeSet::new(),
            emergencies: BTreeSet::new(),
            modes: Vec::new(),
        }
    }

    pub fn pull(&mut self, number: u64) -> &mut ModelPull {
        let opened = || ModelPull {
            facts: samples::pull(number),
            change: Code::default(),
            reviews: Vec::new(),
            claims: BTreeSet::new(),
        };
        self.pulls.entry(number).or_insert_with(opened)
    }

    pub fn tip(&self) -> &MainCommit {
        self.main.last().unwrap()
    }

    pub fn position_of(&self, commit: &Sha) -> usize {
        self.main.iter().position(|known| known.id == *commit).unwrap()
    }

    pub fn code_at(&self, source: &Source) -> Code {
        match source {
            Source::Commit(commit) => self.main[self.position_of(commit)].tree.clone(),
            Source::Merge { head, base } => self.main[self.position_of(base)].tree.with(&self.commits[head]),
        }
    }

    /// The first push opens the pull request.
    pub fn push(&mut self, number: u64, by: &str, edit: Edit) {
        let change = self.change(number, edit);
        let head = sha(self.next());
        let pull = self.pull(number);
        pull.change = pull.change.with(&change);
        pull.change.edited.extend(change.edited);
        pull.facts.head = head.clone();
        let change = pull.change.clone();
        self.commits.insert(head.clone(), change);
        self.notify(number, Event::Pushed(Push { head, by: login(by) }));
    }

    pub fn push_to_main(&mut self, edit: Edit) {
        let change = self.change(0, edit);
        self.add_to_main(change);
    }

    fn change(&mut self, pull: u64, edit: Edit) -> Code {
        let (file, edited) = match edit {
            Edit::Root(root) | Edit::Call(root) => (File::Own(root.state), Some(root)),
            Edit::Module => (File::Module, None),
            Edit::Untraced => (File::Untraced, None),
            Edit::Readme => return Code::default(),
            Edit::MoveStage => return Code { has_moved_stage: true, ..Code::default() },
        };
        Code {
            files: [(file, [Resource { pull, serial: self.next() }].into())].into(),
            callers: if let Edit::Call(root) = edit { [root.state].into() } else { BTreeSet::new() },
            edited: edited.into_iter().collect(),
            has_moved_stage: false,
        }
    }

    fn add_to_main(&mut self, change: Code) -> Sha {
        let id = sha(self.next());
        self.main.push(MainCommit { id: id.clone(), tree: self.tip().tree.with(&change), change });
        self.notify(0, Event::Changed);
        id
    }

    pub fn skip(&mut self, number: u64, state: &'static str) {
        self.skipped.entry(state).or_default().extend(self.pulls[&number].change.all_resources());
    }

    pub fn write_state(&mut self, state: &'static str, resources: Resources) {
        self.states.insert(state, resources);
        self.seen_in_stage.extend(&self.states["stage"]);
    }

    pub fn review(&mut self, number: u64, by: &str, verdict: Verdict) {
        let earlier = self.displays.iter().filter(|display| display.second < self.clock);
        let of_this_pull = earlier.filter(|display| self.plans[&display.plan].pull == number);
        // Heads and plans are numbered in order, so each root ends up with its latest plan.
        let in_order: BTreeSet<_> = of_this_pull.map(|display| (display.head.clone(), display.plan)).collect();
        let on_show = in_order.into_iter().map(|(head, plan)| (self.plans[&plan].root, (head, plan))).collect();
        let at = at(self.clock);
        let pull = self.pull(number);
        pull.reviews.push((
            Review { by: login(by), verdict, commit: Some(pull.facts.head.clone()), at, environment: None },
            on_show,
        ));
        self.notify(number, Event::Reviewed(login(by)));
    }

    pub fn comment(&mut self, number: u64, by: &str, body: &str) {
        if by == "sre-one" && body.contains("--emergency") {
            self.emergencies.insert(number);
        }
        let comment = Comment {
            id: CommentId(self.next() as i64),
            by: login(by),
            at: at(self.clock),
            body: body.to_owned(),
            button: None,
            is_review: false,
            reviewed_commit: None,
        };
        self.notify(number, Event::Commented(comment));
    }

    pub fn merge(&mut self, number: u64) {
        let commit = self.add_to_main(self.pulls[&number].change.clone());
        self.set_state(number, PullState::Merged { commit: Some(commit) });
    }

    pub fn close(&mut self, number: u64) {
        if self.pull(number).facts.state == PullState::Open {
            self.set_state(number, PullState::Closed);
        }
    }

    pub fn set_state(&mut self, number: u64, state: PullState) {
        let pull = self.pull(number);
        pull.facts.state = state;
        pull.claims.clear();
        self.notify(number, Event::Changed);
    }

    fn notify(&mut self, number: u64, event: Event) {
        let delivery = self.next();
        self.webhooks.push((delivery, number, event));
    }

    fn next(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

fn sha(serial: u64) -> Sha {
    format!("{serial:040x}").parse().unwrap()
}
