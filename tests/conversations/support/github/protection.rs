//! Branch protection: what GitHub says about merging a pull request, and the merge that the bot may ask for.

use axum::{
    Json,
    extract::{Path, State},
    http::{StatusCode, Uri},
    response::Response,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    REPOSITORY,
    records::{Pull, Records},
    rest::{NOT_FOUND, Outcome, Problem, Shared, page},
};
use crate::support::machine::{isolated, run};

#[derive(Default)]
pub struct Protection {
    pub required_checks: Vec<String>,
    /// The approvals that a ruleset requires. That ruleset also requires every conversation to be resolved.
    pub required_approvals: Option<usize>,
    pub forbidden_methods: Vec<String>,
    /// How many more merges will meet a base that has just moved.
    pub races_to_lose: usize,
    /// How many more times a pull request will be read before its `mergeable_state` is known.
    pub reads_until_known: usize,
}

#[derive(Deserialize)]
pub struct MergeRequest {
    sha: Option<String>,
    merge_method: Option<String>,
}

impl Records {
    /// GitHub's `mergeable_state`. Being a draft does not change that state.
    pub fn mergeable_state(&self, pull: &Pull) -> &'static str {
        let has_passed = |name: &String| {
            let latest_run = self.check_runs_of(pull).filter(|run| run.name == *name).last();
            latest_run.is_some_and(|run| run.conclusion == "SUCCESS")
                || self.statuses_of(pull).any(|status| status.context == *name && status.state == "success")
        };
        let approvals = pull.writers_latest_reviews().filter(|review| review.state == "APPROVED").count();
        let lacks_reviews =
            self.protection.required_approvals.is_some_and(|required| approvals < required || pull.has_open_thread);
        if lacks_reviews || !self.protection.required_checks.iter().all(has_passed) {
            "blocked"
        } else if self.statuses_of(pull).any(|status| status.state != "success") {
            "unstable"
        } else {
            "clean"
        }
    }
}

pub async fn branch(State(site): Shared) -> Json<Value> {
    Json(
        json!({ "protection": { "required_status_checks": { "contexts": site.records().protection.required_checks } } }),
    )
}

/// The rule about reviews is on the second page.
pub async fn rules(State(site): Shared, uri: Uri) -> Response {
    let reviews = site.records().protection.required_approvals.map(|count| {
        let parameters = json!({ "required_approving_review_count": count, "required_review_thread_resolution": true });
        json!({ "type": "pull_request", "parameters": parameters })
    });
    let others = [json!({ "type": "deletion" }), json!({ "type": "update", "parameters": {} })];
    page(&uri, others.into_iter().chain(reviews))
}

pub async fn check_runs(State(site): Shared) -> Outcome {
    if site.records().token_is_fine_grained {
        return Err(Problem(StatusCode::FORBIDDEN, "Resource not accessible by personal access token"));
    }
    Ok(Json(json!({ "total_count": 0, "check_runs": [] })))
}

/// Whatever the method, the base is moved to the head, and no webhook follows.
pub async fn merge(State(site): Shared, Path(number): Path<u64>, Json(request): Json<MergeRequest>) -> Outcome {
    let git = |args: &[&str]| run(isolated("git", &site.folder).arg(format!("--git-dir={REPOSITORY}.git")).args(args));
    let mut records = site.records();
    if count_down(&mut records.protection.races_to_lose) {
        return Err(Problem(
            StatusCode::METHOD_NOT_ALLOWED,
            "Base branch was modified. Review and try the merge again.",
        ));
    }
    let pull = records.pulls.get(&number).ok_or(NOT_FOUND)?;
    let tip = git(&["rev-parse", &pull.branch]);
    let method = request.merge_method.unwrap_or("merge".to_owned());
    if request.sha.is_some_and(|sha| sha != tip) {
        return Err(Problem(StatusCode::CONFLICT, "Head branch was modified. Review and try the merge again."));
    }
    if pull.is_closed || pull.is_draft || records.mergeable_state(pull) == "blocked" {
        return Err(Problem(StatusCode::METHOD_NOT_ALLOWED, "Pull Request is not mergeable"));
    }
    if records.protection.forbidden_methods.contains(&method) {
        let message = match method.as_str() {
            "squash" => "Squash merges are not allowed on this repository.",
            "rebase" => "Rebase merges are not allowed on this repository.",
            _ => "Merge commits are not allowed on this repository.",
        };
        return Err(Problem(StatusCode::METHOD_NOT_ALLOWED, message));
    }
    git(&["update-ref", &format!("refs/heads/{}", pull.base), &tip]);
    let pull = records.pull_mut(number);
    pull.is_closed = true;
    pull.merge_commit = Some(tip.clone());
    pull.bots_merge_method = Some(method);
    Ok(Json(json!({ "merged": true, "sha": tip })))
}

/// Takes one off `count`, and says whether there was one to take.
pub fn count_down(count: &mut usize) -> bool {
    count.checked_sub(1).map(|less| *count = less).is_some()
}
