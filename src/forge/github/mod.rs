//! GitHub and GitHub Enterprise, through octocrab. No other folder imports that crate.

mod api;
mod app;
mod graphql;
mod issues;
mod mergeable;
mod permissions;
mod pulls;
mod teams;
mod webhook;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderMap, StatusCode};
use secrecy::SecretString;
use url::Url;

use self::{
    api::{Api, TokenSource, if_found, if_visible},
    app::{Installation, TokenScope},
};
use super::{
    BotToken, Forge, IssueText, MissingPermissions, OAuthEndpoints, PULL_PAGE_SIZE, PostedComment, PostedIssue,
    PullPage, ReadAccess, Rejection, StatusTarget, Webhook,
    shared::{self, Permission, hooks, listing, permission_route, repo_route},
};
use crate::{
    domain::{
        base::{CommentId, Login, Repo, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, CommitStatus, DeployFreeze, ForgeKind, GitLogin, MergeMethod,
            MergeRefusal, Mergeability, Pipeline, PullRequest, Remote, RepoIdentity, Review, Thread,
        },
    },
    fault::Fault,
    system::sync::lock,
};

const KIND: ForgeKind = ForgeKind { name: "GitHub", ..ForgeKind::UNKNOWN };
/// GitHub takes an App's tokens only with this user name, and a user's tokens with any name.
const GIT_USER: &str = "x-access-token";

pub struct Settings {
    pub url: Url,
    pub credential: Credential,
    pub webhook_secret: SecretString,
}

pub enum Credential {
    Token(Login, SecretString),
    TokenFile(Login, PathBuf),
    App(AppCredential),
}

pub struct AppCredential {
    pub id: u64,
    /// The App's private key, in PEM.
    pub key: SecretString,
    /// The App's login. Without it, GitHub is asked at the start.
    pub login: Option<Login>,
    /// The only installation to use. Without it, the installation of each repository's owner is looked up.
    pub installation: Option<u64>,
}

pub struct GitHub {
    account: Account,
    webhook_secret: SecretString,
    client: reqwest::Client,
    identity: Identity,
}

enum Identity {
    User(Arc<Clients>),
    App {
        /// The API as the App itself, which can manage installations and read no repository.
        api: Arc<Api>,
        installation: Option<u64>,
        /// Each owner's installation has tokens and a rate limit of its own.
        by_owner: Mutex<BTreeMap<String, Arc<Clients>>>,
    },
}

/// Everything that is needed to work on one owner's repositories.
struct Clients {
    rest: Api,
    graphql: Api,
    tokens: TokenSource,
    module_tokens: TokenSource,
}

impl GitHub {
    pub async fn connect(settings: Settings, client: &reqwest::Client) -> anyhow::Result<Self> {
        let Settings { url, credential, webhook_secret } = settings;
        let as_user = |tokens: TokenSource| Identity::User(Clients::new(client, &url, tokens.clone(), tokens));
        let (user, identity) = match credential {
            Credential::Token(user, token) => (user, as_user(TokenSource::Fixed(token))),
            Credential::TokenFile(user, path) => (user, as_user(TokenSource::File(path))),
            Credential::App(AppCredential { id, key, login, installation }) => {
                let api = Api::new(client, &rest_url(&url), TokenSource::App(app::auth(id, &key)?.into()));
                let login = match login {
                    Some(login) => login,
                    None => app::login(&api).await.context(
                        "cannot ask GitHub for the App's name: check --gh-app-id and the key, or give --gh-app-slug",
                    )?,
                };
                (login, Identity::App { api: api.into(), installation, by_owner: Mutex::default() })
            }
        };
        Ok(Self { account: Account { kind: KIND, url, user }, webhook_secret, client: client.clone(), identity })
    }

    fn clients(&self, owner: &str) -> Arc<Clients> {
        match &self.identity {
            Identity::User(clients) => clients.clone(),
            Identity::App { api, installation, by_owner } => {
                let tokens = |scope| {
                    TokenSource::Installation(Installation::new(api.clone(), owner, *installation, scope).into())
                };
                let new_clients = || {
                    Clients::new(&self.client, &self.account.url, tokens(TokenScope::All), tokens(TokenScope::ReadCode))
                };
                lock(by_owner).entry(owner.to_lowercase()).or_insert_with(new_clients).clone()
            }
        }
    }

    fn rest(&self, repo: &Repo) -> Api {
        self.clients(repo.owner()).rest.clone()
    }

    /// octocrab's `RepoPermission` is not used, because it refuses the levels `read`, `write` and `none`.
    async fn permission(&self, repo: &Repo, login: &Login) -> Result<Option<Permission>, Fault> {
        if_found(self.rest(repo).get(&permission_route(repo, login)).await)
    }
}

