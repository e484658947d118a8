//! Forges, behind one trait. Their own types end here.

mod api;
mod common;
mod gitea;
mod github;
mod issues;
mod merge;
mod webhook;

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::SecretString;

use self::{api::Api, gitea::Gitea, github::GitHub};
use crate::{
    domain::{
        base::{CommentId, Digest, Login, Repo, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, CommitStatus, ForgeKind, MergeMethod, MergeRefusal, Mergeability,
            PullRequest, Remote, Review,
        },
        records::Event,
    },
    fault::Fault,
};

pub use self::issues::{IssueText, PostedIssue};

#[derive(Debug, PartialEq)]
pub struct Webhook {
    /// Equal for two deliveries of one event.
    pub key: String,
    /// The digest of what the signature covers. Whoever replays a webhook can change anything else.
    pub signed: Digest,
    pub thread: Thread,
    pub event: Event,
}

#[derive(Debug, PartialEq)]
pub enum Thread {
    Pull(SubjectId),
    /// Issues and pull requests share their numbers.
    Issue(SubjectId),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the signature is wrong: give the webhook and the server the same secret")]
    Signature,
    #[error("the webhook is malformed: {0}")]
    Malformed(String),
}

#[derive(Clone, Debug)]
pub struct PostedComment {
    pub id: CommentId,
    pub body: String,
    /// By the forge's clock.
    pub updated_at: Timestamp,
}

/// What the bot may not do in a repository, in the words of the forge's settings.
#[derive(Default)]
pub struct MissingPermissions {
    /// The bot cannot work without these.
    pub required: Vec<String>,
    /// Each is a sentence that names a feature which will not work, and what to give the bot for it.
    pub optional: Vec<&'static str>,
}

impl MissingPermissions {
    fn required(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { required: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// No method sends anything twice: a write that timed out may have landed, and only the caller can find out.
/// Those with a body use the routes that the forges have in common.
#[async_trait]
pub trait Forge: Send + Sync {
    fn account(&self) -> &Account;

    /// Whether a webhook with these headers comes from this kind of forge.
    fn recognizes(&self, headers: &HeaderMap) -> bool;

    /// `None` for an event that plangate has no use for.
    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection>;

    /// Signed in for this owner's repositories.
    fn api(&self, owner: &str) -> Result<Arc<Api>, Fault>;

    /// What is left of its tightest rate limit, if it has one.
    fn calls_left(&self) -> Option<u64>;

    /// Whom the forge takes the bot for.
    async fn whoami(&self) -> Result<Login, Fault>;

    /// One that can only read code, where the forge gives such.
    async fn token_for_modules(&self, repo: &Repo) -> Result<SecretString, Fault>;

    async fn remote(&self, repo: &Repo) -> Result<Remote, Fault> {
        Ok(Remote { url: self.account().clone_url(repo), token: self.api(repo.owner())?.token().await? })
    }

    async fn pull(&self, pull: &SubjectId) -> Result<PullRequest, Fault> {
        common::pull(&*self.api(pull.repo.owner())?, pull).await
    }

    /// Oldest first.
    async fn reviews(&self, pull: &SubjectId) -> Result<Vec<Review>, Fault>;

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault>;

    /// `false` also for a team that the bot cannot see.
    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault>;

    /// Among those of the repository's owner.
    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault>;

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault>;

    /// Merges it only if its head is still `pull.head`.
    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault>;

    /// The bot's own comment that starts with `prefix`.
    async fn find_comment(&self, pull: &SubjectId, prefix: &str) -> Result<Option<PostedComment>, Fault> {
        common::find_comment(&*self.api(pull.repo.owner())?, pull, &self.account().user, prefix).await
    }

    /// `None` if it has been deleted.
    async fn comment(&self, repo: &Repo, id: CommentId) -> Result<Option<PostedComment>, Fault> {
        common::comment(&*self.api(repo.owner())?, repo, id).await
    }

    /// Replaces the comment `over`, or adds one if there is none or it has been deleted.
    async fn write_comment(
        &self,
        pull: &SubjectId,
        over: Option<CommentId>,
        body: &str,
    ) -> Result<PostedComment, Fault> {
        common::write_comment(&*self.api(pull.repo.owner())?, pull, over, body).await
    }

    async fn set_status(&self, repo: &Repo, status: &CommitStatus, link: Option<&str>) -> Result<(), Fault> {
        common::set_status(&*self.api(repo.owner())?, repo, status, link).await
    }

    /// The bot's own open issue that starts with `prefix`.
    async fn find_issue(&self, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
        issues::find(&*self.api(repo.owner())?, repo, &self.account().user, prefix).await
    }

    async fn open_issue(&self, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
        issues::open(&*self.api(repo.owner())?, repo, text).await
    }

    /// `None` if it has been deleted.
    async fn edit_issue(&self, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
        issues::edit(&*self.api(repo.owner())?, repo, number, text).await
    }

    /// What a person's token must allow for `owner_of` and `can_read`.
    fn scopes_to_sign_in(&self) -> &'static str;

    async fn owner_of(&self, token: &SecretString) -> Result<Login, Fault>;

    /// Whether the person can read its code. `token` is their own.
    async fn can_read(&self, repo: &Repo, login: &Login, token: &SecretString) -> Result<bool, Fault>;

    /// Some of the repositories that the bot has been given.
    async fn repositories(&self) -> Result<Vec<Repo>, Fault>;

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault>;
}

/// The forges that this server is configured for.
pub struct Forges(Vec<Arc<dyn Forge>>);

impl Forges {
    pub async fn connect(accounts: Vec<Account<Option<Login>>>, client: &reqwest::Client) -> anyhow::Result<Self> {
        let mut forges: Vec<Arc<dyn Forge>> = Vec::new();
        for account in accounts {
            let user = match account.user.clone() {
                Some(user) => user,
                None => GitHub::login_of_app(&account, client).await.context(
                    "cannot ask GitHub for the App's name: check --gh-app-id and the key, or give --gh-app-slug",
                )?,
            };
            let Account { kind, url, credential, webhook_secret, .. } = account;
            let account = Account { kind, url, user, credential, webhook_secret };
            forges.push(match kind {
                ForgeKind::GitHub => Arc::new(GitHub::new(account, client)?),
                ForgeKind::Gitea => Arc::new(Gitea::new(account, client)?),
            });
        }
        Ok(Self(forges))
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Forge> {
        self.0.iter().map(Arc::as_ref)
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.all().map(|forge| forge.account().clone()).collect()
    }

    pub fn account(&self, kind: ForgeKind) -> Option<&Account> {
        self.0.iter().map(|forge| forge.account()).find(|account| account.kind == kind)
    }

    pub fn sender_of(&self, headers: &HeaderMap) -> Option<&dyn Forge> {
        self.all().find(|forge| forge.recognizes(headers))
    }

    pub fn of(&self, repo: &Repo) -> Result<&dyn Forge, Fault> {
        let forge = self.all().find(|forge| forge.account().host() == repo.host());
        forge.ok_or_else(|| Fault::Broken(format!("this server has no account on {}", repo.host())))
    }
}
