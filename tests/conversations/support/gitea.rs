//! One test's own organization and repository, on the real Gitea that all tests share.

use std::sync::Once;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Request;
use serde_json::{Value, json};

use super::{
    Answer, Forge, bot, eventually,
    forge::{Comment, Status, Verdict, WRITERS},
    http::{send, text},
    machine::{required_env, unique_name},
    wait::next_second,
};

const OTHERS: [&str; 5] = [bot::LOGIN, "reader", "coder", "triager", "stranger"];
const BOT_SCOPES: [&str; 4] = ["write:repository", "write:issue", "read:user", "read:organization"];

pub struct Gitea {
    url: String,
    org: String,
}

impl Gitea {
    pub fn new_repository() -> Self {
        Self::new_repository_in(&unique_name())
    }

    /// The organization `org` must not exist yet.
    pub fn new_repository_in(org: &str) -> Self {
        static PEOPLE: Once = Once::new();
        let gitea = Self { url: required_env("PLANGATE_TEST_GITEA_URL"), org: org.to_owned() };
        PEOPLE.call_once(|| WRITERS.iter().chain(&OTHERS).for_each(|login| gitea.add_user(login)));
        gitea.admin("POST", "/orgs", json!({ "username": gitea.org })).json();
        gitea.admin("POST", &format!("/orgs/{}/repos", gitea.org), json!({ "name": "infra" })).json();
        for login in WRITERS.iter().chain(&[bot::LOGIN]) {
            gitea.add_collaborator(login, "write");
        }
        gitea.add_collaborator("reader", "read");
        gitea
    }

    /// Everyone has this password. The demo sets a random one, because its Gitea stays up.
    pub fn password() -> String {
        std::env::var("PLANGATE_TEST_GITEA_PASSWORD").unwrap_or_else(|_| "a-password-for-tests".to_owned())
    }

    /// The address of the repository's web page.
    pub fn repository_url(&self) -> String {
        format!("{}/{}/infra", self.url, self.org)
    }

    pub fn organization(&self) -> &str {
        &self.org
    }

    /// Creates another repository in the organization, which the bot may read. Returns the URL to push to.
    pub fn add_private_repository(&self, name: &str) -> String {
        self.admin("POST", &format!("/orgs/{}/repos", self.org), json!({ "name": name, "private": true })).json();
        for (login, permission) in [("maintainer", "write"), (bot::LOGIN, "read")] {
            let route = format!("/repos/{}/{name}/collaborators/{login}", self.org);
            self.admin("PUT", &route, json!({ "permission": permission })).json();
        }
        self.remote("maintainer").replace("/infra.git", &format!("/{name}.git"))
    }

    pub fn add_collaborator(&self, login: &str, permission: &str) {
        self.admin("PUT", &self.repo(&format!("/collaborators/{login}")), json!({ "permission": permission })).json();
    }

    /// Gitea tells only a repository's admins what access other people have.
    pub fn make_the_bot_an_admin(&self) {
        self.add_collaborator(bot::LOGIN, "admin");
    }

    /// `units` maps parts of the repository, such as `repo.code`, to `read` or `write`.
    pub fn add_team(&self, name: &str, units: Value, members: &[&str]) {
        let team = json!({ "name": name, "units_map": units, "includes_all_repositories": true });
        let team = self.admin("POST", &format!("/orgs/{}/teams", self.org), team).json();
        for login in members {
            self.admin("PUT", &format!("/teams/{}/members/{login}", team["id"]), Value::Null).json();
        }
    }

    /// Gitea processes the first push a moment after it, and refuses pull requests until then.
    pub fn wait_for_the_first_push(&self) {
        eventually("Gitea has seen the first push", || self.read("")["empty"] == false);
    }

    pub fn make_private(&self) {
        self.admin("PATCH", &self.repo(""), json!({ "private": true })).json();
    }

    /// Registers an OAuth2 application, and returns its client id and secret.
    pub fn add_application(&self, callback: &str) -> [String; 2] {
        let application = json!({ "name": self.org, "confidential_client": true, "redirect_uris": [callback] });
        let application = self.admin("POST", "/user/applications/oauth2", application).json();
        ["client_id", "client_secret"].map(|key| text(&application[key]))
    }

