//! Branch protection: what GitHub says about merging a pull request, and the merge that the bot may ask for.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    REPOSITORY,
    records::{Pull, Records},
    rest::{NOT_FOUND, Outcome, Problem, Shared},
};
use crate::support::{
    forge::Status,
    machine::{isolated, run},
};

#[derive(Default)]
pub struct Protection {
    pub required_checks: Vec<String>,
    pub forbidden_methods: Vec<String>,
}

#[derive(Deserialize)]
pub struct MergeRequest {
    sha: Option<String>,
    merge_method: Option<String>,
}

impl Records {
    fn checks(&self, pull: &Pull) -> impl Iterator<Item = &Status> {
        self.statuses.get(&pull.head).into_iter().flat_map(|latest| latest.values())
    }

    pub fn mergeable_state(&self, pull: &Pull) -> &'static str {
        let has_passed =
            |name: &String| self.checks(pull).any(|check| check.context == *name && check.state == "success");
        if pull.is_draft {
            "draft"
        } else if !self.protection.required_checks.iter().all(has_passed) {
            "blocked"
        } else if self.checks(pull).any(|check| check.state != "success") {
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

/// Answers the two queries that the bot has. As on GitHub, a required check that has not reported is not in the rollup.
pub async fn graphql(State(site): Shared, Json(request): Json<Value>) -> Outcome {
    let (records, variables) = (site.records(), &request["variables"]);
    if let Some(login) = variables["login"].as_str() {
        let teams = records.teams.iter().filter(|(_, members)| members.iter().any(|member| member == login));
        let nodes: Vec<_> = teams.map(|(slug, _)| json!({ "slug": slug })).collect();
        return Ok(Json(json!({ "data": { "organization": { "teams": { "nodes": nodes } } } })));
    }
    let is_ours = REPOSITORY.split_once('/') == variables["owner"].as_str().zip(variables["name"].as_str());
    let pull = variables["number"].as_u64().filter(|_| is_ours).and_then(|number| records.pulls.get(&number));
    let node = |check: &Status| {
        let is_required = records.protection.required_checks.contains(&check.context);
        json!({ "name": check.context, "result": check.state.to_uppercase(), "isRequired": is_required })
    };
    let nodes: Vec<_> = records.checks(pull.ok_or(NOT_FOUND)?).map(node).collect();
    let rollup =
        (!nodes.is_empty()).then(|| json!({ "contexts": { "pageInfo": { "hasNextPage": false }, "nodes": nodes } }));
    let pull =
        json!({ "reviewDecision": null, "commits": { "nodes": [{ "commit": { "statusCheckRollup": rollup } }] } });
    Ok(Json(json!({ "data": { "repository": { "pullRequest": pull } } })))
}

/// Whatever the method, the base is moved to the head, and no webhook follows.
pub async fn merge(State(site): Shared, Path(number): Path<u64>, Json(request): Json<MergeRequest>) -> Outcome {
    let git = |args: &[&str]| run(isolated("git", &site.folder).arg(format!("--git-dir={REPOSITORY}.git")).args(args));
    let mut records = site.records();
    let pull = records.pulls.get(&number).ok_or(NOT_FOUND)?;
    let (tip, method) = (git(&["rev-parse", &pull.branch]), request.merge_method.unwrap_or("merge".to_owned()));
    if request.sha.is_some_and(|sha| sha != tip) {
        return Err(Problem(StatusCode::CONFLICT, "Head branch was modified. Review and try the merge again."));
    }
    if pull.is_closed || matches!(records.mergeable_state(pull), "draft" | "blocked") {
        return Err(Problem(StatusCode::METHOD_NOT_ALLOWED, "Pull Request is not mergeable"));
    }
    if records.protection.forbidden_methods.contains(&method) {
        return Err(Problem(StatusCode::METHOD_NOT_ALLOWED, "This merge method is not allowed on this repository."));
    }
    git(&["update-ref", &format!("refs/heads/{}", pull.base), &tip]);
    let pull = records.pull_mut(number);
    (pull.is_closed, pull.merge_commit, pull.bots_merge_method) = (true, Some(tip.clone()), Some(method));
    Ok(Json(json!({ "merged": true, "sha": tip })))
}
