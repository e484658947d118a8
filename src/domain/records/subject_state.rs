//! What plangate knows of one subject: a pull request, an API request or a drift monitor.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EarlierHead, Event, Hold, PlanComparison, Push, RootEntry, RootStatus, Run, SubjectKind, WhenReady};
use crate::domain::{
    base::{CommentId, Digest, Login, PlanId, RepoPath, ReportId, Sha, SharedMap, SubjectId},
    pull::{AutomergeChoice, MergeMethod, PullRequest, PullState, Review, ReviewFacts, Thread},
    rules::{ServerConfig, Waiver},
    terraform::{
        ChangesDigest, MergedChange, PLAN_LIFETIME, Plan, Preferences, Resolution, RootCondition, RootId, StateKey,
        Unclaimed,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct SubjectState {
    pub id: SubjectId,
    pub header: Header,
    pub entries: SharedMap<RootId, RootEntry>,
}

/// The part of a subject's state that is not about one root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    #[serde(flatten)]
    pub kind: SubjectKind,
    /// The pull request as it was last read. For the other kinds of subject, this describes the code that they plan.
    #[serde(rename = "seen")]
    pub last_seen: Option<PullRequest>,
    pub search: RootSearch,
    pub preferences: Preferences,
    #[serde(rename = "merge")]
    pub automerge: AutomergeChoice,
    pub pushes: Vec<Push>,
    /// The head that the pull request was opened with, if that webhook has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_head: Option<Sha>,
    /// The heads that pushes have replaced, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_heads: Vec<EarlierHead>,
    pub approvals: Vec<CommentApproval>,
    /// People whose access level is fetched in parallel with the reviews, to save time. This list decides nothing.
    pub reviewers: BTreeSet<Login>,
    pub waivers: Vec<Waiver>,
    /// The comments with plans that are not outdated yet.
    #[serde(rename = "rounds")]
    pub current_plan_reports: BTreeSet<ReportId>,
    /// The changes digest of each root's plan before the last push.
    #[serde(rename = "previous")]
    pub previous_changes: Vec<(RootId, ChangesDigest)>,
    /// The files that this head changes and no root reads.
    #[serde(default)]
    pub unclaimed: Unclaimed,
    #[serde(default)]
    pub resolutions: BTreeMap<RepoPath, Resolution>,
    /// The commits that the forge's merge queue has made of this head, oldest first. They get the head's statuses.
    #[serde(default)]
    pub merge_queue_commits: Vec<Sha>,
    /// The base's tip when the roots were last compared with it.
    #[serde(default)]
    pub checked_base: Option<Sha>,
    /// The latest plan to show that the roots may be others than the last search found. While this is set, no status is
    /// green.
    #[serde(default)]
    pub recheck_for: Option<PlanId>,
    /// True if the server's rule for teams has refused to plan this head by itself.
    #[serde(default)]
    pub is_autoplan_denied: bool,
    #[serde(default)]
    pub merge_record: MergeRecord,
    /// The holds that closing has released, for the pull request to take again if it is reopened.
    #[serde(default)]
    pub holds_before_closing: Vec<Hold>,
    /// The committer of a head that came without a webhook. They count as its pusher unless that webhook still comes.
    #[serde(default)]
    pub committer: Option<Push>,
    /// True if the server has stopped each time that it worked on this head. Only a command reads its files again.
    #[serde(default)]
    pub is_head_set_aside: bool,
    /// The latest plan comment, whose top says where the subject stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub living_comment: Option<OpenedComment>,
    /// The comment about a standing request's applies, while it is the latest and further applies can join it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply_comment: Option<ApplyComment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub when_ready: Vec<WhenReady>,
    /// The reviews as they were last read, for the living comment and the `approval` status.
    #[serde(default, skip_serializing_if = "ReviewFacts::is_empty")]
    pub last_reviews: ReviewFacts,
    /// The digest of the rules under which the reviews were read, or `None` if they may have changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviews_read_under: Option<Digest>,
    /// True if the event of a review has left the reading of the reviews to the next event.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub must_read_reviews: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenedComment {
    pub report: ReportId,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplyComment {
    pub opened: OpenedComment,
    /// The roots whose lines are about an apply, and so must not be replaced.
    pub applied: BTreeSet<RootId>,
}

impl OpenedComment {
    /// An older comment may have been deleted from the database.
    pub fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) < PLAN_LIFETIME
    }
}