    pub fn forbid_merge_commits(&self) {
        self.admin("PATCH", &self.repo(""), json!({ "has_pull_requests": true, "allow_merge_commits": false })).json();
    }

    pub fn allow_fast_forwards(&self) {
        self.admin(
            "PATCH",
            &self.repo(""),
            json!({ "has_pull_requests": true, "allow_fast_forward_only_merge": true }),
        )
        .json();
    }

    pub fn head_of(&self, pull: u64) -> String {
        text(&self.read(&format!("/pulls/{pull}"))["head"]["sha"])
    }

    pub fn newest_pull(&self) -> u64 {
        self.read("/pulls")[0]["number"].as_u64().unwrap()
    }

    /// Begins a review without giving a verdict. The person's next `review` submits it.
    pub fn begin_review(&self, pull: u64, login: &str) {
        self.post_as(login, &format!("/pulls/{pull}/reviews"), json!({ "event": "PENDING", "body": "I am reading." }));
    }

    /// `event` is `APPROVED`, `REQUEST_CHANGES` or `COMMENT`.
    pub fn review_with_text(&self, pull: u64, login: &str, event: &str, text: &str) -> u64 {
        next_second();
        self.post_as(login, &format!("/pulls/{pull}/reviews"), json!({ "event": event, "body": text }))["id"]
            .as_u64()
            .unwrap()
    }

    pub fn undo_dismissal(&self, pull: u64, review: u64) {
        next_second();
        self.admin("POST", &self.repo(&format!("/pulls/{pull}/reviews/{review}/undismissals")), Value::Null).json();
    }

    /// `content_type` is `json` or `form`.
    pub fn add_webhook(&self, url: &str, content_type: &str) {
        let config = json!({ "url": url, "content_type": content_type, "secret": bot::WEBHOOK_SECRET });
        let hook = json!({ "type": "gitea", "active": true, "events": ["push", "pull_request", "issue_comment"], "config": config });
        self.admin("POST", &self.repo("/hooks"), hook).json();
    }

    /// Adds a webhook that sends nothing, because its only event never happens.
    pub fn add_idle_webhook(&self, url: &str) {
        let hook = json!({ "type": "gitea", "active": true, "events": ["fork"], "config": { "url": url, "content_type": "json" } });
        self.admin("POST", &self.repo("/hooks"), hook).json();
    }

    /// The repository's issues, oldest first, each with its `number`, `state` and `body`.
    pub fn issues(&self) -> Vec<Value> {
        self.read("/issues?state=all&type=issues").as_array().unwrap().iter().rev().cloned().collect()
    }

    /// Opens an issue as `author`, and returns its number.
    pub fn open_issue(&self) -> u64 {
        self.post_as("author", "/issues", json!({ "title": "A wish" }))["number"].as_u64().unwrap()
    }

    pub(super) fn open_as(&self, login: &str, title: &str, branch: &str, base: &str) -> u64 {
        let pull = self.post_as(login, "/pulls", json!({ "title": title, "head": branch, "base": base }));
        pull["number"].as_u64().unwrap()
    }

    pub fn merge_pull(&self, pull: u64, login: &str) {
        self.merge_pull_by(pull, login, "merge");
    }

    /// Gitea checks for conflicts in the background, and refuses to merge until it has.
    pub fn merge_pull_by(&self, pull: u64, login: &str, method: &str) {
        eventually("the pull request is mergeable", || self.read(&format!("/pulls/{pull}"))["mergeable"] == true);
        self.post_as(login, &format!("/pulls/{pull}/merge"), json!({ "Do": method }));
    }

    pub fn merged_by(&self, pull: u64) -> Option<String> {
        self.read(&format!("/pulls/{pull}"))["merged_by"]["login"].as_str().map(str::to_owned)
    }

    fn add_user(&self, login: &str) {
        if self.admin("GET", &format!("/users/{login}"), Value::Null).status == 404 {
            let email = format!("{login}@example.com");
            let user = json!({ "username": login, "email": email, "password": Self::password(), "must_change_password": false });
            self.admin("POST", "/admin/users", user).json();
        }
    }

