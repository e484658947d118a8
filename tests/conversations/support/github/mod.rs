//! A small GitHub Enterprise with two repositories that have pull requests. This file has what a test does in the
//! role of people. The bot calls the routes in `rest`, `app` and `git`.

mod app;
mod faults;
mod git;
mod graphql;
mod issues;
mod oauth;

mod merge;
mod models;
mod names;
mod protection;
mod records;
mod rest;
mod webhook;

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{Router, middleware::from_fn_with_state};
use serde_json::json;
use tokio::runtime::Runtime;

use self::records::{CheckRun, Records, Repository, Review};
use super::{
    Answer, Forge, bot,
    forge::{Comment, Status, Verdict},
    machine::{isolated, run},
    web::listen_on,
};
use crate::support::{git_http, lfs};

pub use self::{
    app::APP_ID,
    faults::Fault,
    merge::Merge,
    oauth::{CLIENT_ID, CLIENT_SECRET},
    records::Pull,
    webhook::Webhook,
};

const REPOSITORY: &str = "acme/infra";
const SECOND_REPOSITORY: &str = "acme/second";
const TOKEN: &str = "the-token-that-signs-the-bot-in";

pub struct GitHub {
    pub url: String,
    site: Arc<Site>,
    second: Arc<Site>,
    hook_url: RefCell<Option<String>>,
    last_webhook: RefCell<Option<Webhook>>,
    server: Arc<Runtime>,
}

/// What the server shares with the test, for one repository.
struct Site {
    first_name: &'static str,
    folder: PathBuf,
    records: Mutex<Records>,
    faults: Arc<Mutex<faults::Faults>>,
    git_requests: Mutex<Vec<git::GitRequest>>,
}

impl Site {
    /// Each of the repository's names is a link to this folder.
    fn git_dir(&self) -> PathBuf {
        self.folder.join(format!("{}.data.git", self.first_name))
    }

    fn create_repository(&self) {
        git_http::create_repository(&self.folder, &format!("{}.data", self.first_name));
        std::os::unix::fs::symlink(self.git_dir(), self.folder.join(format!("{}.git", self.first_name))).unwrap();
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }
}

impl GitHub {
    pub fn start_in(world: &Path) -> Self {
        Self::start_on("127.0.0.1", world)
    }

    /// `host` is an address on loopback.
    pub fn start_on(host: &str, world: &Path) -> Self {
        let faults = Arc::<Mutex<faults::Faults>>::default();
        let sites = [(1, REPOSITORY), (2, SECOND_REPOSITORY)].map(|(id, first_name)| {
            let mut records = Records::default();
            records.repository = Repository { id, full_name: first_name.to_owned(), default_branch: "main" };
            Arc::new(Site {
                first_name,
                folder: world.join("github"),
                records: records.into(),
                faults: faults.clone(),
                git_requests: Mutex::default(),
            })
        });
        let [site, second] = sites.clone();
        site.create_repository();
        let (server, listener) = listen_on(host);
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = rest::routes()
            .merge(rest::repository_routes(1))
            .merge(rest::repository_routes(2).with_state(second.clone()))
            .layer(from_fn_with_state(site.clone(), app::require_token))
            .merge(app::routes())
            .merge(oauth::routes())
            .merge(git::routes())
            .with_state(site.clone());
        let routes = Router::new()
            .fallback_service(routes)
            .layer(from_fn_with_state(sites, names::resolve))
            .layer(from_fn_with_state(site.clone(), faults::inject));
        server.spawn(axum::serve(listener, routes).into_future());
        Self {
            url,
            site,
            second,
            hook_url: RefCell::default(),
            last_webhook: RefCell::default(),
            server: server.into(),
        }
    }

    /// Creates the repository `acme/second`, and returns the same GitHub with that in place of `acme/infra`.
    pub fn second_repository(&self) -> Self {
        self.second.create_repository();
        Self {
            url: self.url.clone(),
            site: self.second.clone(),
            second: self.site.clone(),
            hook_url: self.hook_url.clone(),
            last_webhook: RefCell::default(),
            server: self.server.clone(),
        }
    }