/// Whether the inventory has the pull request's merge into the default branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeRecord {
    /// There is no such merge, or it is from before the inventory.
    #[default]
    NotNeeded,
    Due,
    /// The merge has added these commits to the branch.
    Recorded(Vec<MergedChange>),
}

/// How the search for the roots that this head affects went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootSearch {
    #[default]
    NotYet,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommentApproval {
    /// `None` for the text of a review, which only a later verdict takes back.
    pub comment: Option<CommentId>,
    pub review: Review,
}

impl SubjectState {
    pub fn new(id: SubjectId) -> Self {
        Self { id, header: Header::default(), entries: SharedMap::default() }
    }

    pub fn kind(&self) -> &SubjectKind {
        &self.header.kind
    }

    pub fn thread(&self) -> Option<Thread> {
        self.kind().thread(&self.id)
    }

    pub fn has_ended(&self) -> bool {
        self.kind().has_ended(self.header.last_seen.as_ref())
    }

    /// The comment whose top says where the subject stands. Format 1 has recorded only which comments are current.
    pub fn living_report(&self) -> Option<ReportId> {
        let current = self.header.current_plan_reports.last().copied();
        self.header.living_comment.map(|living| living.report).or(current)
    }

    pub fn is_current_for(&self, pull: &PullRequest) -> bool {
        self.header.last_seen.as_ref().is_some_and(|seen| pull.continues(seen))
    }

    pub fn has_base_of(&self, pull: &PullRequest) -> bool {
        self.header.last_seen.as_ref().is_some_and(|seen| seen.base == pull.base)
    }

    /// The pull request as it was last read, at the head that `run` is for.
    pub fn pull_for_run(&self, run: &Run) -> Option<PullRequest> {
        Some(PullRequest { head: run.request.head.clone(), ..self.header.last_seen.clone()? })
    }

    /// Whether `pull` is merged, and was not merged when it was last read.
    pub fn is_newly_merged(&self, pull: &PullRequest) -> bool {
        pull.is_merged() && self.header.last_seen.as_ref().is_some_and(|seen| !seen.is_merged())
    }

    /// Whether `pull` is merged into the default branch, and the inventory does not have that merge yet.
    pub fn awaits_merge_record(&self, pull: &PullRequest) -> bool {
        let is_new = self.header.last_seen.as_ref().is_none_or(|seen| !seen.is_merged());
        *self.kind() == SubjectKind::PullRequest
            && pull.is_merged()
            && pull.base == pull.default_branch
            && (is_new || self.header.merge_record == MergeRecord::Due)
    }

    /// Whether the pull request's roots still follow the base and the states. That ends once its merge is on record.
    pub fn follows_the_base(&self, pull: &PullRequest) -> bool {
        self.has_searched(pull) && (!pull.is_merged() || self.awaits_merge_record(pull))
    }

    /// Whether this is a pull request whose roots have been searched for at the head that it has now.
    pub fn has_searched(&self, pull: &PullRequest) -> bool {
        *self.kind() == SubjectKind::PullRequest
            && self.is_current_for(pull)
            && self.header.search != RootSearch::NotYet
    }

    /// Whether the plans are from a version that kept no copy of the reviews. The next event reads them.
    pub fn has_unread_reviews(&self, config: &ServerConfig) -> bool {
        let is_older = self.header.reviews_read_under.is_none() && self.header.living_comment.is_none();
        is_older && *self.kind() == SubjectKind::PullRequest && self.awaits_reviews(config)
    }

    /// The states on which a write by another subject would undo what this one has shown.
    pub fn matched_states(&self) -> BTreeSet<StateKey> {
        let matched = self.entries.values().filter(|entry| entry.matches_its_state());
        matched
            .flat_map(|entry| {
                entry.root.state_key().cloned().into_iter().chain(entry.states_read_by_clean_plan(&self.id.repo))
            })
            .collect()
    }

    pub fn compare_with_previous(&self, root: &RootId, plan: &Plan) -> Option<PlanComparison> {
        let is_done = !plan.has_changes() && self.entries.get(root).is_some_and(|entry| entry.applied.is_some());
        Some(match self.header.previous_changes.iter().find(|(earlier, _)| earlier == root) {
            _ if is_done => return None,
            None if self.header.previous_changes.is_empty() => return None,
            None => PlanComparison::New,
            Some((_, changes_digest)) if changes_digest.matches(&plan.changes_digest) => PlanComparison::Same,
            Some(_) => PlanComparison::Different,
        })
    }

