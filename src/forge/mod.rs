//! The forges that host the pull requests, behind the [`Forge`] trait. No forge's own types leave this module.
//!
//! A new forge takes three things in `src/`, and `docs/architecture.md` lists what it must provide:
//!
//! 1. A folder here that implements [`Forge`], as `gitea/` does: its API calls, webhooks, OAuth routes and links.
//! 2. A file of flags in `config/flags/forges/`.
//! 3. An entry in `ForgeFlags`, in that folder's `mod.rs`, where the forges are connected.
//!
//! Every adapter sends its requests through `client.rs`, which has the rules on deadlines, retries and rate limits.
//! `shared/` has the formats that Gitea has copied from GitHub, and another forge is free to ignore that folder.

mod client;
mod current_names;
pub mod gitea;
pub mod github;
pub mod gitlab;
mod shared;

use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use http::HeaderMap;
use jiff::{Timestamp, civil::Date};
use secrecy::SecretString;

use self::current_names::ByCurrentName;
use crate::{
    domain::{
        base::{CommentId, Digest, Login, Repo, Sha, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, CommitStatus, DeployFreeze, GitLogin, ListedPull, MergeMethod,
            MergeRefusal, Mergeability, Pipeline, PullRequest, Remote, RepoIdentity, RepoNames, Review, Thread,
        },
        records::{BranchPush, Event, Push},
        terraform::StateAliases,
    },
    fault::Fault,
};

/// A page of [`Forge::updated_pulls`] is small, because most polls need only its first few pull requests.
const PULL_PAGE_SIZE: usize = 30;

/// No method sends a request twice: a write that timed out may have landed, and only the caller can find out.
#[async_trait]
pub trait Forge: Send + Sync {
    fn account(&self) -> &Account;

    /// How many calls are left under the tightest rate limit, if the forge has reported one.
    fn rate_limit_remaining(&self) -> Option<u64>;

    // Webhooks

    /// Whether a webhook with these headers comes from this kind of forge.
    fn is_sender_of(&self, headers: &HeaderMap) -> bool;

    /// Checks the signature and reads the event. Returns `None` for an event that plangate has no use for.
    fn parse_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection>;

    // Git

    async fn remote(&self, repo: &Repo) -> Result<Remote, Fault>;

    /// The login with which the engine fetches modules. It can only read code, if the forge can narrow a token.
    async fn login_for_modules(&self, repo: &Repo) -> Result<GitLogin, Fault>;

    // Repositories

    /// Looks the repository up by `id` if that is given, and else by its name. `None` if the bot cannot see it.
    async fn repository(&self, repo: &Repo, id: Option<u64>) -> Result<Option<RepoIdentity>, Fault>;

    /// One page of all pull requests, the last updated first. `None` if the page is the same as when it had `etag`.
    async fn updated_pulls(&self, repo: &Repo, page: usize, etag: Option<&str>) -> Result<Option<PullPage>, Fault>;

    async fn deploy_freezes(&self, repo: &Repo) -> Result<Vec<DeployFreeze>, Fault>;

    /// Picks out those of the `http` backends' addresses at which this forge stores a state, and gives each the one
    /// address that stands for that state. That is `None` if the bot cannot see where the state is kept.
    async fn canonical_state_addresses(&self, addresses: &[String]) -> Result<Vec<(String, Option<String>)>, Fault>;

    // Pull requests

    async fn pull(&self, pull: &SubjectId) -> Result<PullRequest, Fault>;

    /// Who has pushed the head or, where the forge does not tell that, who has committed it.
    async fn pusher(&self, pull: &PullRequest) -> Result<Option<Login>, Fault>;

    /// The pull request's reviews, oldest first.
    async fn reviews(&self, pull: &SubjectId) -> Result<Vec<Review>, Fault>;

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault>;

    /// Merges the pull request only if its head is still `pull.head`.
    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault>;

    // Statuses

    /// The pipeline that the head's statuses must join. `None` if there is none, or statuses are not jobs here.
    async fn pipeline(&self, pull: &PullRequest) -> Result<Option<Pipeline>, Fault>;

