//! What the fake GitLab remembers, and the rules by which that changes.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use jiff::Timestamp;
use regex::Regex;
use serde_json::{Value, json};

use super::{PROJECT, PROJECT_ID};
use crate::support::{bot, isolated, run};

/// A user's id is their place in this list.
pub const USERS: [&str; 6] = [bot::LOGIN, "author", "reviewer", "maintainer", "reader", "guest"];

/// GitLab's older rule, which knows no block but that of three backticks. Here not even that protects a line.
static QUICK_ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mi)^/(approve|close|label|merge|unlock)( .*)?$\n?").unwrap());

pub struct Records {
    pub git_dir: PathBuf,
    pub version: &'static str,
    /// Settings of the project, beside those that never change.
    pub project: Value,
    pub token: Value,
    /// Each person's role in the project.
    pub roles: BTreeMap<String, u8>,
    /// The direct members of each group.
    pub groups: BTreeMap<String, Vec<String>>,
    pub hooks: Vec<Value>,
    /// `None` if the bot may not read them.
    pub freezes: Option<Vec<Value>>,
    pub merge_requests: Vec<MergeRequest>,
    pub issues: Vec<Value>,
    /// Each note, with the kind and the number of its thread.
    pub notes: Vec<((String, u64), Value)>,
    pub pipelines: Vec<Pipeline>,
    pub states: BTreeMap<String, State>,
    /// The quick actions that texts of the bot have run.
    pub quick_actions: Vec<String>,

    /// Whatever a person does takes a second, so no test has to wait for this clock.
    pub seconds: i64,
}

#[derive(Default)]
pub struct MergeRequest {
    pub fields: Value,
    /// Who approves, since when, and the id that the test knows the approval by.
    pub approvals: Vec<(String, Timestamp, u64)>,
    pub objectors: Vec<String>,
    pub versions: Vec<Value>,
}

pub struct Pipeline {
    pub id: u64,
    pub sha: String,
    pub reference: String,
    pub source: &'static str,
    /// The latest job of each name.
    pub jobs: BTreeMap<String, Value>,
}

#[derive(Default)]
pub struct State {
    pub content: Option<String>,
    pub lock: Option<Value>,
}

pub fn user(login: &str) -> Value {
    json!({ "id": USERS.iter().position(|known| *known == login).unwrap(), "username": login, "state": "active" })
}

impl Pipeline {
    pub fn status(&self) -> &'static str {
        let has = |state: &&str| self.jobs.values().any(|job| job["status"] == *state);
        ["pending", "failed", "canceled"]
            .into_iter()
            .find(has)
            .map_or("success", |state| if state == "pending" { "running" } else { state })
    }

    pub fn to_json(&self) -> Value {
        json!({ "id": self.id, "project_id": PROJECT_ID, "sha": self.sha, "ref": self.reference, "source": self.source, "status": self.status() })
    }
}