    pub fn has_pending_auto_apply(&self) -> bool {
        self.entries.values().any(RootEntry::has_pending_auto_apply)
    }

    /// Whether a review could change anything: a plan that is still to be applied has been shown, and may need one.
    pub fn awaits_reviews(&self, config: &ServerConfig) -> bool {
        let is_shown = |entry: &&RootEntry| {
            entry.plan().is_some_and(|plan| plan.has_changes() && entry.first_shown(plan.id).is_some())
        };
        self.entries.values().filter(is_shown).any(|entry| entry.rules(config, &self.id.repo).may_need_approval())
    }

    /// The people for whom plangate is still to apply something.
    pub fn requesters(&self) -> BTreeSet<&Login> {
        self.entries
            .values()
            .filter(|entry| entry.has_work())
            .filter_map(|entry| entry.standing_request()?.by.as_ref())
            .collect()
    }

    /// Whether `pull`, as it is now, should get a round of plans although nobody has asked for one.
    pub fn wants_autoplan(&self, pull: &PullRequest, config: &ServerConfig) -> bool {
        let had_to_ask = self.header.last_seen.as_ref().is_some_and(|seen| !config.plans_automatically(seen));
        let is_incomplete = had_to_ask && self.entries.values().any(|entry| entry.status == RootStatus::Unplanned);
        self.kind().autoplans()
            && (config.plans_automatically(pull) || (config.autoplans(pull) && self.is_newly_merged(pull)))
            && (!self.is_current_for(pull) || self.header.search == RootSearch::NotYet || is_incomplete)
    }

    /// Whether to merge `pull`: its head is the very commit that was applied, and nothing was skipped or left out.
    pub fn should_automerge(&self, pull: &PullRequest, config: &ServerConfig) -> bool {
        self.header.preferences.automerge
            && self.header.automerge != AutomergeChoice::Disabled
            && !pull.has_label(config.automerge.no_merge_label.as_deref())
            && pull.state == PullState::Open
            && self.is_current_for(pull)
            && self.header.recheck_for.is_none()
            && self.blocking_files().is_empty()
            && !self.header.resolutions.values().any(|resolution| *resolution == Resolution::Skipped)
            && self.entries.values().all(|entry| entry.is_done() && entry.status != RootStatus::Skipped)
            && self.entries.values().any(|entry| entry.status == RootStatus::Applied)
    }

    /// The merge methods to try, in order.
    pub fn merge_methods(&self, config: &ServerConfig) -> Vec<MergeMethod> {
        match (self.header.automerge, config.automerge.method) {
            (AutomergeChoice::Method(method), _) | (_, Some(method)) => vec![method],
            _ => <MergeMethod as strum::VariantArray>::VARIANTS.to_vec(),
        }
    }

    /// The unclaimed files that nobody has resolved yet. A values file whose workspace does not exist is one of them.
    pub fn unclaimed(&self) -> Unclaimed {
        let of_unused_workspaces = self.entries.values().filter_map(|entry| match &entry.root.condition {
            RootCondition::IfWorkspaceExists { values, is_changed: true } if entry.status == RootStatus::Unused => {
                Some(values)
            }
            _ => None,
        });
        let mut settings = Vec::new();
        let mut assigned = Vec::new();
        let is_in_use = |root: &RootId| self.entries.get(root).is_some_and(|entry| entry.status != RootStatus::Unused);
        for file in self.header.unclaimed.settings.iter().chain(of_unused_workspaces) {
            match self.header.resolutions.get(file) {
                Some(Resolution::Skipped) => {}
                Some(Resolution::Planned(root)) if is_in_use(root) => assigned.push((file.clone(), root.clone())),
                _ => settings.push(file.clone()),
            }
        }
        Unclaimed { settings, assigned, ..self.header.unclaimed.clone() }
    }

    /// The unclaimed files that keep the `apply` status pending.
    pub fn blocking_files(&self) -> Vec<RepoPath> {
        Some(self.unclaimed()).filter(|unclaimed| unclaimed.blocks_apply_status).unwrap_or_default().settings
    }

    /// Whether the forge's API still shows the head from before the push that `event` announces.
    pub fn lags_behind(&self, event: &Event, pull: &PullRequest) -> bool {
        let is_unchanged = self.header.last_seen.as_ref().is_some_and(|seen| seen.head == pull.head);
        is_unchanged && !self.has_ended() && matches!(event, Event::Pushed(push) if push.head != pull.head)
    }
}
