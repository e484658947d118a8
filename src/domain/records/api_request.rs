//! A request to Atlantis's `/api/plan` or `/api/apply`. Each request is a subject of its own, so it goes through the
//! same queues and gate as a pull request.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{Branch, Login, Repo, Sha, SubjectId, SubjectNumber},
    pull::{PullDetails, PullOrigin, PullRequest, PullState},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiRequest {
    #[serde(rename = "purpose")]
    pub action: ApiAction,
    /// The caller gets no answer after this time, so runs that have not started by then are withdrawn.
    pub deadline: Timestamp,
    /// The pull request that the request names in `PR`. Without one, no review is required.
    #[serde(rename = "pull")]
    pub linked_pull: Option<PullRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiAction {
    Plan,
    Apply,
}

/// The request's `Ref`, resolved with git.
pub struct ResolvedRef {
    pub name: String,
    pub commit: Sha,
    pub base: Branch,
    pub default_branch: Branch,
}

impl ApiRequest {
    /// Describes the request's code with the type that checkouts and scripts take.
    ///
    /// The base branch itself counts as merged, so its plans follow the tip. Any other ref counts as open, so it cannot
    /// be applied while it lacks the base's changes.
    pub fn as_pull(&self, repo: Repo, number: u64, revision: ResolvedRef, bot: &Login) -> PullRequest {
        let ResolvedRef { name, commit, base, default_branch } = revision;
        PullRequest {
            author: self.linked_pull.as_ref().map_or(bot, |pull| &pull.author).clone(),
            state: if name == base.as_str() { PullState::Merged { commit: None } } else { PullState::Open },
            origin: PullOrigin::SameRepo,
            head: commit,
            base,
            default_branch,
            labels: Vec::new(),
            merge_base: None,
            pipeline: None,
            updated_at: None,
            details: PullDetails {
                number: self.linked_pull.as_ref().and_then(|pull| pull.details.number),
                url: self.linked_pull.as_ref().map(|pull| pull.details.url.clone()).unwrap_or_default(),
                head_repo: repo.full_name().to_owned(),
                head_branch: name,
                title: String::new(),
            },
            id: SubjectId { repo, number: SubjectNumber::ApiRequest(number) },
        }
    }

    /// The linked pull request, if the API request is for that pull request's code. `own` is from [`Self::as_pull`].
    pub fn pull_with_same_code(&self, own: &PullRequest) -> Option<&PullRequest> {
        let has_landed = |pull: &PullRequest| pull.is_merged() && own.is_merged() && pull.base == own.base;
        self.linked_pull.as_ref().filter(|pull| pull.head == own.head || has_landed(pull))
    }

    /// Updates `own` from the linked pull request as the forge has it now. A push to that pull request, or its closing,
    /// makes the API request's plans outdated too.
    pub fn updated_by(&self, own: PullRequest, linked: &PullRequest) -> PullRequest {
        match self.pull_with_same_code(&own) {
            Some(_) if linked.state == PullState::Closed => PullRequest { state: PullState::Closed, ..own },
            Some(then) if then.head != linked.head => PullRequest { head: linked.head.clone(), ..own },
            _ => own,
        }
    }
}
