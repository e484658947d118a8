//! GitHub and GitHub Enterprise.

mod mergeable;
mod teams;

use async_trait::async_trait;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use super::{
    Forge, PostedComment, Rejection, Webhook,
    api::Api,
    common,
    common::{Permission, User},
    webhook,
};
use crate::{
    domain::{
        account::Account,
        approval::{Access, Mergeability, Review, Verdict},
        automerge::{BranchFate, MergeMethod},
        environment::Team,
        names::{CommentId, Login, PullId, Repo, Sha},
        pull::PullRequest,
        status::CommitStatus,
    },
    fault::Fault,
};

pub struct GitHub {
    account: Account,
    api: Api,
    /// On Enterprise Server it lies outside the REST prefix.
    graphql: Api,
}

#[derive(Deserialize)]
struct GitHubReview {
    user: Option<User>,
    state: String,
    commit_id: Option<Sha>,
    submitted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Membership {
    state: String,
}

impl GitHub {
    pub fn new(account: Account, client: &reqwest::Client) -> anyhow::Result<Self> {
        let base = api_base(&account);
        Ok(Self {
            api: Api::new(&base, &account.credential, client)?,
            graphql: Api::new(base.trim_end_matches("/v3"), &account.credential, client)?,
            account,
        })
    }
}

fn api_base(account: &Account) -> String {
    match account.host() {
        host if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => format!("{}/api/v3", account.base()),
    }
}

impl GitHubReview {
    fn into_review(self) -> Option<Review> {
        let verdict = match self.state.as_str() {
            "APPROVED" => Verdict::Approved,
            "CHANGES_REQUESTED" => Verdict::ChangesRequested,
            "DISMISSED" => Verdict::Dismissed,
            _ => return None,
        };
        Some(Review { by: self.user?.login, verdict, commit: self.commit_id, at: self.submitted_at?, only: None })
    }
}

#[async_trait]
impl Forge for GitHub {
    fn account(&self) -> &Account {
        &self.account
    }

    /// Gitea sends GitHub's headers beside its own.
    fn recognizes(&self, headers: &HeaderMap) -> bool {
        headers.contains_key("x-github-event") && !headers.contains_key("x-gitea-event")
    }

    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
        webhook::read(&self.account, "github", headers, body)
    }

    async fn token(&self) -> Result<SecretString, Fault> {
        self.api.token().await
    }

    async fn pull(&self, pull: &PullId) -> Result<PullRequest, Fault> {
        common::pull(&self.api, pull).await
    }

    async fn reviews(&self, pull: &PullId) -> Result<Vec<Review>, Fault> {
        let reviews = self.api.list(&format!("{}/reviews", common::pull_route(pull))).await?;
        Ok(reviews.into_iter().filter_map(GitHubReview::into_review).collect())
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        let permission = self.api.get(&common::permission_route(repo, login)).await?.found::<Permission>()?;
        Ok(if permission.is_some_and(|permission| permission.writes()) { Access::Write } else { Access::Less })
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        let route = format!("/orgs/{}/teams/{}/memberships/{}", team.org, team.name, common::segment(login.as_str()));
        Ok(self.api.get(&route).await?.found::<Membership>()?.is_some_and(|membership| membership.state == "active"))
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        teams::of(&self.graphql, repo.owner(), login).await
    }

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        mergeable::of(&self.api, &self.graphql, pull).await
    }

    /// On GitHub, deleting merged branches is the repository's own setting.
    async fn merge(&self, pull: &PullRequest, method: MergeMethod, _branch: BranchFate) -> Result<(), Fault> {
        let body = json!({ "sha": pull.head, "merge_method": <&str>::from(method) });
        self.api.send(Method::PUT, &format!("{}/merge", common::pull_route(&pull.id)), Some(&body)).await?.success()
    }

    async fn find_comment(&self, pull: &PullId, prefix: &str) -> Result<Option<PostedComment>, Fault> {
        common::find_comment(&self.api, pull, &self.account.user, prefix).await
    }

    async fn comment(&self, repo: &Repo, id: CommentId) -> Result<Option<PostedComment>, Fault> {
        common::comment(&self.api, repo, id).await
    }

    async fn write_comment(&self, pull: &PullId, over: Option<CommentId>, body: &str) -> Result<PostedComment, Fault> {
        common::write_comment(&self.api, pull, over, body).await
    }

    async fn set_status(&self, repo: &Repo, status: &CommitStatus) -> Result<(), Fault> {
        common::set_status(&self.api, repo, status).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{domain::account::Credential, forge::ForgeKind};

    #[test]
    fn each_kind_of_host_has_its_own_api_address() {
        for (url, expected) in [
            ("https://github.com", "https://api.github.com"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com"),
            ("https://git.example.test:8443", "https://git.example.test:8443/api/v3"),
        ] {
            let (kind, user, credential, webhook_secret) =
                (ForgeKind::GitHub, "bot".parse().unwrap(), Credential::Token("t".into()), "s".into());
            assert_eq!(
                api_base(&Account { kind, url: url.parse().unwrap(), user, credential, webhook_secret }),
                expected
            );
        }
    }
}
