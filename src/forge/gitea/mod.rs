//! Gitea.

mod access;
mod api;
mod reviews;
mod webhook;

use async_trait::async_trait;
use http::{HeaderMap, Method, StatusCode};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use self::api::Api;
use super::{
    BotToken, Forge, IssueText, MissingPermissions, OAuthEndpoints, PULL_PAGE_SIZE, PostedComment, PostedIssue,
    PullPage, ReadAccess, Rejection, StatusTarget, Webhook,
    shared::{self, Comment, Issue, Pull, User, comment_route, comments_route, hooks, listing, pull_route, repo_route},
};
use crate::{
    domain::{
        base::{CommentId, Login, Repo, SubjectId, Team},
        pull::{
            Access, Account, BranchAfterMerge, CommitStatus, DeployFreeze, ForgeKind, GitLogin, MergeMethod,
            MergeRefusal, Mergeability, Pipeline, PullRequest, Remote, RepoIdentity, Review, StatusState, Thread,
        },
    },
    fault::Fault,
};

const KIND: ForgeKind =
    ForgeKind { name: "Gitea", atlantis_host_type: 5, code_route: "src/commit", ..ForgeKind::UNKNOWN };

pub struct Settings {
    pub url: url::Url,
    pub user: Login,
    pub token: SecretString,
    pub webhook_secret: SecretString,
}

pub struct Gitea {
    account: Account,
    webhook_secret: SecretString,
    client: reqwest::Client,
    api: Api,
}

#[derive(Deserialize)]
struct MergeFlags {
    mergeable: bool,
    #[serde(default)]
    draft: bool,
}

impl Gitea {
    pub fn new(Settings { url, user, token, webhook_secret }: Settings, client: &reqwest::Client) -> Self {
        let account = Account { kind: KIND, url, user };
        Self { api: Api::new(client, &account, token), account, webhook_secret, client: client.clone() }
    }

    /// The API as the person who has signed in with `token`.
    fn api_as(&self, token: &SecretString) -> Api {
        Api::new(&self.client, &self.account, token.clone())
    }

    /// Gitea ignores the user name if the password is a token.
    fn git_login(&self) -> GitLogin {
        GitLogin { user: "x-access-token", token: self.api.token.clone() }
    }
}

#[async_trait]
impl Forge for Gitea {
    fn account(&self) -> &Account {
        &self.account
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        self.api.http.rate_limit_remaining()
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

    /// Gitea cannot narrow a token.
    async fn login_for_modules(&self, _repo: &Repo) -> Result<GitLogin, Fault> {
        Ok(self.git_login())
    }

    async fn repository(&self, repo: &Repo, id: Option<u64>) -> Result<Option<RepoIdentity>, Fault> {
        let response = self.api.get(&shared::repo_route_by_id(repo, id)).await?;
        if response.status == StatusCode::FORBIDDEN {
            return Ok(None);
        }
        response.json_if_found::<shared::Repository>()?.map(|found| found.identity(repo)).transpose()
    }

    /// Gitea's API has no conditional requests.
    async fn updated_pulls(&self, repo: &Repo, page: usize, _etag: Option<&str>) -> Result<Option<PullPage>, Fault> {
        let query = format!("state=all&sort=recentupdate&limit={PULL_PAGE_SIZE}&page={page}");
        listing::read_page(&self.api.get(&format!("{}/pulls?{query}", repo_route(repo))).await?, repo)
    }

    /// Gitea has no deploy freezes.
    async fn deploy_freezes(&self, _repo: &Repo) -> Result<Vec<DeployFreeze>, Fault> {
        Ok(Vec::new())
    }

    async fn canonical_state_addresses(&self, _addresses: &[String]) -> Result<Vec<(String, Option<String>)>, Fault> {
        Ok(Vec::new())
    }

    async fn pusher(&self, pull: &PullRequest) -> Result<Option<Login>, Fault> {
        let (repo, commit) = (&pull.id.repo, &pull.head);
        let route = format!("{}/git/commits/{commit}?stat=false&files=false&verification=false", repo_route(repo));
        Ok(self.api.get(&route).await?.json_if_found()?.and_then(shared::Commit::committer))
    }

    async fn pull(&self, id: &SubjectId) -> Result<PullRequest, Fault> {
        Ok(self.api.get(&pull_route(id)).await?.json::<Pull>()?.into_pull_request(id))
    }

    async fn reviews(&self, pull: &SubjectId) -> Result<Vec<Review>, Fault> {
        reviews::list(&self.api, pull).await
    }

    /// Gitea's `mergeable` is false for a draft, for a conflict, and while Gitea is still looking for a conflict.
    async fn mergeability(&self, pull: &PullRequest) -> Result<Mergeability, Fault> {
        Ok(match self.api.get(&pull_route(&pull.id)).await?.json()? {
            MergeFlags { draft: true, .. } => Mergeability::Blocked,
            MergeFlags { mergeable: true, .. } => Mergeability::Mergeable,
            MergeFlags { mergeable: false, .. } => Mergeability::Unknown,
        })
    }

    async fn merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
        branch: BranchAfterMerge,
    ) -> Result<Result<(), MergeRefusal>, Fault> {
        let mut body = json!({ "head_commit_id": pull.head, "Do": <&str>::from(method) });
        // Without this field, the repository's own setting decides.
        if branch == BranchAfterMerge::Delete {
            body["delete_branch_after_merge"] = true.into();
        }
        let response = self.api.send(Method::POST, &format!("{}/merge", pull_route(&pull.id)), body).await?;
        Ok(response.success().map_err(|error| shared::merge::refusal(&error)))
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
        let state = match status.state {
            StatusState::Pending => "pending",
            StatusState::Success => "success",
            StatusState::Failure => "failure",
            StatusState::Canceled => "error",
        };
        let description = shared::status_description(status);
        let body = json!({ "state": state, "context": status.context, "description": description, "target_url": link });
        let route = format!("{}/statuses/{}", repo_route(repo), status.commit);
        Ok(self.api.send(Method::POST, &route, body).await?.success()?)
    }