impl Clients {
    fn new(client: &reqwest::Client, url: &Url, tokens: TokenSource, module_tokens: TokenSource) -> Arc<Self> {
        let rest_url = rest_url(url);
        Arc::new(Self {
            rest: Api::new(client, &rest_url, tokens.clone()),
            // On Enterprise Server, GraphQL is at `/api/graphql`, beside `/api/v3`.
            graphql: Api::new(client, rest_url.trim_end_matches("/v3"), tokens.clone()),
            tokens,
            module_tokens,
        })
    }
}

fn rest_url(url: &Url) -> String {
    match url.host_str() {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => format!("{}/api/v3", url.as_str().trim_end_matches('/')),
    }
}

async fn current_user(api: &Api) -> Result<Login, Fault> {
    api.octocrab.current().user().await?.login.parse().map_err(Fault::broken)
}

#[async_trait]
impl Forge for GitHub {
    fn account(&self) -> &Account {
        &self.account
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        match &self.identity {
            Identity::User(clients) => clients.rest.http.rate_limit_remaining(),
            Identity::App { api, by_owner, .. } => {
                let by_owner = lock(by_owner);
                let apis = by_owner.values().map(|clients| &clients.rest).chain([api.as_ref()]);
                apis.filter_map(|api| api.http.rate_limit_remaining()).min()
            }
        }
    }

    /// Gitea sends GitHub's headers beside its own.
    fn is_sender_of(&self, headers: &HeaderMap) -> bool {
        headers.contains_key(webhook::EVENT_HEADER) && !headers.contains_key("x-gitea-event")
    }

