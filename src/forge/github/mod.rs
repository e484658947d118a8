//! GitHub and GitHub Enterprise.

mod app;
mod graphql;
mod mergeable;
mod permissions;
mod teams;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use self::app::Reach;
use super::{
    Forge, MissingPermissions, Rejection, Webhook,
    api::{Api, Signer},
    common::{self, Permission, User},
    merge, webhook,
};
use crate::{
    domain::{
        base::{Login, Repo, Sha, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, ForgeCredential, MergeMethod, MergeRefusal, Mergeability, PullRequest,
            Review, Verdict,
        },
    },
    fault::Fault,
    system::sync::lock,
};

pub(super) use self::app::{AppKey, Installation};

pub struct GitHub {
    account: Account,
    client: reqwest::Client,
    /// As the user, or as the App itself.
    own: Arc<Clients>,
    /// Each has tokens and a rate limit of its own.
    installations: Mutex<BTreeMap<String, Arc<Clients>>>,
}

struct Clients {
    rest: Arc<Api>,
    /// On Enterprise Server it lies outside the REST prefix.
    graphql: Api,
    for_modules: Signer,
}

#[derive(Deserialize)]
struct GitHubReview {
    user: Option<User>,
    state: String,
    commit_id: Option<Sha>,
    submitted_at: Option<Timestamp>,
}

impl GitHub {
    pub fn new(account: Account, client: &reqwest::Client) -> anyhow::Result<Self> {
        let signer = Signer::of(&account.credential)?;
        let own = Clients::new(&account, signer.clone(), signer, client)?.into();
        Ok(Self { account, client: client.clone(), own, installations: Mutex::default() })
    }

    /// The login under which an App comments.
    pub async fn login_of_app(account: &Account<Option<Login>>, client: &reqwest::Client) -> anyhow::Result<Login> {
        Ok(app::login(&Api::new(&api_base(account), Signer::of(&account.credential)?, client)?).await?)
    }

    fn clients(&self, owner: &str) -> Result<Arc<Clients>, Fault> {
        let ForgeCredential::App(app) = &self.account.credential else { return Ok(self.own.clone()) };
        let mut known = lock(&self.installations);
        Ok(match known.entry(owner.to_lowercase()) {
            Entry::Occupied(found) => found.get().clone(),
            Entry::Vacant(place) => {
                let signer = |reach| Installation::signer(self.own.rest.clone(), owner, app.installation, reach);
                let clients = Clients::new(&self.account, signer(Reach::All), signer(Reach::ReadsCode), &self.client);
                place.insert(clients.map_err(Fault::broken)?.into()).clone()
            }
        })
    }
}

impl Clients {
    fn new(account: &Account, signer: Signer, for_modules: Signer, client: &reqwest::Client) -> anyhow::Result<Self> {
        let base = api_base(account);
        Ok(Self {
            rest: Api::new(&base, signer.clone(), client)?.into(),
            graphql: Api::new(base.trim_end_matches("/v3"), signer, client)?,
            for_modules,
        })
    }
}

fn api_base<User>(account: &Account<User>) -> String {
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
        Some(Review {
            by: self.user?.login,
            verdict,
            commit: self.commit_id,
            at: self.submitted_at?,
            environment: None,
        })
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
        webhook::read(&self.account, headers, body)
    }

    fn api(&self, owner: &str) -> Result<Arc<Api>, Fault> {
        Ok(self.clients(owner)?.rest.clone())
    }

    fn calls_left(&self) -> Option<u64> {
        let installations = lock(&self.installations);
        installations.values().chain([&self.own]).filter_map(|clients| clients.rest.calls_left()).min()
    }

    async fn token_for_modules(&self, repo: &Repo) -> Result<SecretString, Fault> {
        self.clients(repo.owner())?.for_modules.token().await
    }

    async fn whoami(&self) -> Result<Login, Fault> {
        match self.account.credential {
            ForgeCredential::App(_) => app::login(&self.own.rest).await,
            _ => common::whoami(&self.own.rest).await,
        }
    }

    async fn repositories(&self) -> Result<Vec<Repo>, Fault> {
        let (host, mut all) = (self.account.host(), Vec::new());
        let ForgeCredential::App(_) = self.account.credential else {
            return common::repositories(&self.own.rest, host).await;
        };
        for owner in permissions::owners_with(&self.own.rest).await? {
            all.extend(permissions::repositories_of(&*self.api(&owner)?, host).await?);
        }
        Ok(all)
    }

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault> {
        match self.account.credential {
            ForgeCredential::App(_) => permissions::missing_for_app(&self.own.rest, repo).await,
            _ => permissions::missing_for_token(&self.own.rest, repo).await,
        }
    }

    fn scopes_to_sign_in(&self) -> &'static str {
        ""
    }

    async fn owner_of(&self, token: &SecretString) -> Result<Login, Fault> {
        common::whoami(&self.own.rest.on_behalf_of(token)).await
    }

    /// The bot asks, since a token that could see a private repository could also write to it.
    async fn can_read(&self, repo: &Repo, login: &Login, _token: &SecretString) -> Result<bool, Fault> {
        let permission =
            self.api(repo.owner())?.get(&common::permission_route(repo, login)).await?.found::<Permission>()?;
        Ok(permission.is_some_and(|permission| permission.reads()))
    }

    async fn reviews(&self, pull: &SubjectId) -> Result<Vec<Review>, Fault> {
        let reviews = self.api(pull.repo.owner())?.list(&format!("{}/reviews", common::pull_route(pull))).await?;
        Ok(reviews.into_iter().filter_map(GitHubReview::into_review).collect())
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        let permission =
            self.api(repo.owner())?.get(&common::permission_route(repo, login)).await?.found::<Permission>()?;
        Ok(if permission.is_some_and(|permission| permission.writes()) { Access::Write } else { Access::NoWrite })
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        teams::is_member(&*self.api(&team.org)?, team, login).await
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        teams::of(&self.clients(repo.owner())?.graphql, repo.owner(), login).await
    }

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        let clients = self.clients(pull.id.repo.owner())?;
        mergeable::of(&clients.rest, &clients.graphql, pull).await
    }

    /// On GitHub, deleting merged branches is the repository's own setting.
    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        _branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault> {
        let route = format!("{}/merge", common::pull_route(&pull.id));
        let body = json!({ "sha": pull.head, "merge_method": <&str>::from(method) });
        Ok(merge::outcome(&self.api(pull.id.repo.owner())?.send(Method::PUT, &route, Some(&body)).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{domain::pull::ForgeCredential, forge::ForgeKind};

    #[test]
    fn each_kind_of_host_has_its_own_api_address() {
        for (url, expected) in [
            ("https://github.com", "https://api.github.com"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com"),
            ("https://git.example.test:8443", "https://git.example.test:8443/api/v3"),
        ] {
            let (kind, user, credential, webhook_secret) =
                (ForgeKind::GitHub, (), ForgeCredential::Token("t".into()), "s".into());
            assert_eq!(
                api_base(&Account { kind, url: url.parse().unwrap(), user, credential, webhook_secret }),
                expected
            );
        }
    }
}
