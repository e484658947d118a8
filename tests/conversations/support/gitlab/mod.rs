//! A small GitLab on the Free tier, under the path `/gitlab`, with one project in a subgroup. It follows GitLab's source
//! and docs. This file has what a test does in the role of people, and `rest` has what the bot calls.

mod records;
mod rest;

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::Router;
use http::Request;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use self::records::{MergeRequest, Records, merged, user};
use super::{
    Answer, Files, bot,
    forge::{Comment, Forge, Status, Verdict},
    git_http,
    http::text,
    lfs, root_with_backend, send, unique_name,
    web::listen,
};

const PROJECT: &str = "acme/platform/infra";
const PROJECT_ID: u64 = 7;
const TOKEN: &str = "the-token-that-signs-the-bot-in-to-gitlab";
/// The only token that may read and write states.
pub const STATE_TOKEN: &str = "the-token-for-states";
const MERGE_REQUESTS: &str = "merge_requests";

pub struct GitLab {
    pub url: String,
    site: Arc<Site>,
    hook_url: RefCell<Option<String>>,
    _server: Runtime,
}

struct Site {
    folder: PathBuf,
    records: Mutex<Records>,
}

impl Site {
    fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }
}

impl GitLab {
    /// The host is `localhost`, so that the bot can tell this forge from one on 127.0.0.1.
    pub fn start_in(world: &Path) -> Self {
        let folder = world.join("forge");
        let records = Records::new(folder.join(format!("gitlab/{PROJECT}.git"))).into();
        let site = Arc::new(Site { folder, records });
        let (server, listener) = listen();
        let url = format!("http://localhost:{}/gitlab", listener.local_addr().unwrap().port());
        server.spawn(axum::serve(listener, Router::new().fallback(rest::serve).with_state(site.clone())).into_future());
        let gitlab = Self { url, site, hook_url: RefCell::default(), _server: server };
        gitlab.add_project(PROJECT);
        gitlab
    }

