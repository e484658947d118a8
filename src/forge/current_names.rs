//! Calls a forge with each repository's current name in place of its stored name, so that no adapter knows of renames.

use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderMap;
use secrecy::SecretString;

use super::{
    BotToken, Forge, IssueText, MissingPermissions, OAuthEndpoints, PostedComment, PostedIssue, PullPage, ReadAccess,
    Rejection, StatusTarget, Webhook,
};
use crate::{
    domain::{
        base::{CommentId, Login, Repo, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, CommitStatus, DeployFreeze, GitLogin, MergeMethod, MergeRefusal,
            Mergeability, Pipeline, PullRequest, Remote, RepoIdentity, RepoNames, Review, Thread,
        },
    },
    fault::Fault,
};

pub(super) struct ByCurrentName {
    pub forge: Box<dyn Forge>,
    pub names: Arc<RepoNames>,
}

impl ByCurrentName {
    fn current_repo(&self, stored: &Repo) -> Result<Repo, Fault> {
        let taken =
            || Fault::Broken(format!("another repository now has the name of {stored}, which is gone or renamed"));
        self.names.on_forge(stored).ok_or_else(taken)
    }

    fn current_id(&self, id: &SubjectId) -> Result<SubjectId, Fault> {
        Ok(SubjectId { repo: self.current_repo(&id.repo)?, number: id.number })
    }

    fn current_pull(&self, pull: &PullRequest) -> Result<PullRequest, Fault> {
        Ok(PullRequest { id: self.current_id(&pull.id)?, ..pull.clone() })
    }

    fn current_thread(&self, thread: &Thread) -> Result<Thread, Fault> {
        Ok(Thread { repo: self.current_repo(&thread.repo)?, ..thread.clone() })
    }
}

#[async_trait]
impl Forge for ByCurrentName {
    async fn repository(&self, repo: &Repo, id: Option<u64>) -> Result<Option<RepoIdentity>, Fault> {
        match (self.names.on_forge(repo), id) {
            (None, None) => Ok(None),
            (current, _) => self.forge.repository(current.as_ref().unwrap_or(repo), id).await,
        }
    }

    async fn updated_pulls(&self, repo: &Repo, page: usize, etag: Option<&str>) -> Result<Option<PullPage>, Fault> {
        let mut page = self.forge.updated_pulls(&self.current_repo(repo)?, page, etag).await?;
        page.iter_mut().flat_map(|page| &mut page.pulls).for_each(|listed| listed.pull.id.repo = repo.clone());
        Ok(page)
    }

    async fn pull(&self, id: &SubjectId) -> Result<PullRequest, Fault> {
        Ok(PullRequest { id: id.clone(), ..self.forge.pull(&self.current_id(id)?).await? })
    }

    async fn remote(&self, repo: &Repo) -> Result<Remote, Fault> {
        self.forge.remote(&self.current_repo(repo)?).await
    }

    async fn login_for_modules(&self, repo: &Repo) -> Result<GitLogin, Fault> {
        self.forge.login_for_modules(&self.current_repo(repo)?).await
    }

    async fn pusher(&self, pull: &PullRequest) -> Result<Option<Login>, Fault> {
        self.forge.pusher(&self.current_pull(pull)?).await
    }

    async fn deploy_freezes(&self, repo: &Repo) -> Result<Vec<DeployFreeze>, Fault> {
        self.forge.deploy_freezes(&self.current_repo(repo)?).await
    }

    async fn canonical_state_addresses(&self, addresses: &[String]) -> Result<Vec<(String, Option<String>)>, Fault> {
        self.forge.canonical_state_addresses(addresses).await
    }

    async fn reviews(&self, id: &SubjectId) -> Result<Vec<Review>, Fault> {
        self.forge.reviews(&self.current_id(id)?).await
    }

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        self.forge.mergeability(&self.current_pull(pull)?).await
    }

    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault> {
        self.forge.merge(&self.current_pull(pull)?, method, branch).await
    }

    async fn pipeline(&self, pull: &PullRequest) -> Result<Option<Pipeline>, Fault> {
        self.forge.pipeline(&self.current_pull(pull)?).await
    }

    async fn set_status(&self, target: &StatusTarget<'_>, status: &CommitStatus) -> Result<(), Fault> {
        let pull = &self.current_pull(target.pull)?;
        let target = StatusTarget { pull, pipeline: target.pipeline.clone(), link: target.link.clone() };
        self.forge.set_status(&target, status).await
    }

    async fn cancel_stranded_statuses(
        &self,
        pull: &PullRequest,
        current: Option<&Pipeline>,
        prefix: &str,
    ) -> Result<(), Fault> {
        self.forge.cancel_stranded_statuses(&self.current_pull(pull)?, current, prefix).await
    }

    async fn find_comment(&self, thread: &Thread, prefix: &str) -> Result<Option<PostedComment>, Fault> {
        self.forge.find_comment(&self.current_thread(thread)?, prefix).await
    }

    async fn comment(&self, thread: &Thread, comment: CommentId) -> Result<Option<PostedComment>, Fault> {
        self.forge.comment(&self.current_thread(thread)?, comment).await
    }

    async fn add_comment(&self, thread: &Thread, body: &str) -> Result<PostedComment, Fault> {
        self.forge.add_comment(&self.current_thread(thread)?, body).await
    }

    async fn edit_comment(
        &self,
        thread: &Thread,
        comment: CommentId,
        body: &str,
    ) -> Result<Option<PostedComment>, Fault> {
        self.forge.edit_comment(&self.current_thread(thread)?, comment, body).await
    }

    async fn find_issue(&self, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
        self.forge.find_issue(&self.current_repo(repo)?, prefix).await
    }

    async fn open_issue(&self, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
        self.forge.open_issue(&self.current_repo(repo)?, text).await
    }

    async fn edit_issue(&self, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
        self.forge.edit_issue(&self.current_repo(repo)?, number, text).await
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        self.forge.access(&self.current_repo(repo)?, login).await
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        self.forge.is_member(team, login).await
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        self.forge.teams_of(&self.current_repo(repo)?, login).await
    }

    async fn token_owner(&self, token: &SecretString) -> Result<Login, Fault> {
        self.forge.token_owner(token).await
    }

    async fn can_read(&self, repo: &Repo, login: &Login, token: &SecretString) -> Result<ReadAccess, Fault> {
        self.forge.can_read(&self.current_repo(repo)?, login, token).await
    }

    async fn bot_token(&self) -> Result<BotToken, Fault> {
        self.forge.bot_token().await
    }

    async fn repositories(&self) -> Result<Vec<Repo>, Fault> {
        self.forge.repositories().await
    }

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault> {
        self.forge.missing_permissions(&self.current_repo(repo)?).await
    }

    async fn missing_webhook_events(&self, repo: &Repo, url: &str) -> Result<Option<Vec<&'static str>>, Fault> {
        self.forge.missing_webhook_events(&self.current_repo(repo)?, url).await
    }

    fn account(&self) -> &Account {
        self.forge.account()
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        self.forge.rate_limit_remaining()
    }

    fn is_sender_of(&self, headers: &HeaderMap) -> bool {
        self.forge.is_sender_of(headers)
    }

    fn parse_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
        self.forge.parse_webhook(headers, body)
    }

    fn oauth_endpoints(&self) -> OAuthEndpoints {
        self.forge.oauth_endpoints()
    }
}
