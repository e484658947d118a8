//! A call of Atlantis's API. It gets a docket of its own, so the queues and the gate treat it as a pull request.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    names::{Branch, Login, Number, PullId, Repo, Sha},
    pull::{Details, Origin, PullRequest, PullState},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub purpose: Purpose,
    /// Nobody waits for its answer after this, so what has not started by then is withdrawn.
    pub deadline: Timestamp,
    /// The pull request that it names. Without one, no review is asked for.
    pub pull: Option<PullRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Plan,
    Apply,
}

/// What a call's `Ref` has turned out to be.
pub struct Revision {
    pub name: String,
    pub commit: Sha,
    pub base: Branch,
    pub default_branch: Branch,
}

impl Call {
    /// The base branch itself counts as merged, so its plans follow the tip. Anything else must not be behind that.
    pub fn as_pull(&self, repo: Repo, number: u64, revision: Revision, bot: &Login) -> PullRequest {
        let Revision { name, commit, base, default_branch } = revision;
        PullRequest {
            author: self.pull.as_ref().map_or(bot, |pull| &pull.author).clone(),
            state: if name == base.as_str() { PullState::Merged { commit: None } } else { PullState::Open },
            origin: Origin::SameRepo,
            head: commit,
            base,
            default_branch,
            labels: Vec::new(),
            details: Details {
                number: self.pull.as_ref().and_then(|pull| pull.details.number),
                url: self.pull.as_ref().map(|pull| pull.details.url.clone()).unwrap_or_default(),
                head_repo: repo.full_name().to_owned(),
                head_branch: name,
                title: String::new(),
            },
            id: PullId { repo, number: Number::Call(number) },
        }
    }

    /// The pull request that it names, if `own`, the call as a pull request, has that one's code.
    pub fn speaks_for(&self, own: &PullRequest) -> Option<&PullRequest> {
        let has_landed = |pull: &PullRequest| pull.is_merged() && own.is_merged() && pull.base == own.base;
        self.pull.as_ref().filter(|pull| pull.head == own.head || has_landed(pull))
    }

    /// `own` once the pull request that it speaks for has become `linked`: pushed to or closed, that ends the call too.
    pub fn following(&self, own: PullRequest, linked: &PullRequest) -> PullRequest {
        match self.speaks_for(&own) {
            Some(_) if linked.state == PullState::Closed => PullRequest { state: PullState::Closed, ..own },
            Some(then) if then.head != linked.head => PullRequest { head: linked.head.clone(), ..own },
            _ => own,
        }
    }
}