    /// The id stays. Git answers to the new name too, and the API redirects from the first.
    pub fn rename(&self, name: &str) {
        let link = self.site.folder.join(format!("{name}.git"));
        _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(self.site.git_dir(), link).unwrap();
        self.site.records().repository.full_name = name.to_owned();
    }

    /// From now on, only these people can read the repository.
    pub fn make_private(&self, readers: &[&str]) {
        self.site.records().readers = Some(readers.iter().map(ToString::to_string).collect());
    }

    /// GitHub signs this person in to whatever application asks next.
    pub fn sign_in(&self, login: &str) {
        self.site.records().signed_in = login.to_owned();
    }

    /// The pull request vanishes without a webhook, as when GitHub removes an account.
    pub fn remove_pull(&self, number: u64) {
        self.site.records().pulls.remove(&number);
    }

    /// The API's requests so far, each as its method and path.
    pub fn api_calls(&self) -> Vec<String> {
        self.site.faults.lock().unwrap().api_calls.clone()
    }

    /// `name` is `acme/NAME` for a private repository, or `public/NAME`. Returns where people push to.
    pub fn add_repository(&self, name: &str) -> String {
        git_http::create_repository(&self.site.folder, name);
        format!("{}/{name}.git", self.site.folder.display())
    }

    /// The requests for git or LFS whose path contains `part`.
    pub fn git_requests(&self, part: &str) -> Vec<git::GitRequest> {
        self.site.git_requests.lock().unwrap().iter().filter(|request| request.path.contains(part)).cloned().collect()
    }

    /// Returns the pointer. `repository` is `owner/name`.
    pub fn store_in_lfs(&self, repository: &str, content: &str) -> String {
        self.store_in_lfs_as(repository, content, content)
    }

    /// The server gives out `stored` for the pointer of `content`.
    pub fn store_in_lfs_as(&self, repository: &str, content: &str, stored: &str) -> String {
        lfs::store(&self.site.folder, &format!("{repository}.git"), content, stored)
    }

