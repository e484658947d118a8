//! The three kinds of subject, and each thing in which they differ. All three go through the same queues and gate.

use serde::{Deserialize, Serialize};

use super::{ApiRequest, DriftMonitor, NotCounted};
use crate::domain::{
    base::SubjectId,
    pull::{PullRequest, Thread, ThreadKind},
    rules::{CheckoutStrategy, ServerConfig},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredKind", into = "StoredKind")]
pub enum SubjectKind {
    #[default]
    PullRequest,
    /// A request to `/api/plan` or `/api/apply`.
    ApiRequest(Box<ApiRequest>),
    /// The scans of one environment for drift, and the commands on its drift issue.
    DriftMonitor(Box<DriftMonitor>),
}

/// Where the approvals of a subject's plans are read from.
pub enum ApprovalSource<'a> {
    /// The subject's own reviews and `/approve` comments.
    Reviews,
    /// Only `/approve` comments, because an issue takes no reviews.
    Comments,
    /// The reviews and `/approve` comments of the pull request that an API request names.
    LinkedPull(&'a PullRequest),
    /// An API request that names no pull request has no approvals.
    Nowhere,
}

impl SubjectKind {
    /// Where comments go. An API request has no thread, and a drift monitor has none until its issue is opened.
    pub fn thread(&self, id: &SubjectId) -> Option<Thread> {
        let (kind, number) = match self {
            Self::PullRequest => (ThreadKind::PullRequest, id.number.pull_number()?),
            Self::ApiRequest(_) => return None,
            Self::DriftMonitor(monitor) => (ThreadKind::Issue, monitor.issue.as_ref()?.number),
        };
        Some(Thread { repo: id.repo.clone(), kind, number })
    }

    pub fn approval_source(&self) -> ApprovalSource<'_> {
        match self {
            Self::PullRequest => ApprovalSource::Reviews,
            Self::ApiRequest(request) => {
                request.linked_pull.as_ref().map_or(ApprovalSource::Nowhere, ApprovalSource::LinkedPull)
            }
            Self::DriftMonitor(_) => ApprovalSource::Comments,
        }
    }

    /// The pull request on the forge whose reviews and mergeability the requirements ask about. `own` is the subject.
    pub fn reviewed_pull<'a>(&'a self, own: &'a PullRequest) -> Option<&'a PullRequest> {
        match self.approval_source() {
            ApprovalSource::Reviews => Some(own),
            ApprovalSource::LinkedPull(linked) => Some(linked),
            ApprovalSource::Comments | ApprovalSource::Nowhere => None,
        }
    }

    /// The pull request that holds the states which the subject applies to. Merged code needs no holder.
    pub fn holder(&self, own: &PullRequest) -> Option<SubjectId> {
        let pull = match self {
            Self::PullRequest => own,
            Self::ApiRequest(request) => request.pull_with_same_code(own)?,
            Self::DriftMonitor(_) => return None,
        };
        (!pull.is_merged()).then(|| pull.id.clone())
    }

    pub fn has_statuses(&self) -> bool {
        matches!(self, Self::PullRequest)
    }

    /// Whether the subject's roots are planned when nobody has asked.
    pub fn autoplans(&self) -> bool {
        matches!(self, Self::PullRequest)
    }

    /// Whether an apply that nobody is watching may wait for the gate. The caller of the API gets a refusal instead.
    pub fn has_standing_requests(&self) -> bool {
        !matches!(self, Self::ApiRequest(_))
    }

    /// Whether `/plan` moves the subject to the default branch's tip. Whoever comments then counts as its pusher.
    pub fn plans_latest_default_branch(&self) -> bool {
        matches!(self, Self::DriftMonitor(_))
    }

    /// The reason to give when someone approves who counts as a pusher.
    pub fn pusher_reason(&self) -> NotCounted {
        match self {
            Self::PullRequest | Self::ApiRequest(_) => NotCounted::Pusher,
            Self::DriftMonitor(_) => NotCounted::RequestedDriftPlan,
        }
    }

    /// An API request is planned at the very commit that it names, whatever the server's strategy is.
    pub fn checkout_strategy(&self, config: &ServerConfig) -> CheckoutStrategy {
        match self {
            Self::PullRequest | Self::DriftMonitor(_) => config.planning.checkout,
            Self::ApiRequest(_) => CheckoutStrategy::Branch,
        }
    }

    /// True once the pull request is merged or closed, after which its records expire. An API request counts as ended
    /// at once, because it gets no later events. A drift monitor never ends.
    pub fn has_ended(&self, last_seen: Option<&PullRequest>) -> bool {
        match self {
            Self::PullRequest => last_seen.is_some_and(PullRequest::has_ended),
            Self::ApiRequest(_) => true,
            Self::DriftMonitor(_) => false,
        }
    }

    pub fn drift_monitor(&self) -> Option<&DriftMonitor> {
        if let Self::DriftMonitor(monitor) = self { Some(monitor) } else { None }
    }

    pub fn drift_monitor_mut(&mut self) -> Option<&mut DriftMonitor> {
        if let Self::DriftMonitor(monitor) = self { Some(monitor) } else { None }
    }
}

/// The two fields in which the database has a [`SubjectKind`]. At most one of them is set.
#[derive(Serialize, Deserialize)]
struct StoredKind {
    call: Option<Box<ApiRequest>>,
    watch: Option<Box<DriftMonitor>>,
}

impl From<StoredKind> for SubjectKind {
    fn from(stored: StoredKind) -> Self {
        stored.call.map(Self::ApiRequest).or(stored.watch.map(Self::DriftMonitor)).unwrap_or_default()
    }
}

impl From<SubjectKind> for StoredKind {
    fn from(kind: SubjectKind) -> Self {
        match kind {
            SubjectKind::PullRequest => Self { call: None, watch: None },
            SubjectKind::ApiRequest(request) => Self { call: Some(request), watch: None },
            SubjectKind::DriftMonitor(monitor) => Self { call: None, watch: Some(monitor) },
        }
    }
}