    async fn set_status(&self, target: &StatusTarget<'_>, status: &CommitStatus) -> Result<(), Fault>;

    /// Ends the bot's pending statuses whose names start with `prefix`, in the pipelines of earlier heads and in those
    /// that `current` has replaced.
    async fn cancel_stranded_statuses(
        &self,
        pull: &PullRequest,
        current: Option<&Pipeline>,
        prefix: &str,
    ) -> Result<(), Fault>;

    // Comments

    /// The bot's own comment that starts with `prefix`.
    async fn find_comment(&self, thread: &Thread, prefix: &str) -> Result<Option<PostedComment>, Fault>;

    /// Returns `None` if the comment has been deleted.
    async fn comment(&self, thread: &Thread, id: CommentId) -> Result<Option<PostedComment>, Fault>;

    async fn add_comment(&self, thread: &Thread, body: &str) -> Result<PostedComment, Fault>;

    /// Returns `None` if the comment has been deleted.
    async fn edit_comment(&self, thread: &Thread, id: CommentId, body: &str) -> Result<Option<PostedComment>, Fault>;

    // Issues

    /// The bot's own open issue whose body starts with `prefix`.
    async fn find_issue(&self, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault>;

    async fn open_issue(&self, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault>;

    /// Returns `None` if the issue has been deleted.
    async fn edit_issue(&self, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault>;

    // People and teams

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault>;

    /// Nobody is a member of a team that the bot cannot see.
    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault>;

    /// The person's teams in the organization that owns the repository, for the `team_authz` script.
    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault>;

    // Signing in to the web pages

    fn oauth_endpoints(&self) -> OAuthEndpoints;

    /// The person to whom an OAuth token belongs.
    async fn token_owner(&self, token: &SecretString) -> Result<Login, Fault>;

    /// Whether the person can read the repository's code. `token` is that person's own.
    async fn can_read(&self, repo: &Repo, login: &Login, token: &SecretString) -> Result<ReadAccess, Fault>;

    // `plangate doctor`

    async fn bot_token(&self) -> Result<BotToken, Fault>;

    /// Some of the repositories that the bot has access to.
    async fn repositories(&self) -> Result<Vec<Repo>, Fault>;

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault>;

    /// The events that the repository's webhooks to `url` leave out. `None` if the bot may see no such webhook.
    async fn missing_webhook_events(&self, repo: &Repo, url: &str) -> Result<Option<Vec<&'static str>>, Fault>;
}

/// Where a pull request's statuses go, and where they lead.
pub struct StatusTarget<'a> {
    pub pull: &'a PullRequest,
    pub pipeline: Option<Pipeline>,
    pub link: Option<String>,
}

/// What the forge says about the bot's credentials.
pub struct BotToken {
    pub owner: Login,
    /// The first day on which the token no longer works, if it has one and the forge tells.
    pub expires_on: Option<Date>,
}

/// What the forges know about some addresses of `http` backends.
#[derive(Default)]
pub struct StateAddresses {
    pub aliases: StateAliases,
    /// The addresses of states that a forge stores in a place that the bot cannot see.
    pub hidden: Vec<String>,
}

pub struct PullPage {
    pub pulls: Vec<ListedPull>,
    /// The repository that has answered, if the page has a pull request to tell it by.
    pub repository: Option<RepoIdentity>,
    pub etag: Option<String>,
    pub has_next: bool,
}

/// What a webhook says. Its `content` names the repository as the forge does.
#[derive(Debug, PartialEq)]
pub struct Webhook {
    pub repository: RepoIdentity,
    pub content: WebhookContent,
}

#[derive(Debug, PartialEq)]
pub enum WebhookContent {
    Thread(ThreadWebhook),
    /// A branch has new commits. Two deliveries of one push have the same `key`.
    Push {
        key: String,
        push: BranchPush,
        /// The new tip and who has pushed it, if the webhook tells.
        pusher: Option<Push>,
    },
    /// A pipeline runs on this commit, so the statuses of the pull requests with that head may have to join it.
    Pipeline(Sha),
}

/// A webhook about a pull request or an issue.
#[derive(Debug, PartialEq)]
pub struct ThreadWebhook {
    /// Two deliveries of one event have the same key.
    pub key: String,
    /// The digest of what the signature covers. Whoever replays a webhook can change anything else.
    pub signed: Digest,
    pub thread: Thread,
    pub event: Event,
}

/// Why a webhook is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the signature or the secret token is wrong: give the webhook and the server the same secret")]
    Signature,
    #[error("the webhook is malformed: {0}")]
    Malformed(String),
}

fn malformed(error: impl ToString) -> Rejection {
    Rejection::Malformed(error.to_string())
}

#[derive(Clone, Debug)]
pub struct PostedComment {
    pub id: CommentId,
    pub body: String,
    /// The time of the latest edit, by the forge's clock.
    pub updated_at: Timestamp,
}

pub struct IssueText {
    pub title: String,
    pub body: String,
    pub is_open: bool,
}

pub struct PostedIssue {
    pub number: u64,
    pub url: String,
}

/// What the forge answers when a person's own token asks for a repository.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadAccess {
    Granted,
    Denied,
    /// The token has expired, or the person has revoked the application.
    TokenRefused,
}

impl From<bool> for ReadAccess {
    fn from(can_read: bool) -> Self {
        if can_read { Self::Granted } else { Self::Denied }
    }
}

pub struct OAuthEndpoints {
    pub authorize_url: String,
    pub token_url: String,
    /// The scopes that a person's token needs for [`Forge::token_owner`] and [`Forge::can_read`].
    pub scopes: &'static str,
}

/// What the bot may not do in a repository, in the words of the forge's settings.
#[derive(Default)]
pub struct MissingPermissions {
    /// The permissions without which the bot cannot work.
    pub required: Vec<String>,
    /// Each entry is a sentence that names a feature which will not work, and what to give the bot for it.
    pub optional: Vec<&'static str>,
}

impl MissingPermissions {
    fn required(name: &str) -> Self {
        Self { required: vec![name.to_owned()], ..Self::default() }
    }
}

/// The forges that this server is configured for. They take each repository by its stored name.
pub struct Forges {
    all: Vec<ByCurrentName>,
    pub repo_names: Arc<RepoNames>,
}

impl Forges {
    /// A repository's host decides which forge it is on, so no two forges may have the same host.
    pub fn new(forges: Vec<Box<dyn Forge>>) -> anyhow::Result<Self> {
        let accounts: Vec<_> = forges.iter().map(|forge| forge.account()).collect();
        for (index, account) in accounts.iter().enumerate() {
            if let Some(earlier) = accounts[..index].iter().find(|earlier| earlier.host() == account.host()) {
                bail!("{} and {} need different hosts", earlier.kind.name, account.kind.name);
            }
        }
        let repo_names = Arc::<RepoNames>::default();
        Ok(Self {
            all: forges.into_iter().map(|forge| ByCurrentName { forge, names: repo_names.clone() }).collect(),
            repo_names,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Forge> {
        self.all.iter().map(|forge| forge as &dyn Forge)
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.all().map(|forge| forge.account().clone()).collect()
    }

    pub fn sender_of(&self, headers: &HeaderMap) -> Option<&dyn Forge> {
        self.all().find(|forge| forge.is_sender_of(headers))
    }

    pub async fn state_aliases(&self, addresses: impl IntoIterator<Item = String>) -> Result<StateAddresses, Fault> {
        let addresses = Vec::from_iter(addresses);
        let mut found = StateAddresses::default();
        for forge in &self.all {
            for (address, canonical) in forge.canonical_state_addresses(&addresses).await? {
                match canonical {
                    Some(canonical) => found.aliases.insert(&address, &canonical),
                    None => found.hidden.push(address),
                }
            }
        }
        Ok(found)
    }

    /// The forge that hosts `repo`.
    pub fn of(&self, repo: &Repo) -> Result<&dyn Forge, Fault> {
        let forge = self.all().find(|forge| forge.account().host() == repo.host());
        forge.ok_or_else(|| Fault::Broken(format!("this server has no account on {}", repo.host())))
    }
}