    fn parse_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
        webhook::parse(&self.account, &self.webhook_secret, headers, body)
    }

    async fn remote(&self, repo: &Repo) -> Result<Remote, Fault> {
        let token = self.clients(repo.owner()).tokens.token().await?;
        Ok(Remote { url: self.account.clone_url(repo), login: GitLogin { user: GIT_USER, token } })
    }

    async fn login_for_modules(&self, repo: &Repo) -> Result<GitLogin, Fault> {
        Ok(GitLogin { user: GIT_USER, token: self.clients(repo.owner()).module_tokens.token().await? })
    }

    async fn repository(&self, repo: &Repo, id: Option<u64>) -> Result<Option<RepoIdentity>, Fault> {
        let found = self.rest(repo).get::<shared::Repository>(&shared::repo_route_by_id(repo, id)).await;
        if_visible(found)?.map(|found| found.identity(repo)).transpose()
    }

    async fn updated_pulls(&self, repo: &Repo, page: usize, etag: Option<&str>) -> Result<Option<PullPage>, Fault> {
        let query = format!("state=all&sort=updated&direction=desc&per_page={PULL_PAGE_SIZE}&page={page}");
        listing::read_page(
            &self.rest(repo).get_if_changed(&format!("{}/pulls?{query}", repo_route(repo)), etag).await?,
            repo,
        )
    }

    /// GitHub has no deploy freezes.
    async fn deploy_freezes(&self, _repo: &Repo) -> Result<Vec<DeployFreeze>, Fault> {
        Ok(Vec::new())
    }

    async fn canonical_state_addresses(&self, _addresses: &[String]) -> Result<Vec<(String, Option<String>)>, Fault> {
        Ok(Vec::new())
    }

    async fn pusher(&self, pull: &PullRequest) -> Result<Option<Login>, Fault> {
        let (repo, commit) = (&pull.id.repo, &pull.head);
        let found = self.rest(repo).get(&format!("{}/commits/{commit}?per_page=1", repo_route(repo))).await;
        Ok(api::none_on(&[StatusCode::NOT_FOUND, StatusCode::UNPROCESSABLE_ENTITY], found)?
            .and_then(shared::Commit::committer))
    }

    async fn pull(&self, pull: &SubjectId) -> Result<PullRequest, Fault> {
        pulls::get(&self.rest(&pull.repo), pull).await
    }

    async fn reviews(&self, pull: &SubjectId) -> Result<Vec<Review>, Fault> {
        pulls::reviews(&self.rest(&pull.repo), pull).await
    }

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        let clients = self.clients(pull.id.repo.owner());
        mergeable::mergeability(&clients.rest, &clients.graphql, pull).await
    }

    /// On GitHub, the repository's own setting decides whether a merged branch is deleted.
    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        _branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault> {
        pulls::merge(&self.rest(&pull.id.repo), pull, method).await
    }

    async fn pipeline(&self, _pull: &PullRequest) -> Result<Option<Pipeline>, Fault> {
        Ok(None)
    }

    /// A pending status of an earlier head holds nothing up.
    async fn cancel_stranded_statuses(&self, _: &PullRequest, _: Option<&Pipeline>, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    async fn set_status(&self, target: &StatusTarget<'_>, status: &CommitStatus) -> Result<(), Fault> {
        let (repo, link) = (&target.pull.id.repo, target.link.as_deref());
        pulls::set_status(&self.rest(repo), repo, status, link).await
    }

    async fn find_comment(&self, thread: &Thread, prefix: &str) -> Result<Option<PostedComment>, Fault> {
        issues::find_comment(&self.rest(&thread.repo), thread, &self.account.user, prefix).await
    }

    async fn comment(&self, thread: &Thread, id: CommentId) -> Result<Option<PostedComment>, Fault> {
        issues::comment(&self.rest(&thread.repo), thread, id).await
    }

    async fn add_comment(&self, thread: &Thread, body: &str) -> Result<PostedComment, Fault> {
        issues::add_comment(&self.rest(&thread.repo), thread, body).await
    }

    async fn edit_comment(&self, thread: &Thread, id: CommentId, body: &str) -> Result<Option<PostedComment>, Fault> {
        issues::edit_comment(&self.rest(&thread.repo), thread, id, body).await
    }

    async fn find_issue(&self, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
        issues::find(&self.rest(repo), repo, &self.account.user, prefix).await
    }

    async fn open_issue(&self, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
        issues::open(&self.rest(repo), repo, text).await
    }

    async fn edit_issue(&self, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
        issues::edit(&self.rest(repo), repo, number, text).await
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        let can_write = self.permission(repo, login).await?.is_some_and(|permission| permission.can_write());
        Ok(if can_write { Access::Write } else { Access::NoWrite })
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        let Some((org, name)) = team.org_and_name() else { return Ok(false) };
        let clients = self.clients(org);
        // An App has no token for an organization in which it is not installed.
        if let Err(Fault::Broken(_)) = clients.tokens.token().await {
            return Ok(false);
        }
        teams::is_member(&clients.rest, org, name, login).await
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        teams::teams_of(&self.clients(repo.owner()).graphql, repo.owner(), login).await
    }

    fn oauth_endpoints(&self) -> OAuthEndpoints {
        OAuthEndpoints {
            authorize_url: format!("{}/login/oauth/authorize", self.account.base_url()),
            token_url: format!("{}/login/oauth/access_token", self.account.base_url()),
            scopes: "",
        }
    }

    async fn token_owner(&self, token: &SecretString) -> Result<Login, Fault> {
        current_user(&Api::new(&self.client, &rest_url(&self.account.url), TokenSource::Fixed(token.clone()))).await
    }

    /// The bot asks with its own token, since a person's token that could see a private repository could also write to it.
    async fn can_read(&self, repo: &Repo, login: &Login, _token: &SecretString) -> Result<ReadAccess, Fault> {
        Ok(self.permission(repo, login).await?.is_some_and(|permission| permission.can_read()).into())
    }

    async fn bot_token(&self) -> Result<BotToken, Fault> {
        let owner = match &self.identity {
            Identity::User(clients) => current_user(&clients.rest).await?,
            Identity::App { api, .. } => app::login(api).await?,
        };
        Ok(BotToken { owner, expires_on: None })
    }

    async fn repositories(&self) -> Result<Vec<Repo>, Fault> {
        let mut repositories = Vec::new();
        match &self.identity {
            Identity::User(clients) => repositories = permissions::user_repositories(&clients.rest).await?,
            Identity::App { api, .. } => {
                for owner in permissions::installation_owners(api).await? {
                    repositories.extend(permissions::installation_repositories(&self.clients(&owner).rest).await?);
                }
            }
        }
        let names = repositories.into_iter().filter_map(|repository| repository.full_name);
        Ok(names.filter_map(|name| format!("{}/{name}", self.account.host()).parse().ok()).collect())
    }

    async fn missing_webhook_events(&self, repo: &Repo, url: &str) -> Result<Option<Vec<&'static str>>, Fault> {
        let found = if_visible(self.rest(repo).first_page(&format!("{}/hooks", repo_route(repo))).await)?;
        Ok(found.and_then(|page| hooks::missing_events(&page.items, url, &webhook::EVENTS)))
    }

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault> {
        match &self.identity {
            Identity::User(clients) => permissions::missing_for_token(&clients.rest, repo).await,
            Identity::App { api, .. } => permissions::missing_for_app(api, repo).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn each_kind_of_host_has_its_own_api_address() {
        for (url, expected) in [
            ("https://github.com", "https://api.github.com"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com"),
            ("https://git.example.test:8443", "https://git.example.test:8443/api/v3"),
        ] {
            assert_eq!(rest_url(&url.parse().unwrap()), expected);
        }
    }

    #[test]
    fn only_this_folder_uses_octocrab() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let files = walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
        let (inside, outside): (Vec<_>, Vec<_>) = files
            .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
            .filter(|path| std::fs::read_to_string(path).unwrap().contains("octocrab"))
            .partition(|path| path.starts_with(source.join("forge/github")));
        assert!(!inside.is_empty() && outside.is_empty(), "octocrab is named in {outside:?}");
    }
}