impl Records {
    pub fn new(git_dir: PathBuf) -> Self {
        Self {
            git_dir,
            version: "18.8.0-ee",
            project: json!({ "merge_method": "merge" }),
            token: json!({ "scopes": ["api"], "expires_at": "2999-01-01" }),
            roles: USERS
                .iter()
                .zip([40, 30, 30, 40, 20, 10])
                .map(|(login, role)| ((*login).to_owned(), role))
                .collect(),
            groups: BTreeMap::new(),
            hooks: Vec::new(),
            freezes: Some(Vec::new()),
            merge_requests: Vec::new(),
            issues: Vec::new(),
            notes: Vec::new(),
            pipelines: Vec::new(),
            states: BTreeMap::new(),
            quick_actions: Vec::new(),

            seconds: 0,
        }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + self.seconds).unwrap()
    }

    pub fn git(&self, args: &[&str]) -> String {
        run(isolated("git", &self.git_dir)
            .args(["-c", "user.name=gitlab", "-c", "user.email=gitlab@example.com"])
            .args(args))
    }

    pub fn project_json(&self) -> Value {
        merged(json!({ "id": PROJECT_ID, "path_with_namespace": PROJECT, "default_branch": "main" }), &self.project)
    }

    pub fn merge_request(&mut self, iid: u64) -> &mut MergeRequest {
        &mut self.merge_requests[iid as usize - 1]
    }

    pub fn change(&mut self, iid: u64, fields: &Value) {
        let now = self.now();
        let found = &mut self.merge_request(iid).fields;
        *found = merged(merged(found.take(), fields), &json!({ "updated_at": now }));
    }

    pub fn move_head(&mut self, iid: u64, head: &str) {
        let version = json!({ "head_commit_sha": head, "created_at": self.now() });
        self.merge_request(iid).versions.insert(0, version);
        self.change(iid, &json!({ "sha": head }));
    }

    /// The pipeline that guards the merge: the merge request's own, or else the newest on its branch.
    pub fn head_pipeline(&self, fields: &Value) -> Option<&Pipeline> {
        let is_own = |one: &Pipeline| one.source == "merge_request_event";
        let guards =
            |one: &&Pipeline| fields["sha"] == one.sha && (is_own(one) || fields["source_branch"] == one.reference);
        self.pipelines.iter().filter(guards).max_by_key(|one| (is_own(one), one.id))
    }

    pub fn merge_request_json(&self, iid: u64) -> Value {
        let fields = &self.merge_requests[iid as usize - 1].fields;
        let pipeline = self.head_pipeline(fields);
        let status = match pipeline.map(Pipeline::status) {
            _ if fields["state"] != "opened" => "not_open",
            _ if fields["draft"] == true => "draft_status",
            _ if self.project["merge_method"] == "ff"
                && self.merge_base(fields) != self.git(&["rev-parse", "main"]) =>
            {
                "need_rebase"
            }
            _ if self.project["only_allow_merge_if_pipeline_succeeds"] != true => "mergeable",
            Some("success") => "mergeable",
            Some("running") => "ci_still_running",
            _ => "ci_must_pass",
        };
        merged(json!({ "detailed_merge_status": status, "head_pipeline": pipeline.map(Pipeline::to_json) }), fields)
    }

    fn merge_base(&self, fields: &Value) -> String {
        self.git(&["merge-base", "main", fields["sha"].as_str().unwrap()])
    }

    /// Merges into `main` by the project's method.
    pub fn merge(&mut self, iid: u64, squashes: bool) {
        let fields = self.merge_request(iid).fields.clone();
        let (head, base) = (fields["sha"].as_str().unwrap(), self.merge_base(&fields));
        let squash =
            squashes.then(|| self.git(&["commit-tree", &format!("{head}^{{tree}}"), "-p", &base, "-m", "Squash"]));
        let source = squash.as_deref().unwrap_or(head);
        let merge = (self.project["merge_method"] != "ff").then(|| {
            let tree = self.git(&["merge-tree", "--write-tree", "main", source]);
            self.git(&["commit-tree", &tree, "-p", "main", "-p", source, "-m", "Merge"])
        });
        self.git(&["update-ref", "refs/heads/main", merge.as_deref().unwrap_or(source)]);
        let result = json!({ "state": "merged", "merged_at": self.now(), "merge_commit_sha": merge, "squash_commit_sha": squash, "diff_refs": { "base_sha": base } });
        self.change(iid, &result);
    }

    /// Takes the quick actions out of a text, as GitLab does before it stores one.
    pub fn interpret(&mut self, login: &str, text: &str) -> String {
        let text = text.replace('\r', "");
        if login == bot::LOGIN {
            self.quick_actions.extend(QUICK_ACTION.find_iter(&text).map(|found| found.as_str().to_owned()));
        }
        QUICK_ACTION.replace_all(&text, "").trim_end().to_owned()
    }

    pub fn add_note(&mut self, (kind, iid): (&str, u64), login: &str, body: &str, is_system: bool) -> Value {
        let (id, now) = (self.notes.len() + 1, self.now());
        let note = json!({ "id": id, "author": user(login), "body": body, "system": is_system, "created_at": now, "updated_at": now });
        self.notes.push(((kind.to_owned(), iid), note.clone()));
        note
    }

    pub fn add_pipeline(&mut self, sha: &str, reference: &str, source: &'static str) -> &mut Pipeline {
        let id = self.pipelines.len() as u64 + 1;
        self.pipelines.push(Pipeline {
            id,
            sha: sha.into(),
            reference: reference.into(),
            source,
            jobs: BTreeMap::new(),
        });
        self.pipelines.last_mut().unwrap()
    }
}

/// `object` with the fields of `more` in place of its own.
pub fn merged(mut object: Value, more: &Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}
