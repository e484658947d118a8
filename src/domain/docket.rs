//! What plangate knows of one pull request.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    approval::{Review, Showing},
    args::PlanArgs,
    automerge::MergeWish,
    call::Call,
    checks::{BuiltIn, Check, CheckName, Grade, Inspection, Mode, Subject},
    drift::Watch,
    event::Push,
    guards::Cost,
    ids::{PlanId, ReportId, RunId},
    manifest::Preferences,
    names::{CommentId, Login, Number, PullId, Repo, Sha},
    path::RepoPath,
    plan::{Digest, Plan},
    policy::Policy,
    pull::{PullRequest, PullState},
    queue::Run,
    report::Novelty,
    root::{Fate, Root, RootId, Source},
    rules::Rules,
    unclaimed::{Resolution, Unclaimed},
    waivers::Waiver,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Docket {
    pub pull: PullId,
    pub cover: Cover,
    pub entries: BTreeMap<RootId, Entry>,
}

/// The part of a docket that is not about one root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cover {
    /// The pull request when it was last read.
    pub seen: Option<PullRequest>,
    pub search: Search,
    pub preferences: Preferences,
    pub merge: MergeWish,
    /// Set if this is no pull request, but a call of the API in the shape of one.
    pub call: Option<Call>,
    pub pushes: Vec<Push>,
    pub approvals: Vec<CommentApproval>,
    /// Whose access to ask for along with the reviews. This decides nothing.
    pub reviewers: BTreeSet<Login>,
    pub waivers: Vec<Waiver>,
    /// The comments with plans that are not outdated yet.
    pub rounds: BTreeSet<ReportId>,
    /// The gist of each plan before the last push.
    pub previous: Vec<(RootId, Option<Digest>)>,
    /// Set if this is the watch over an environment.
    pub watch: Option<Watch>,
    /// The files that this head changes and no root reads.
    #[serde(default)]
    pub unclaimed: Unclaimed,
    #[serde(default)]
    pub resolutions: BTreeMap<RepoPath, Resolution>,
    /// The commits that the forge's merge queue has made of this head, oldest first. They get the head's statuses.
    #[serde(default)]
    pub merge_queue_commits: Vec<Sha>,
}

/// How the search for the roots that this head affects went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Search {
    #[default]
    NotYet,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommentApproval {
    pub comment: CommentId,
    pub review: Review,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub root: Root,
    pub standing: Standing,
    pub showings: Vec<Showing>,
    /// The code that this pull request last applied here, wholly or not.
    pub applied: Option<Source>,
    /// The code of the last apply that the engine refused. It has passed the gate, and changed nothing.
    #[serde(default)]
    pub refused: Option<Source>,
    pub on_merge: OnMerge,
    /// The comment with its latest plan.
    pub round: Option<ReportId>,
    pub last_run: Option<RunId>,
    pub last_plan: Option<PlanId>,
    pub checks: BTreeMap<Subject, Inspection<(CheckName, Grade)>>,
}

/// Whether the merge still owes this root an apply.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnMerge {
    No,
    Due,
    /// The pull request has been told that other roots come first.
    AfterOthers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Unplanned,
    Planning(RunId),
    PlanFailed,
    InCycle(Vec<RootId>),
    /// It cannot plan until a layer below is applied, and will then, with these arguments.
    Deferred(PlanArgs),
    /// The only standing that holds a plan, so leaving it is what uses the plan up.
    Planned(Box<Plan>),
    Applying(RunId),
    Applied,
    /// A plan with `-target` or the like was applied.
    PartlyApplied,
    ApplyFailed,
    Interrupted(RunId),
    Skipped,
    /// Its directory is gone, and another root has its state.
    Moved,
    /// The backend has shown that its workspace is not in use, so it is no root.
    Unused,
}

impl Docket {
    pub fn new(pull: PullId) -> Self {
        Self { pull, cover: Cover::default(), entries: BTreeMap::new() }
    }

    pub fn pushers_of(&self, head: &Sha) -> Vec<&Login> {
        self.cover.pushes.iter().filter(|push| push.head == *head).map(|push| &push.by).collect()
    }

    pub fn describes(&self, pull: &PullRequest) -> bool {
        self.cover.seen.as_ref().is_some_and(|seen| pull.continues(seen))
    }

    /// The pull request as it was last read, at the head that `run` is for.
    pub fn as_of(&self, run: &Run) -> Option<PullRequest> {
        Some(PullRequest { head: run.request.head.clone(), ..self.cover.seen.clone()? })
    }

    /// Whether `pull` is merged, and was not when last seen.
    pub fn is_newly_merged(&self, pull: &PullRequest) -> bool {
        pull.is_merged() && self.cover.seen.as_ref().is_some_and(|seen| !seen.is_merged())
    }