    /// Everything that the fake knows, for a test to set up or to look at.
    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.site.records()
    }

    /// Returns where people push to.
    pub fn add_project(&self, path: &str) -> String {
        git_http::create_repository(&self.site.folder, &format!("gitlab/{path}"));
        format!("{}/gitlab/{path}.git", self.site.folder.display())
    }

    /// Returns the pointer.
    pub fn store_in_lfs(&self, content: &str) -> String {
        lfs::store(&self.site.folder, &format!("gitlab/{PROJECT}.git"), content, content)
    }

    pub fn set_group(&self, path: &str, members: &[&str]) {
        self.records().groups.insert(path.to_owned(), members.iter().map(ToString::to_string).collect());
    }

    /// `project` is an id, or a path with its slashes escaped.
    pub fn state_address(&self, project: &str, name: &str) -> String {
        format!("{}/api/v4/projects/{project}/terraform/state/{name}", self.url)
    }

    /// A root with its state at `address`.
    pub fn managed_root(dir: &str, release: &str, address: &str) -> Files {
        let addresses =
            format!("address = \"{address}\"\nlock_address = \"{address}/lock\"\nunlock_address = \"{address}/lock\"");
        let methods = "lock_method = \"POST\"\nunlock_method = \"DELETE\"";
        root_with_backend(dir, release, r#"backend "http""#, &format!("{addresses}\n{methods}"))
    }

    pub(super) fn open_like(&self, fields: Value, branch: &str, base: &str) -> u64 {
        let iid = self.act(|records| {
            let iid = records.merge_requests.len() as u64 + 1;
            let usual = json!({
                "iid": iid, "title": branch, "web_url": format!("{}/{PROJECT}/-/merge_requests/{iid}", self.url),
                "author": user("author"), "state": "opened", "draft": false, "labels": [], "source_branch": branch,
                "target_branch": base, "source_project_id": PROJECT_ID, "target_project_id": PROJECT_ID,
            });
            records.merge_requests.push(MergeRequest { fields: merged(usual, &fields), ..MergeRequest::default() });
            let head = records.git(&["rev-parse", branch]);
            records.move_head(iid, &head);
            iid
        });
        self.announce(iid, "author", json!({ "action": "open" }));
        iid
    }

    /// Changes fields of the merge request, and sends the webhook with this `action`.
    pub fn change(&self, iid: u64, action: &str, fields: &Value) {
        self.act(|records| records.change(iid, fields));
        self.announce(iid, "author", json!({ "action": action }));
    }

    pub fn merge(&self, iid: u64) {
        self.act(|records| records.merge(iid, false));
        self.announce(iid, "maintainer", json!({ "action": "merge" }));
    }

    /// Approves, and leaves the system note for [`Self::add_system_note`] to write.
    pub fn approve_without_note(&self, iid: u64, login: &str) -> u64 {
        self.act(|records| {
            let (now, id) = (records.now(), records.seconds.unsigned_abs());
            let merge_request = records.merge_request(iid);
            merge_request.objectors.retain(|known| known != login);
            merge_request.approvals.push((login.to_owned(), now, id));
            id
        })
    }

    pub fn add_system_note(&self, iid: u64, login: &str, body: &str) {
        self.act(|records| records.add_note((MERGE_REQUESTS, iid), login, body, true));
    }

    /// Starts a pipeline of the project's own CI on `sha` with the job `lint`, and returns its id.
    pub fn run_pipeline(&self, sha: &str, reference: &str, lint: &str) -> u64 {
        let iid =
            reference.strip_prefix("refs/merge-requests/").and_then(|rest| rest.split('/').next()?.parse::<u64>().ok());
        let attributes = self.act(|records| {
            let pipeline =
                records.add_pipeline(sha, reference, if iid.is_some() { "merge_request_event" } else { "push" });
            pipeline.jobs.insert("lint".into(), json!({ "name": "lint", "status": lint, "pipeline_id": pipeline.id }));
            pipeline.to_json()
        });
        let merge_request = iid.map(|iid| json!({ "iid": iid }));
        self.send(
            json!({ "object_kind": "pipeline", "object_attributes": attributes, "merge_request": merge_request }),
        );
        attributes["id"].as_u64().unwrap()
    }

    /// Each pipeline's source and state, oldest first.
    pub fn pipelines(&self) -> Vec<String> {
        self.records().pipelines.iter().map(|one| format!("{} {}", one.source, one.status())).collect()
    }

    pub fn comment_on_issue(&self, iid: u64, login: &str, body: &str) -> u64 {
        self.write_note(("issues", iid), login, body)
    }

    pub fn notes_on_issue(&self, iid: u64) -> Vec<Comment> {
        self.notes(("issues", iid))
    }

    /// Runs `action`, and loses the webhooks that it causes.
    pub fn without_webhooks<T>(&self, action: impl FnOnce() -> T) -> T {
        let url = self.hook_url.take();
        let result = action();
        self.hook_url.replace(url);
        result
    }

    /// `payload` gets the project, unless it has one.
    pub fn deliver(&self, payload: &Value, token: &str) -> Option<Answer> {
        let payload = merged(json!({ "project": self.records().project_json() }), payload);
        let request = Request::post(self.hook_url.borrow().as_ref()?).header("x-gitlab-event", "System Hook");
        Some(send(
            request.header("x-gitlab-token", token).header("idempotency-key", unique_name()),
            payload.to_string().into(),
        ))
    }

    fn send(&self, payload: Value) {
        if let Some(answer) = self.deliver(&payload, bot::WEBHOOK_SECRET) {
            assert_eq!(answer.status, 200, "the bot refused a webhook: {answer}");
        }
    }

    fn announce(&self, iid: u64, login: &str, attributes: Value) {
        let fields = self.records().merge_request(iid).fields.clone();
        let attributes = merged(merged(json!({ "last_commit": { "id": fields["sha"] } }), &fields), &attributes);
        self.send(json!({ "object_kind": "merge_request", "user": user(login), "object_attributes": attributes }));
    }

    fn act<T>(&self, action: impl FnOnce(&mut Records) -> T) -> T {
        let mut records = self.records();
        records.seconds += 1;
        action(&mut records)
    }

    fn write_note(&self, thread: (&str, u64), login: &str, body: &str) -> u64 {
        let (note, time) = self.act(|records| {
            let body = records.interpret(login, body);
            (records.add_note(thread, login, &body, false), records.now().strftime("%F %T UTC").to_string())
        });
        let attributes = json!({ "id": note["id"], "note": note["body"], "action": "create", "created_at": time });
        let mut payload = json!({ "object_kind": "note", "user": user(login), "object_attributes": attributes });
        payload[thread.0.trim_end_matches('s')] = json!({ "iid": thread.1 });
        self.send(payload);
        note["id"].as_u64().unwrap()
    }

    fn notes(&self, thread: (&str, u64)) -> Vec<Comment> {
        let records = self.records();
        let notes = records
            .notes
            .iter()
            .filter(|((kind, iid), note)| (kind.as_str(), *iid) == thread && note["system"] == false);
        notes
            .map(|(_, note)| Comment {
                id: note["id"].as_u64().unwrap(),
                by: text(&note["author"]["username"]),
                body: text(&note["body"]),
            })
            .collect()
    }

    /// Returns whether the person had approved.
    fn remove_approval(&self, iid: u64, login: &str) -> bool {
        self.records().merge_request(iid).approvals.extract_if(.., |(by, ..)| by == login).count() > 0
    }
}

