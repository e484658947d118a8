//! GitLab, on gitlab.com or self-managed. A merge request is plangate's pull request, and a note its comment.
//!
//! The crate `gitlab` is not used: it has no types for GitLab's answers, so it would only spell the routes.

mod api;
mod approvals;
mod members;
mod merge_requests;
mod merging;
mod notes;
mod permissions;
mod projects;
mod quick_actions;
mod statuses;
mod verdicts;
mod webhook;

use async_trait::async_trait;
use http::HeaderMap;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use self::{
    api::{Api, User, project_route},
    approvals::ApprovalNotes,
};
use super::{
    BotToken, Forge, IssueText, MissingPermissions, OAuthEndpoints, PostedComment, PostedIssue, PullPage, ReadAccess,
    Rejection, StatusTarget, Webhook,
};
use crate::{
    domain::{
        base::{CommentId, Login, Repo, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, CommitStatus, DeployFreeze, ForgeKind, ForgeTerms, GitLogin,
            MergeMethod, MergeRefusal, Mergeability, Pipeline, PullRequest, Remote, RepoIdentity, Review, StatusKind,
            TeamNames, Thread,
        },
    },
    fault::Fault,
};

const KIND: ForgeKind = ForgeKind {
    name: "GitLab",
    atlantis_host_type: 1,
    code_route: "-/blob",
    terms: ForgeTerms {
        pull_request: "merge request",
        pull_sigil: '!',
        reserved_commands: &["approve", "unlock"],
        how_to_approve_again: Some(
            "GitLab keeps an earlier approval, so to approve again, choose **Revoke approval** and then **Approve**.",
        ),
        how_to_dismiss: "They must approve, or someone other than the author must remove them from the reviewers.",
    },
    team_names: TeamNames::WholePath,
    statuses: StatusKind::PipelineJob,
    disables_failing_webhooks: true,
};

pub struct Settings {
    pub url: url::Url,
    pub user: Login,
    pub token: SecretString,
    pub webhook_secret: SecretString,
}

pub struct GitLab {
    account: Account,
    webhook_secret: SecretString,
    client: reqwest::Client,
    api: Api,
    bot: OnceCell<User>,
    approval_notes: ApprovalNotes,
}

impl GitLab {
    pub fn new(Settings { url, user, token, webhook_secret }: Settings, client: &reqwest::Client) -> Self {
        let account = Account { kind: KIND, url, user };
        Self {
            api: Api::new(client, &account, token),
            account,
            webhook_secret,
            client: client.clone(),
            bot: OnceCell::new(),
            approval_notes: ApprovalNotes::default(),
        }
    }

    /// The token's user. GitLab makes up the login of a project's or a group's token, so `--gitlab-user` is often wrong.
    async fn bot(&self) -> Result<&User, Fault> {
        self.bot.get_or_try_init(|| async { self.api.get("/user").await?.json() }).await
    }

    /// The API as the person who has signed in with `token`.
    fn api_as(&self, token: &SecretString) -> Api {
        Api::new(&self.client, &self.account, token.clone())
    }

    /// GitLab takes any user name with an access token, and this one with an OAuth token too.
    fn git_login(&self) -> GitLogin {
        GitLogin { user: "oauth2", token: self.api.token.clone() }
    }
}

#[async_trait]
impl Forge for GitLab {
    fn account(&self) -> &Account {
        &self.account
    }

    /// GitLab's limits are for a minute or so, so calls that are saved now cannot be used later.
    fn rate_limit_remaining(&self) -> Option<u64> {
        None
    }

    fn is_sender_of(&self, headers: &HeaderMap) -> bool {
        headers.contains_key(webhook::EVENT_HEADER)
    }