    /// Merged or closed. A call is from the start, since nobody comes back to one.
    pub fn has_ended(&self) -> bool {
        let is_over = |pull: &PullRequest| pull.is_merged() || pull.state == PullState::Closed;
        self.pull.is_a_call() || (!self.pull.is_a_watch() && self.cover.seen.as_ref().is_some_and(is_over))
    }

    pub fn novelty_of(&self, root: &RootId, plan: &Plan) -> Option<Novelty> {
        let is_done = !plan.has_changes() && self.entries.get(root).is_some_and(|entry| entry.applied.is_some());
        Some(match self.cover.previous.iter().find(|(earlier, _)| earlier == root) {
            _ if is_done => return None,
            None if self.cover.previous.is_empty() => return None,
            None => Novelty::New,
            Some((_, gist)) if gist.is_some() && *gist == plan.gist => Novelty::Same,
            Some(_) => Novelty::Different,
        })
    }

    /// The pull request or issue that its comments go to.
    pub fn thread(&self) -> Option<PullId> {
        let issue = self.cover.watch.as_ref().and_then(|watch| watch.issue.as_ref()).map(|issue| issue.number);
        Some(PullId { repo: self.pull.repo.clone(), number: Number::Pull(self.pull.number.on_the_forge().or(issue)?) })
    }

    pub fn is_owed_an_apply(&self) -> bool {
        self.entries.values().any(|entry| entry.on_merge != OnMerge::No && entry.has_work())
    }

    /// Whether `pull`, as it is now, is due a round of plans that nobody asked for.
    pub fn wants_autoplan(&self, pull: &PullRequest, policy: &Policy) -> bool {
        let had_to_ask = self.cover.seen.as_ref().is_some_and(|seen| !policy.plans_unasked(seen));
        let is_incomplete = had_to_ask && self.entries.values().any(|entry| entry.standing == Standing::Unplanned);
        pull.id.number.on_the_forge().is_some()
            && (policy.plans_unasked(pull) || (policy.autoplans(pull) && self.is_newly_merged(pull)))
            && (!self.describes(pull) || self.cover.search == Search::NotYet || is_incomplete)
    }
}

impl Entry {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            standing: Standing::Unplanned,
            showings: Vec::new(),
            applied: None,
            refused: None,
            on_merge: OnMerge::No,
            round: None,
            last_run: None,
            last_plan: None,
            checks: BTreeMap::new(),
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match &self.standing {
            Standing::Planned(plan) => Some(plan),
            _ => None,
        }
    }

    pub fn rules(&self, policy: &Policy, repo: &Repo) -> Rules {
        let rules = policy.rules(repo, &self.root);
        if self.plan().is_some_and(|plan| plan.args.edit().is_some()) { rules.for_an_edit() } else { rules }
    }

    pub fn showing(&self, plan: PlanId) -> Option<&Showing> {
        self.showings.iter().find(|showing| showing.plan == plan)
    }

    pub fn grade(&self, check: &Check) -> Option<&Grade> {
        let Inspection::Done(grades) = self.checks.get(&check.subject())? else { return None };
        grades.iter().find(|(name, _)| *name == check.name).map(|(_, grade)| grade)
    }

    /// The plan whose values the checks of the root's code get. `None` if planning has failed.
    pub fn plan_with_the_values(&self) -> Option<PlanId> {
        self.last_plan.filter(|_| !matches!(self.standing, Standing::PlanFailed | Standing::Deferred(_)))
    }

    pub fn cost(&self) -> Option<&Cost> {
        self.grade(&BuiltIn::Infracost.in_mode(Mode::Warn))?.cost.as_ref()
    }

    pub fn is_being_checked(&self) -> bool {
        self.checks.values().any(|inspection| *inspection == Inspection::Running)
    }

    /// Whether the root's present code has been let through to an apply.
    pub fn has_passed_the_gate(&self) -> bool {
        [&self.applied, &self.refused].iter().any(|source| source.as_ref() == Some(&self.root.source))
    }

    /// Whether only a `/plan -d` brought it here.
    pub fn is_only_named(&self) -> bool {
        self.root.fate == Fate::Named && self.applied.is_none()
    }

    pub fn forget_plans(&mut self) {
        (self.standing, self.on_merge) = (Standing::Unplanned, OnMerge::No);
        self.last_plan = None;
        self.showings.clear();
        self.checks.clear();
    }

    /// Whether `/apply` has something to do or to refuse here.
    pub fn has_work(&self) -> bool {
        !self.is_settled() && self.plan().is_none_or(Plan::has_changes)
    }

    /// Whether nothing is left to apply.
    pub fn is_settled(&self) -> bool {
        matches!(self.standing, Standing::Applied | Standing::Skipped | Standing::Moved | Standing::Unused)
            || self.plan().is_some_and(|plan| !plan.has_changes() && !plan.args.is_partial())
    }
}