impl Forge for GitLab {
    fn bot_settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("PLANGATE_GITLAB_HOSTNAME", self.url.clone()),
            ("PLANGATE_GITLAB_USER", bot::LOGIN.into()),
            ("PLANGATE_GITLAB_TOKEN", TOKEN.into()),
            ("PLANGATE_GITLAB_WEBHOOK_SECRET", bot::WEBHOOK_SECRET.into()),
            ("PLANGATE_REPO_ALLOWLIST", "localhost/acme/platform/*".into()),
        ]
    }

    fn send_webhooks_to(&self, url: &str) {
        self.hook_url.replace(Some(url.to_owned()));
    }

    fn remote(&self, _login: &str) -> String {
        self.records().git_dir.display().to_string()
    }

    fn pushed(&self, login: &str, branch: &str, commit: &str) {
        self.send(json!({ "object_kind": "push", "ref": format!("refs/heads/{branch}"), "after": commit }));
        let found = self.records().merge_requests.iter().position(|one| one.fields["source_branch"] == branch);
        let Some(iid) = found.map(|index| index as u64 + 1) else { return };
        let before = self.records().merge_request(iid).fields["sha"].clone();
        self.act(|records| records.move_head(iid, commit));
        self.add_system_note(iid, login, &format!("added 1 commit\n\n<ul><li>{} - Change</li></ul>", &commit[..8]));
        self.announce(iid, login, json!({ "action": "update", "oldrev": before }));
    }

    fn open(&self, branch: &str, base: &str) -> u64 {
        self.open_like(json!({}), branch, base)
    }

    fn comment(&self, pull: u64, login: &str, body: &str) -> u64 {
        self.write_note((MERGE_REQUESTS, pull), login, body)
    }

    /// Nobody can approve twice, so a person who has approved revokes that first.
    fn review(&self, pull: u64, login: &str, verdict: Verdict) -> u64 {
        let had_approved = self.remove_approval(pull, login);
        if let Verdict::RequestChanges = verdict {
            self.records().merge_request(pull).objectors.push(login.to_owned());
            self.add_system_note(pull, login, "requested changes");
            return 0;
        }
        if had_approved {
            self.add_system_note(pull, login, "unapproved this merge request");
        }
        let id = self.approve_without_note(pull, login);
        self.add_system_note(pull, login, "approved this merge request");
        self.announce(pull, login, json!({ "action": "approved" }));
        id
    }

    /// The reviewer revokes their approval.
    fn dismiss(&self, pull: u64, review: u64) {
        let login =
            self.records().merge_request(pull).approvals.iter().find(|(.., id)| *id == review).unwrap().0.clone();
        self.remove_approval(pull, &login);
        self.add_system_note(pull, &login, "unapproved this merge request");
        self.announce(pull, &login, json!({ "action": "unapproved" }));
    }

    fn repository(&self) -> String {
        format!("localhost/{PROJECT}")
    }

    fn close(&self, pull: u64) {
        self.change(pull, "close", &json!({ "state": "closed" }));
    }

    fn is_merged(&self, pull: u64) -> bool {
        self.records().merge_request(pull).fields["state"] == "merged"
    }

    fn open_issues(&self) -> Vec<bool> {
        self.records().issues.iter().map(|issue| issue["state"] == "opened").collect()
    }

    fn comments(&self, pull: u64) -> Vec<Comment> {
        self.notes((MERGE_REQUESTS, pull))
    }

    /// The jobs of the commit's newest pipeline, with their states in GitHub's words.
    fn statuses(&self, commit: &str) -> Vec<Status> {
        let status = |(name, job): (&String, &Value)| Status {
            context: name.clone(),
            state: text(&job["status"]).replace("failed", "failure"),
            description: job["description"].as_str().unwrap_or_default().to_owned(),
        };
        self.records()
            .pipelines
            .iter()
            .rfind(|one| one.sha == commit)
            .into_iter()
            .flat_map(|one| &one.jobs)
            .map(status)
            .collect()
    }
}