    /// Gitea creates a token only for a request that signs in with a password.
    fn new_bot_token(&self) -> String {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", bot::LOGIN, Self::password())));
        let token = json!({ "name": self.org, "scopes": BOT_SCOPES });
        text(&self.call(&login, "POST", &format!("/users/{}/tokens", bot::LOGIN), token).json()["sha1"])
    }

    fn repo(&self, route: &str) -> String {
        format!("/repos/{}/infra{route}", self.org)
    }

    fn read(&self, route: &str) -> Value {
        self.admin("GET", &self.repo(route), Value::Null).json()
    }

    fn post_as(&self, login: &str, route: &str, body: Value) -> Value {
        self.admin("POST", &self.repo(&format!("{route}?sudo={login}")), body).json()
    }

    fn admin(&self, method: &str, route: &str, body: Value) -> Answer {
        self.call(&format!("token {}", required_env("PLANGATE_TEST_GITEA_TOKEN")), method, route, body)
    }

    fn call(&self, authorization: &str, method: &str, route: &str, body: Value) -> Answer {
        let request = Request::builder().method(method).uri(format!("{}/api/v1{route}", self.url));
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        send(request.header("authorization", authorization).header("content-type", "application/json"), body)
    }
}

impl Forge for Gitea {
    fn bot_settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("PLANGATE_GITEA_BASE_URL", self.url.clone()),
            ("PLANGATE_GITEA_USER", bot::LOGIN.into()),
            ("PLANGATE_GITEA_TOKEN", self.new_bot_token()),
            ("PLANGATE_GITEA_WEBHOOK_SECRET", bot::WEBHOOK_SECRET.into()),
            ("PLANGATE_REPO_ALLOWLIST", format!("*/{}/infra", self.org)),
        ]
    }

    fn send_webhooks_to(&self, url: &str) {
        self.add_webhook(url, "json");
    }

    fn remote(&self, login: &str) -> String {
        format!("{}.git", self.repository_url().replacen("://", &format!("://{login}:{}@", Self::password()), 1))
    }

    fn pushed(&self, _login: &str, _branch: &str, _commit: &str) {
        self.wait_for_the_first_push();
    }

    fn open(&self, branch: &str, base: &str) -> u64 {
        self.open_as("author", branch, branch, base)
    }

    fn comment(&self, pull: u64, login: &str, body: &str) -> u64 {
        if body.contains("approve") {
            next_second();
        }
        self.post_as(login, &format!("/issues/{pull}/comments"), json!({ "body": body }))["id"].as_u64().unwrap()
    }

    fn review(&self, pull: u64, login: &str, verdict: Verdict) -> u64 {
        let event = match verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "REQUEST_CHANGES",
        };
        self.review_with_text(pull, login, event, "I have read the plan.")
    }

    fn dismiss(&self, pull: u64, review: u64) {
        let route = self.repo(&format!("/pulls/{pull}/reviews/{review}/dismissals"));
        self.admin("POST", &route, json!({ "message": "This no longer stands." })).json();
    }

    fn repository(&self) -> String {
        format!("127.0.0.1/{}/infra", self.org)
    }

    fn close(&self, pull: u64) {
        self.admin("PATCH", &self.repo(&format!("/pulls/{pull}")), json!({ "state": "closed" })).json();
    }

    fn is_merged(&self, pull: u64) -> bool {
        self.merged_by(pull).is_some()
    }

    fn open_issues(&self) -> Vec<bool> {
        self.issues().iter().map(|issue| issue["state"] == "open").collect()
    }

    fn comments(&self, pull: u64) -> Vec<Comment> {
        let comment = |found: &Value| Comment {
            id: found["id"].as_u64().unwrap(),
            by: text(&found["user"]["login"]),
            body: text(&found["body"]),
        };
        self.read(&format!("/issues/{pull}/comments")).as_array().unwrap().iter().map(comment).collect()
    }

    fn statuses(&self, commit: &str) -> Vec<Status> {
        let status = |found: &Value| Status {
            context: text(&found["context"]),
            state: text(&found["status"]),
            description: text(&found["description"]),
        };
        self.read(&format!("/commits/{commit}/status"))["statuses"]
            .as_array()
            .into_iter()
            .flatten()
            .map(status)
            .collect()
    }
}
