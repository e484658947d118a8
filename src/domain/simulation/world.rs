//! All that is outside the bot: pull requests, the default branch, states, and what people have been shown.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::domain::{
    base::{CommentId, PlanId, Sha},
    pull::{PullRequest, PullState, Review, Verdict},
    records::{Comment, Event, Push},
    rules::ServerConfig,
    samples::{self, at, login},
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelRoot {
    pub dir: &'static str,
    pub state: &'static str,
    pub group: &'static str,
    pub on: Option<&'static str>,
}

pub static ROOTS: [ModelRoot; 6] = [
    ModelRoot { dir: "live/dev/net", state: "dev-net", group: "dev", on: None },
    ModelRoot { dir: "live/dev/app", state: "dev-app", group: "dev", on: Some("live/dev/net") },
    ModelRoot { dir: "live/stage/app", state: "stage", group: "stage", on: None },
    ModelRoot { dir: "live/prod/app", state: "prod", group: "prod", on: None },
    ModelRoot { dir: "tools/alias", state: "dev-net", group: "alias", on: None },
    ModelRoot { dir: "tools/backdoor", state: "prod", group: "prod", on: None },
];

impl ModelRoot {
    pub fn is_prod(&self) -> bool {
        self.state == "prod"
    }
}

/// A resource, and the pull request that wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub pull: u64,
    pub serial: u64,
}

pub type Resources = BTreeSet<Resource>;

/// The server's rules, which differ from one history to the next.
pub struct Setup {
    pub approvals: usize,
    pub prod_approvals: usize,
    pub dev_is_exclusive: bool,
    mode: &'static str,
    stage_trigger: &'static str,
}

/// The latest plan that was shown of each root, with the head that it was shown for.
pub type ShownPlans = BTreeMap<&'static ModelRoot, (Sha, PlanId)>;

pub struct ModelPull {
    pub facts: PullRequest,
    pub code: BTreeMap<&'static ModelRoot, Resources>,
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
    pub main: BTreeMap<&'static str, Resources>,
    pub states: BTreeMap<&'static str, Resources>,
    /// The webhooks that are not delivered yet: a delivery id, a pull request's number, and the event.
    pub webhooks: Vec<(u64, u64, Event)>,
    pub plans: BTreeMap<PlanId, ModelPlan>,
    pub displays: Vec<Display>,
    /// The plans whose applies have started, each with the head that it was applied for.
    pub started: BTreeMap<PlanId, Sha>,
    /// The resources that each commit adds to the base.
    pub commits: BTreeMap<Sha, BTreeMap<&'static ModelRoot, Resources>>,
    /// The plans that an engine is applying now.
    pub engines: BTreeSet<PlanId>,
}

impl Setup {
    pub fn config(&self) -> ServerConfig {
        let Self { approvals, prod_approvals, dev_is_exclusive, mode, stage_trigger } = self;
        let required = ["", "approved"][*approvals];
        let exclusive = if *dev_is_exclusive { "group" } else { "state" };
        samples::config_of(&format!(
            "repos: [{{id: /.*/, apply_requirements: [{required}], environments: [
                {{name: dev, process_mode: {mode}, exclusive: {exclusive}}},
                {{name: stage, apply: {stage_trigger}}},
                {{name: prod, approvals: {prod_approvals}, approvers: [sre-one, sre-two], after: [dev]}}]}}]"
        ))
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
            stage_trigger: ["comment", "after_merge", "on_merge"][rng.usize(0..3)],
        };
        let nothing: BTreeMap<_, _> = ROOTS.iter().map(|root| (root.state, Resources::new())).collect();
        Self {
            setup,
            clock: 0,
            is_calm: false,
            serial: 0,
            pulls: BTreeMap::new(),
            main: nothing.clone(),
            states: nothing,
            webhooks: Vec::new(),
            plans: BTreeMap::new(),
            displays: Vec::new(),
            started: BTreeMap::new(),
            commits: BTreeMap::new(),
            engines: BTreeSet::new(),
        }
    }

    pub fn pull(&mut self, number: u64) -> &mut ModelPull {
        let opened = || ModelPull {
            facts: samples::pull(number),
            code: BTreeMap::new(),
            reviews: Vec::new(),
            claims: BTreeSet::new(),
        };
        self.pulls.entry(number).or_insert_with(opened)
    }

    /// What a state would hold if the pull request were merged now.
    pub fn merged_code(&self, number: u64, state: &str) -> Resources {
        let own = self.pulls[&number].code.iter().filter(|(root, _)| root.state == state).flat_map(|(_, code)| code);
        self.main[state].iter().chain(own).copied().collect()
    }

    /// The first push opens the pull request.
    pub fn push(&mut self, number: u64, by: &str, root: &'static ModelRoot) {
        let serial = self.next();
        let (head, pull): (Sha, _) = (format!("{serial:040x}").parse().unwrap(), self.pull(number));
        pull.code.entry(root).or_default().insert(Resource { pull: number, serial });
        pull.facts.head = head.clone();
        let code = pull.code.clone();
        self.commits.insert(head.clone(), code);
        self.notify(number, Event::Pushed(Push { head, by: login(by) }));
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
    }

    pub fn comment(&mut self, number: u64, by: &str, body: &str) {
        let comment = Comment {
            id: CommentId(self.next() as i64),
            by: login(by),
            at: at(self.clock),
            body: body.to_owned(),
            button: None,
        };
        self.notify(number, Event::Commented(comment));
    }

    pub fn merge(&mut self, number: u64) {
        self.main = self.main.keys().map(|state| (*state, self.merged_code(number, state))).collect();
        self.set_state(number, PullState::Merged { commit: None });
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