    pub fn token(&self) -> &'static str {
        TOKEN
    }

    pub fn set_team(&self, name: &str, members: &[&str]) {
        self.site.records().teams.insert(name.to_owned(), members.iter().map(|&login| login.to_owned()).collect());
    }

    /// Adds branch protection: these checks must succeed before a merge.
    pub fn require_checks(&self, names: &[&str]) {
        self.site.records().protection.required_checks.extend(names.iter().map(|&name| name.to_owned()));
    }

    /// Adds a ruleset: this many writers must approve before a merge, and every conversation must be resolved.
    pub fn require_approvals(&self, count: usize) {
        self.site.records().protection.required_approvals = Some(count);
    }

    /// `mergeable_state` is `unknown` for the next `reads` of any pull request.
    pub fn compute_mergeability_for(&self, reads: usize) {
        self.site.records().protection.reads_until_known = reads;
    }

    /// The next `count` merges are refused because the base has just moved.
    pub fn move_the_base_during_merges(&self, count: usize) {
        self.site.records().protection.races_to_lose = count;
    }

    pub fn use_a_fine_grained_token(&self) {
        self.site.records().token_is_fine_grained = true;
    }

    /// One more GraphQL query gets an error of this type.
    pub fn fail_graphql_once(&self, kind: &'static str) {
        self.site.records().graphql_errors.push_back(kind);
    }

    pub fn forbid_merge_method(&self, method: &str) {
        self.site.records().protection.forbidden_methods.push(method.to_owned());
    }

    pub fn inject(&self, fault: Fault) {
        self.site.faults.lock().unwrap().current = Some(fault);
    }

    pub fn recover(&self) {
        self.site.faults.lock().unwrap().current = None;
    }

    /// How many of the bot's requests have met a fault.
    pub fn failed_requests(&self) -> usize {
        self.site.faults.lock().unwrap().failed_requests
    }

    /// How many of the bot's REST requests were writes.
    pub fn writes(&self) -> usize {
        self.site.faults.lock().unwrap().writes
    }

    pub(super) fn set_committer(&self, commit: String, login: &str) {
        self.site.records().committers.insert(commit, login.to_owned());
    }

    /// Runs `action`, and loses the webhooks that it causes.
    pub fn without_webhooks<T>(&self, action: impl FnOnce() -> T) -> T {
        let url = self.hook_url.take();
        let result = action();
        self.hook_url.replace(url);
        result
    }

    /// `login` submits a review without a verdict, which they began when `commit` was the head.
    pub fn comment_in_review_of(&self, number: u64, login: &str, commit: &str, text: &str) {
        let (id, at) = self.act(|records| (records.next_id(), records.now()));
        let review = json!({ "id": id, "body": text, "commit_id": commit, "submitted_at": at });
        self.send_about_pull(
            "pull_request_review",
            number,
            json!({ "action": "submitted", "review": review, "sender": { "login": login } }),
        );
    }

    pub fn review_with_text(&self, number: u64, login: &str, verdict: Verdict, text: Option<&str>) -> u64 {
        let state = match verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "CHANGES_REQUESTED",
        };
        let (id, mut review) = self.act(|records| {
            let (id, at) = (records.next_id(), records.now());
            let pull = records.pull_mut(number);
            let review = Review { id, by: login.to_owned(), state, commit: pull.head.clone(), at };
            (id, pull.reviews.entry(id).or_insert(review).to_json())
        });
        review["body"] = json!(text);
        self.send_about_pull(
            "pull_request_review",
            number,
            json!({ "action": "submitted", "review": review, "sender": { "login": login } }),
        );
        id
    }

    /// The latest webhook, whether it was delivered or lost.
    pub fn last_webhook(&self) -> Webhook {
        self.last_webhook.borrow().clone().unwrap()
    }

    pub fn deliver(&self, webhook: &Webhook) -> Answer {
        webhook.send(self.hook_url.borrow().as_ref().unwrap())
    }

    pub(super) fn open_pull(&self, mut pull: Pull) -> u64 {
        pull.head = run(isolated("git", &self.site.folder)
            .arg("-C")
            .arg(self.remote("author"))
            .args(["rev-parse", &pull.branch]));
        let number = self.act(|records| records.add_pull(pull));
        self.send_pull_webhook(number, "author", "opened");
        number
    }

    pub(super) fn change(&self, number: u64, action: &str, change: impl FnOnce(&mut Pull)) {
        self.act(|records| change(records.pull_mut(number)));
        self.send_pull_webhook(number, "author", action);
    }

    pub(super) fn report_check(&self, commit: &str, name: &str, state: &str) {
        let status = Status { context: name.to_owned(), state: state.to_owned(), description: String::new() };
        self.act(|records| records.set_status(commit, status));
    }

    pub(super) fn finish_check_run(&self, commit: String, name: &str, conclusion: &'static str) {
        self.act(|records| {
            let id = records.next_id();
            records.check_runs.push(CheckRun { id, commit, name: name.to_owned(), conclusion });
        });
    }

    pub(super) fn announce_merge_group(&self, number: u64, action: &str, commit: &str) {
        let head_ref = format!("refs/heads/gh-readonly-queue/main/pr-{number}-{}", "0".repeat(40));
        let group = json!({ "head_sha": commit, "head_ref": head_ref, "base_ref": "refs/heads/main" });
        self.send_webhook("merge_group", json!({ "action": action, "merge_group": group }));
    }

    pub(super) fn bots_merge_method(&self, number: u64) -> Option<String> {
        self.site.records().pulls[&number].bots_merge_method.clone()
    }

    pub(super) fn delete_comment(&self, number: u64, id: u64) {
        let stored = self.act(|records| records.comments.remove(&id).unwrap());
        let issue = json!({ "number": number, "pull_request": {} });
        self.send_webhook("issue_comment", json!({ "action": "deleted", "issue": issue, "comment": stored.to_json() }));
    }

    /// Whatever a person does takes a second, so no test has to wait for the forge's clock.
    fn act<T>(&self, action: impl FnOnce(&mut Records) -> T) -> T {
        let mut records = self.site.records();
        records.seconds += 1;
        action(&mut records)
    }

    fn send_pull_webhook(&self, number: u64, sender: &str, action: &str) {
        self.send_about_pull("pull_request", number, json!({ "action": action, "sender": { "login": sender } }));
    }

    fn send_about_pull(&self, event: &'static str, number: u64, mut payload: serde_json::Value) {
        let repository = self.site.records().repository.clone();
        let mut pull = self.site.records().pulls[&number].to_json(number, &repository);
        pull["updated_at"] = json!(self.site.records().now());
        payload["pull_request"] = pull;
        self.send_webhook(event, payload);
    }

    fn send_webhook(&self, event: &'static str, mut payload: serde_json::Value) {
        payload["repository"] = json!(self.site.records().repository);
        let webhook = Webhook::new(event, payload.to_string());
        if self.hook_url.borrow().is_some() {
            let answer = self.deliver(&webhook);
            assert_eq!(answer.status, 200, "the bot refused a webhook: {answer}");
        }
        self.last_webhook.replace(Some(webhook));
    }
}