    async fn find_comment(&self, thread: &Thread, prefix: &str) -> Result<Option<PostedComment>, Fault> {
        Ok(shared::find_comment(self.api.list(&comments_route(thread)).await?, &self.account.user, prefix))
    }

    async fn comment(&self, thread: &Thread, id: CommentId) -> Result<Option<PostedComment>, Fault> {
        Ok(self.api.get(&comment_route(thread, id)).await?.json_if_found::<Comment>()?.map(Into::into))
    }

    async fn add_comment(&self, thread: &Thread, body: &str) -> Result<PostedComment, Fault> {
        let response = self.api.send(Method::POST, &comments_route(thread), json!({ "body": body })).await?;
        Ok(response.json::<Comment>()?.into())
    }

    async fn edit_comment(&self, thread: &Thread, id: CommentId, body: &str) -> Result<Option<PostedComment>, Fault> {
        let response = self.api.send(Method::PATCH, &comment_route(thread, id), json!({ "body": body })).await?;
        Ok(response.json_if_found::<Comment>()?.map(Into::into))
    }

    async fn find_issue(&self, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
        let issues = self.api.list(&format!("{}/issues", repo_route(repo))).await?;
        Ok(shared::find_issue(issues, &self.account.user, prefix))
    }

    async fn open_issue(&self, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
        let body = json!({ "title": text.title, "body": text.body });
        Ok(self.api.send(Method::POST, &format!("{}/issues", repo_route(repo)), body).await?.json::<Issue>()?.into())
    }

    async fn edit_issue(&self, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
        let state = if text.is_open { "open" } else { "closed" };
        let body = json!({ "title": text.title, "body": text.body, "state": state });
        let response = self.api.send(Method::PATCH, &format!("{}/issues/{number}", repo_route(repo)), body).await?;
        Ok(response.json_if_found::<Issue>()?.map(Into::into))
    }

    async fn access(&self, repo: &Repo, login: &Login) -> Result<Access, Fault> {
        access::level(&self.api, repo, login).await
    }

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, Fault> {
        access::is_member(&self.api, team, login).await
    }

    async fn teams_of(&self, repo: &Repo, login: &Login) -> Result<Vec<Team>, Fault> {
        access::teams_of(&self.api, repo, login).await
    }

    fn oauth_endpoints(&self) -> OAuthEndpoints {
        OAuthEndpoints {
            authorize_url: format!("{}/login/oauth/authorize", self.account.base_url()),
            token_url: format!("{}/login/oauth/access_token", self.account.base_url()),
            scopes: "read:user read:repository",
        }
    }

    async fn token_owner(&self, token: &SecretString) -> Result<Login, Fault> {
        Ok(self.api_as(token).get("/user").await?.json::<User>()?.login)
    }

    async fn can_read(&self, repo: &Repo, _login: &Login, token: &SecretString) -> Result<ReadAccess, Fault> {
        let Some(response) = self.api_as(token).http.get_unless_refused(&repo_route(repo), token).await? else {
            return Ok(ReadAccess::TokenRefused);
        };
        Ok((response.status.is_success() && response.json::<Value>()?["permissions"]["pull"] == true).into())
    }

    async fn bot_token(&self) -> Result<BotToken, Fault> {
        Ok(BotToken { owner: self.token_owner(&self.api.token).await?, expires_on: None })
    }

    async fn repositories(&self) -> Result<Vec<Repo>, Fault> {
        let repositories: Vec<Value> = self.api.get("/user/repos?limit=50").await?.json()?;
        let names = repositories.iter().filter_map(|repository| repository["full_name"].as_str());
        Ok(names.filter_map(|name| format!("{}/{name}", self.account.host()).parse().ok()).collect())
    }

    async fn missing_webhook_events(&self, repo: &Repo, url: &str) -> Result<Option<Vec<&'static str>>, Fault> {
        let found = self.api.list_if_visible(&format!("{}/hooks", repo_route(repo))).await?;
        let sends_approvals = hooks::missing_events(&found, url, &[webhook::APPROVAL_EVENT]) == Some(Vec::new());
        let wanted: Vec<_> =
            webhook::EVENTS.into_iter().filter(|event| !(sends_approvals && *event == webhook::REVIEW_EVENT)).collect();
        Ok(hooks::missing_events(&found, url, &wanted))
    }

    /// Gitea checks a token's scopes before it reads a request's body, so an empty body tests a scope and changes nothing.
    async fn missing_permissions(&self, repo: &Repo) -> Result<MissingPermissions, Fault> {
        let route = repo_route(repo);
        let repository = self.api.get(&route).await?;
        if repository.status != StatusCode::FORBIDDEN
            && repository.json_if_found::<Value>()?.is_none_or(|found| found["permissions"]["push"] != true)
        {
            return Ok(MissingPermissions::required("write access"));
        }
        let mut missing = MissingPermissions::default();
        for (resource, scope) in [("pulls", "write:repository"), ("issues", "write:issue")] {
            let response = self.api.send(Method::POST, &format!("{route}/{resource}"), json!({})).await?;
            if response.status == StatusCode::FORBIDDEN {
                missing.required.push(format!("the token's scope {scope}"));
            }
        }
        Ok(missing)
    }
}
