//! A call of Atlantis's API. It gets a docket of its own, so the queues and the gate treat it as a pull request.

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
    /// Nobody waits for its answer after this, so what has not started by then is withdrawn.
    pub deadline: Timestamp,
    /// The pull request that it names. Without one, no review is asked for.
    #[serde(rename = "pull")]
    pub linked_pull: Option<PullRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiAction {
    Plan,
    Apply,
}

/// What a call's `Ref` has turned out to be.
pub struct ResolvedRef {
    pub name: String,
    pub commit: Sha,
    pub base: Branch,
    pub default_branch: Branch,
}

impl ApiRequest {
    /// The base branch itself counts as merged, so its plans follow the tip. Anything else must not be behind that.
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

    /// The pull request that it names, if `own`, the call as a pull request, has that one's code.
    pub fn pull_with_same_code(&self, own: &PullRequest) -> Option<&PullRequest> {
        let has_landed = |pull: &PullRequest| pull.is_merged() && own.is_merged() && pull.base == own.base;
        self.linked_pull.as_ref().filter(|pull| pull.head == own.head || has_landed(pull))
    }

    /// `own` once the pull request that it speaks for has become `linked`: pushed to or closed, that ends the call too.
    pub fn updated_by(&self, own: PullRequest, linked: &PullRequest) -> PullRequest {
        match self.pull_with_same_code(&own) {
            Some(_) if linked.state == PullState::Closed => PullRequest { state: PullState::Closed, ..own },
            Some(then) if then.head != linked.head => PullRequest { head: linked.head.clone(), ..own },
            _ => own,
        }
    }
}
