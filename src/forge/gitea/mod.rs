//! Gitea.

mod access;

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Forge, Rejection, Webhook,
    api::{Api, Signer},
    common,
    common::User,
    webhook,
};
use crate::{
    domain::{
        account::Account,
        approval::{Access, Mergeability, Review, Verdict},
        automerge::{BranchFate, MergeMethod},
        environment::Team,
        names::{Login, PullId, Repo},
        pull::PullRequest,
    },
    fault::Fault,
};

pub struct Gitea {
    account: Account,
    api: Arc<Api>,
}

#[derive(Deserialize)]
struct GiteaReview {
    user: Option<User>,
    state: String,
    dismissed: bool,
    commit_id: String,
    submitted_at: Timestamp,
}

impl Gitea {
    pub fn new(account: Account, client: &reqwest::Client) -> anyhow::Result<Self> {
        Ok(Self {
            api: Api::new(&format!("{}/api/v1", account.base()), Signer::of(&account.credential)?, client)?.into(),
            account,
        })
    }
}

impl GiteaReview {
    fn into_review(self) -> Option<Review> {
        let verdict = match (self.state.as_str(), self.dismissed) {
            ("APPROVED" | "REQUEST_CHANGES", true) => Verdict::Dismissed,
            ("APPROVED", false) => Verdict::Approved,
            ("REQUEST_CHANGES", false) => Verdict::ChangesRequested,
            _ => return None,
        };
        Some(Review {
            by: self.user?.login,
            verdict,
            commit: self.commit_id.parse().ok(),
            at: self.submitted_at,
            only: None,
        })
    }
}

#[async_trait]
impl Forge for Gitea {
    fn account(&self) -> &Account {
        &self.account
    }

    fn recognizes(&self, headers: &HeaderMap) -> bool {
        headers.contains_key("x-gitea-event")
    }

    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
        webhook::read(&self.account, "gitea", headers, body)
    }

    fn api(&self, _owner: &str) -> Result<Arc<Api>, Fault> {
        Ok(self.api.clone())
    }

    fn calls_left(&self) -> Option<u64> {
        self.api.calls_left()
    }

    /// Gitea cannot narrow a token.
    async fn token_for_modules(&self, _repo: &Repo) -> Result<SecretString, Fault> {
        self.api.token().await
    }

    async fn whoami(&self) -> Result<Login, Fault> {
        common::whoami(&self.api).await
    }

    async fn repositories(&self) -> Result<Vec<Repo>, Fault> {
        common::repositories(&self.api, self.account.host()).await
    }

    async fn missing_permissions(&self, repo: &Repo) -> Result<Vec<String>, Fault> {
        access::missing(&self.api, repo).await
    }

    fn scopes_to_sign_in(&self) -> &'static str {
        "read:user read:repository"
    }

    async fn owner_of(&self, token: &SecretString) -> Result<Login, Fault> {
        common::whoami(&self.api.on_behalf_of(token)).await
    }

    async fn can_read(&self, repo: &Repo, _login: &Login, token: &SecretString) -> Result<bool, Fault> {
        let answer = self.api.on_behalf_of(token).get(&common::repo_route(repo)).await?;
        Ok(answer.status.is_success() && answer.json::<Value>()?["permissions"]["pull"] == true)
    }

    async fn reviews(&self, pull: &PullId) -> Result<Vec<Review>, Fault> {
        let reviews = self.api.list(&format!("{}/reviews", common::pull_route(pull))).await?;
        Ok(reviews.into_iter().filter_map(GiteaReview::into_review).collect())
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        access::of(&self.api, repo, login).await
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        access::is_member(&self.api, team, login).await
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        access::teams_of(&self.api, repo, login).await
    }

    /// Gitea's flag speaks only of conflicts and drafts.
    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        let is_mergeable = self.api.get(&common::pull_route(&pull.id)).await?.json::<Value>()?["mergeable"] == true;
        Ok(if is_mergeable { Mergeability::Awaits(Vec::new()) } else { Mergeability::Blocked })
    }

    async fn merge(&self, pull: &PullRequest, method: MergeMethod, branch: BranchFate) -> Result<(), Fault> {
        let mut body = json!({ "head_commit_id": pull.head, "Do": <&str>::from(method) });
        // Left out, the repository's own setting decides.
        if branch == BranchFate::Delete {
            body["delete_branch_after_merge"] = true.into();
        }
        match self
            .api
            .send(Method::POST, &format!("{}/merge", common::pull_route(&pull.id)), Some(&body))
            .await?
            .success()
        {
            Err(Fault::Broken(cause)) if cause.contains("try again later") => Err(Fault::outage(cause)),
            result => result,
        }
    }
}
