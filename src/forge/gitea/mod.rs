//! Gitea.

mod access;
mod reviews;

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, Method};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Forge, MissingPermissions, Rejection, Webhook,
    api::{Api, Signer},
    common, merge, webhook,
};
use crate::{
    domain::{
        base::{Login, Repo, SubjectId, Team},
        pull::{Access, Account, BranchAfterMerge, MergeMethod, MergeRefusal, Mergeability, PullRequest, Review},
    },
    fault::Fault,
};

pub struct Gitea {
    account: Account,
    api: Arc<Api>,
}

#[derive(Deserialize)]
struct Pull {
    mergeable: bool,
    #[serde(default)]
    draft: bool,
}

impl Gitea {
    pub fn new(account: Account, client: &reqwest::Client) -> anyhow::Result<Self> {
        Ok(Self {
            api: Api::new(&format!("{}/api/v1", account.base()), Signer::of(&account.credential)?, client)?.into(),
            account,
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
        webhook::read(&self.account, headers, body)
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

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault> {
        access::missing(&self.api, repo).await.map(MissingPermissions::required)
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

    async fn reviews(&self, pull: &SubjectId) -> Result<Vec<Review>, Fault> {
        reviews::of(&self.api, pull).await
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

    /// Gitea's flag is false for a draft, for a conflict, and while Gitea is still looking for one.
    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        Ok(match self.api.get(&common::pull_route(&pull.id)).await?.json()? {
            Pull { draft: true, .. } => Mergeability::Blocked,
            Pull { mergeable: true, .. } => Mergeability::Mergeable,
            Pull { mergeable: false, .. } => Mergeability::Unknown,
        })
    }

    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault> {
        let mut body = json!({ "head_commit_id": pull.head, "Do": <&str>::from(method) });
        // Left out, the repository's own setting decides.
        if branch == BranchAfterMerge::Delete {
            body["delete_branch_after_merge"] = true.into();
        }
        let route = format!("{}/merge", common::pull_route(&pull.id));
        Ok(merge::outcome(&self.api.send(Method::POST, &route, Some(&body)).await?))
    }
}