    fn parse_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
        webhook::parse(&self.account, &self.webhook_secret, headers, body)
    }

    async fn remote(&self, repo: &Repo) -> Result<Remote, Fault> {
        Ok(Remote { url: self.account.clone_url(repo), login: self.git_login() })
    }

    /// GitLab cannot narrow a token.
    async fn login_for_modules(&self, _repo: &Repo) -> Result<GitLogin, Fault> {
        Ok(self.git_login())
    }

    async fn repository(&self, repo: &Repo, id: Option<u64>) -> Result<Option<RepoIdentity>, Fault> {
        let id_or_path = id.map_or_else(|| repo.full_name().to_owned(), |id| id.to_string());
        projects::find(&self.api, &id_or_path).await?.map(|found| found.identity(repo.host())).transpose()
    }

    async fn updated_pulls(&self, repo: &Repo, page: usize, etag: Option<&str>) -> Result<Option<PullPage>, Fault> {
        merge_requests::updated(&self.api, repo, page, etag).await
    }

    async fn deploy_freezes(&self, repo: &Repo) -> Result<Vec<DeployFreeze>, Fault> {
        projects::deploy_freezes(&self.api, repo).await
    }

    async fn canonical_state_addresses(&self, addresses: &[String]) -> Result<Vec<(String, Option<String>)>, Fault> {
        projects::canonical_state_addresses(&self.api, &self.account, addresses).await
    }

    async fn pull(&self, id: &SubjectId) -> Result<PullRequest, Fault> {
        merge_requests::get(&self.api, id).await
    }

    async fn pusher(&self, pull: &PullRequest) -> Result<Option<Login>, Fault> {
        notes::pusher(&self.api, pull).await
    }

    async fn reviews(&self, id: &SubjectId) -> Result<Vec<Review>, Fault> {
        self.approval_notes.reviews(&self.api, self.bot().await?, id).await
    }

    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        merging::mergeability(&self.api, pull).await
    }

    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault> {
        merging::merge(&self.api, pull, method, branch).await
    }

    async fn pipeline(&self, pull: &PullRequest) -> Result<Option<Pipeline>, Fault> {
        statuses::pipeline(&self.api, pull).await
    }

    async fn set_status(&self, target: &StatusTarget<'_>, status: &CommitStatus) -> Result<(), Fault> {
        statuses::set(&self.api, target, status).await
    }

    async fn cancel_stranded_statuses(
        &self,
        pull: &PullRequest,
        current: Option<&Pipeline>,
        prefix: &str,
    ) -> Result<(), Fault> {
        statuses::cancel_stranded(&self.api, self.bot().await?, pull, current, prefix).await
    }

    async fn find_comment(&self, thread: &Thread, prefix: &str) -> Result<Option<PostedComment>, Fault> {
        notes::find(&self.api, self.bot().await?, thread, prefix).await
    }

    async fn comment(&self, thread: &Thread, id: CommentId) -> Result<Option<PostedComment>, Fault> {
        notes::get(&self.api, thread, id).await
    }

    async fn add_comment(&self, thread: &Thread, body: &str) -> Result<PostedComment, Fault> {
        self.approval_notes.await_all(&self.api, thread).await?;
        notes::add(&self.api, thread, body).await
    }

    async fn edit_comment(&self, thread: &Thread, id: CommentId, body: &str) -> Result<Option<PostedComment>, Fault> {
        self.approval_notes.await_all(&self.api, thread).await?;
        notes::edit(&self.api, thread, id, body).await
    }

    async fn find_issue(&self, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
        notes::find_issue(&self.api, self.bot().await?, repo, prefix).await
    }

    async fn open_issue(&self, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
        notes::open_issue(&self.api, repo, text).await
    }

    async fn edit_issue(&self, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
        notes::edit_issue(&self.api, repo, number, text).await
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        members::access(&self.api, repo, login).await
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        members::is_member(&self.api, team, login).await
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        members::groups_of(&self.api, repo, login).await
    }

    fn oauth_endpoints(&self) -> OAuthEndpoints {
        OAuthEndpoints {
            authorize_url: format!("{}/oauth/authorize", self.account.base_url()),
            token_url: format!("{}/oauth/token", self.account.base_url()),
            scopes: "read_api",
        }
    }

    async fn token_owner(&self, token: &SecretString) -> Result<Login, Fault> {
        Ok(self.api_as(token).get("/user").await?.json::<User>()?.username)
    }

    /// A Guest can see a private project and not its code, so this asks for something that only the code has.
    async fn can_read(&self, repo: &Repo, _login: &Login, token: &SecretString) -> Result<ReadAccess, Fault> {
        let route = format!("{}/repository/branches?per_page=1", project_route(repo));
        let Some(response) = self.api_as(token).http.get_unless_refused(&route, token).await? else {
            return Ok(ReadAccess::TokenRefused);
        };
        Ok(response.status.is_success().into())
    }

    async fn bot_token(&self) -> Result<BotToken, Fault> {
        let expires_on = permissions::token(&self.api).await?.and_then(|token| token.expires_at);
        Ok(BotToken { owner: self.bot().await?.username.clone(), expires_on })
    }

    async fn repositories(&self) -> Result<Vec<Repo>, Fault> {
        permissions::repositories(&self.api, self.account.host()).await
    }

    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault> {
        permissions::missing(&self.api, self.bot().await?, repo).await
    }

    async fn missing_webhook_events(&self, repo: &Repo, url: &str) -> Result<Option<Vec<&'static str>>, Fault> {
        permissions::missing_webhook_events(&self.api, repo, url).await
    }
}