impl Forge for GitHub {
    fn bot_settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("PLANGATE_GH_HOSTNAME", self.url.clone()),
            ("PLANGATE_GH_USER", bot::LOGIN.into()),
            ("PLANGATE_GH_TOKEN", TOKEN.into()),
            ("PLANGATE_GH_WEBHOOK_SECRET", bot::WEBHOOK_SECRET.into()),
            ("PLANGATE_REPO_ALLOWLIST", format!("127.0.0.1/{REPOSITORY}")),
        ]
    }

    fn send_webhooks_to(&self, url: &str) {
        self.hook_url.replace(Some(url.to_owned()));
    }

    fn remote(&self, _login: &str) -> String {
        self.site.git_dir().display().to_string()
    }

    fn pushed(&self, login: &str, branch: &str, commit: &str) {
        let moved = self.act(|records| {
            records.committers.insert(commit.to_owned(), login.to_owned());
            let number = *records.pulls.iter().find(|(_, pull)| pull.branch == branch)?.0;
            records.pull_mut(number).head = commit.to_owned();
            Some(number)
        });
        if let Some(number) = moved {
            self.send_pull_webhook(number, login, "synchronize");
        } else {
            let push = json!({ "ref": format!("refs/heads/{branch}"), "after": commit, "sender": { "login": login } });
            self.send_webhook("push", push);
        }
    }

    fn open(&self, branch: &str, base: &str) -> u64 {
        self.open_pull(Pull::new(branch, base))
    }

    fn comment(&self, pull: u64, login: &str, body: &str) -> u64 {
        let comment = self.act(|records| records.add_comment(pull, login, body).to_json());
        let issue = json!({ "number": pull, "pull_request": {} });
        self.send_webhook("issue_comment", json!({ "action": "created", "issue": issue, "comment": comment }));
        comment["id"].as_u64().unwrap()
    }

    fn review(&self, pull: u64, login: &str, verdict: Verdict) -> u64 {
        self.review_with_text(pull, login, verdict, None)
    }

    fn dismiss(&self, pull: u64, review: u64) {
        self.act(|records| records.pull_mut(pull).reviews.get_mut(&review).unwrap().state = "DISMISSED");
        self.send_about_pull(
            "pull_request_review",
            pull,
            json!({ "action": "dismissed", "sender": { "login": "maintainer" } }),
        );
    }

    fn repository(&self) -> String {
        format!("127.0.0.1/{}", self.site.first_name)
    }

    fn close(&self, pull: u64) {
        self.change(pull, "closed", |pull| pull.is_closed = true);
    }

    fn is_merged(&self, pull: u64) -> bool {
        self.bots_merge_method(pull).is_some()
    }

    fn open_issues(&self) -> Vec<bool> {
        self.issues().iter().map(|issue| issue["state"] == "open").collect()
    }

    fn comments(&self, pull: u64) -> Vec<Comment> {
        self.site.records().comments_on(pull).map(|posted| posted.comment.clone()).collect()
    }

    fn statuses(&self, commit: &str) -> Vec<Status> {
        self.site.records().statuses.get(commit).into_iter().flat_map(|latest| latest.values().cloned()).collect()
    }
}
