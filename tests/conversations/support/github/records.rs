//! What the fake GitHub remembers, and how it looks as JSON.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    REPOSITORY,
    models::{user, with_links},
    protection::Protection,
};
use crate::support::forge::{Comment, Status, WRITERS};

/// The fake's clock is years behind the bot's clock, so that comparing one clock with the other fails a test.
const FIRST_SECOND: i64 = 1_600_000_000;

#[derive(Default)]
pub struct Records {
    pub repository: Repository,
    pub seconds: i64,
    last_id: u64,
    pub pulls: BTreeMap<u64, Pull>,
    pub comments: BTreeMap<u64, StoredComment>,
    pub issues: Vec<Value>,
    /// The members of each team of the organization.
    pub teams: BTreeMap<String, Vec<String>>,
    /// The latest statuses, by commit and context.
    pub statuses: BTreeMap<String, BTreeMap<String, Status>>,
    pub check_runs: Vec<CheckRun>,
    pub protection: Protection,
    /// The types of the errors that the next GraphQL queries will get.
    pub graphql_errors: VecDeque<&'static str>,
    /// A fine-grained token cannot read check runs.
    pub token_is_fine_grained: bool,
    pub app: Option<super::app::App>,
    /// The logins of the committers whom GitHub knows, by commit.
    pub committers: BTreeMap<String, String>,
    /// Who can read the repository, if it is private.
    pub readers: Option<Vec<String>>,
    /// The person whom the authorization page signs in.
    pub signed_in: String,
}

#[derive(Clone, Default, serde::Serialize)]
pub struct Repository {
    pub id: u64,
    pub full_name: String,
    pub default_branch: &'static str,
}

#[derive(Default)]
pub struct Pull {
    pub updated_at: Timestamp,
    pub branch: String,
    pub head: String,
    pub base: String,
    pub is_draft: bool,
    pub is_fork: bool,
    pub is_closed: bool,
    pub has_open_thread: bool,
    pub labels: Vec<String>,
    pub merge_commit: Option<String>,
    pub bots_merge_method: Option<String>,
    pub reviews: BTreeMap<u64, Review>,
}

pub struct Review {
    pub id: u64,
    pub by: String,
    pub state: &'static str,
    pub commit: String,
    pub at: Timestamp,
}

pub struct CheckRun {
    pub id: u64,
    pub commit: String,
    pub name: String,
    pub conclusion: &'static str,
}

pub struct StoredComment {
    pull: u64,
    pub comment: Comment,
    created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Records {
    pub fn now(&self) -> Timestamp {
        Timestamp::from_second(FIRST_SECOND + self.seconds).unwrap()
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn add_pull(&mut self, pull: Pull) -> u64 {
        let number = self.pulls.keys().last().map_or(1, |last| last + 1);
        self.pulls.insert(number, Pull { updated_at: self.now(), ..pull });
        number
    }

    pub fn pull_mut(&mut self, number: u64) -> &mut Pull {
        let now = self.now();
        let pull = self.pulls.get_mut(&number).unwrap();
        pull.updated_at = now;
        pull
    }

    pub fn add_comment(&mut self, pull: u64, by: &str, body: &str) -> &StoredComment {
        let id = self.next_id();
        let now = self.now();
        let comment = Comment { id, by: by.to_owned(), body: body.to_owned() };
        self.comments.entry(id).or_insert(StoredComment { pull, comment, created_at: now, updated_at: now })
    }

    pub fn set_status(&mut self, commit: &str, status: Status) {
        self.statuses.entry(commit.to_owned()).or_default().insert(status.context.clone(), status);
    }

    /// The latest status of each context on the pull request's head.
    pub fn statuses_of(&self, pull: &Pull) -> impl Iterator<Item = &Status> {
        self.statuses.get(&pull.head).into_iter().flat_map(|latest| latest.values())
    }

    /// All check runs on the pull request's head, oldest first.
    pub fn check_runs_of(&self, pull: &Pull) -> impl Iterator<Item = &CheckRun> {
        self.check_runs.iter().filter(|run| run.commit == pull.head)
    }

    pub fn comments_on(&self, pull: u64) -> impl Iterator<Item = &StoredComment> {
        self.comments.values().filter(move |posted| posted.pull == pull)
    }
}

impl Pull {
    pub fn new(branch: &str, base: &str) -> Self {
        Self { branch: branch.to_owned(), base: base.to_owned(), ..Self::default() }
    }

    pub fn writers_latest_reviews(&self) -> impl Iterator<Item = &Review> {
        WRITERS.iter().filter_map(|writer| self.reviews.values().rfind(|review| review.by == *writer))
    }

    pub fn to_json(&self, number: u64, repository: &Repository) -> Value {
        let fork = Repository { id: 999, full_name: "stranger/infra".to_owned(), ..repository.clone() };
        json!({
            "number": number,
            "html_url": format!("https://github.test/{REPOSITORY}/pull/{number}"),
            "user": { "login": "author" },
            "state": if self.is_closed { "closed" } else { "open" },
            "draft": self.is_draft,
            "labels": self.labels.iter().map(|name| json!({ "name": name })).collect::<Vec<_>>(),
            "merged": self.merge_commit.is_some(),
            "merge_commit_sha": self.merge_commit,
            "head": { "ref": self.branch, "sha": self.head, "repo": if self.is_fork { &fork } else { repository } },
            "base": { "ref": self.base, "repo": repository },
            "updated_at": self.updated_at,
            "closed_at": self.is_closed.then_some(self.updated_at),
        })
    }
}

impl Review {
    pub fn to_json(&self) -> Value {
        let Self { id, by, state, commit, at } = self;
        with_links(
            json!({ "id": id, "user": user(by), "state": state, "commit_id": commit, "submitted_at": at }),
            "html",
        )
    }
}

impl StoredComment {
    pub fn to_json(&self) -> Value {
        let Self { comment: Comment { id, by, body }, created_at, updated_at, .. } = self;
        let fields =
            json!({ "id": id, "user": user(by), "body": body, "created_at": created_at, "updated_at": updated_at });
        with_links(fields, "html")
    }
}
