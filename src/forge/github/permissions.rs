//! What the bot has been given on GitHub, for `plangate doctor`.

use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, if_found, status_error};
use crate::{
    domain::base::Repo,
    fault::Fault,
    forge::{MissingPermissions, client::url_encode, shared::repo_route},
};

/// Each permission's key, level, and name in GitHub's settings. Comments on pull requests reach an App only if the App
/// may read issues.
const REQUIRED_FOR_AN_APP: [(&str, &str, &str); 4] = [
    ("contents", "read", "Contents"),
    ("issues", "read", "Issues"),
    ("pull_requests", "write", "Pull requests"),
    ("statuses", "write", "Commit statuses"),
];

/// The permissions that only some feature needs, each with its level and with the advice that `doctor` gives.
const OPTIONAL_FOR_AN_APP: [(&str, &str, &str); 5] = [
    ("checks", "read", "the requirement `mergeable` cannot see check runs: give the App Checks: read"),
    ("actions", "read", "the requirement `mergeable` cannot see required workflows: give the App Actions: read"),
    ("members", "read", "nobody would count as a member of a team: give the App the organization's Members: read"),
    ("contents", "write", "automerge cannot merge: give the App Contents: write"),
    ("issues", "write", "a scan for drift cannot open its issue: give the App Issues: write"),
];
const APP_GETS_NO_PUSHES: &str =
    "a push to a base branch is noticed only by the next poll: give the App the event push";
const APP_CANNOT_SEE_MERGE_QUEUES: &str =
    "a merge queue would get no statuses: give the App Merge queues: read, and the event merge_group";
const TOKEN_CANNOT_READ_CHECKS: &str =
    "the requirement `mergeable` cannot see check runs with a fine-grained token: use a GitHub App or a classic token";
const TOKEN_CANNOT_READ_TEAMS: &str =
    "nobody would count as a member of a team: give the token Members: read, or the scope read:org";

/// octocrab's `Repository` refuses a licence without an `spdx_id`, which GitHub's schema allows.
#[derive(Deserialize)]
pub struct Repository {
    pub full_name: Option<String>,
    default_branch: Option<String>,
    #[serde(default)]
    permissions: Value,
    #[serde(default)]
    owner: Value,
}

/// The users and organizations that have installed the App. octocrab's `Installation` refuses that of an enterprise.
pub async fn installation_owners(app: &Api) -> Result<Vec<String>, Fault> {
    let installations: Vec<Value> = app.all_pages(app.first_page("/app/installations").await?).await?;
    Ok(installations.iter().filter_map(|found| found["account"]["login"].as_str()).map(str::to_owned).collect())
}

pub async fn installation_repositories(api: &Api) -> Result<Vec<Repository>, Fault> {
    Ok(api.first_page("/installation/repositories").await?.items)
}

pub async fn user_repositories(api: &Api) -> Result<Vec<Repository>, Fault> {
    Ok(api.first_page("/user/repos").await?.items)
}

pub async fn missing_for_app(app: &Api, repo: &Repo) -> Result<MissingPermissions, Fault> {
    // octocrab's `Installation` lacks the permissions `pull_requests` and `members`.
    let Some(installation) = if_found(app.get::<Value>(&format!("{}/installation", repo_route(repo))).await)? else {
        return Ok(MissingPermissions::required("an installation of the App"));
    };
    let has_permission =
        |key: &str, level: &str| [level, "write"].iter().any(|enough| installation["permissions"][key] == *enough);
    let has_event =
        |event: &str| installation["events"].as_array().is_some_and(|events| events.contains(&json!(event)));
    let mut missing = MissingPermissions::default();
    for (key, level, name) in REQUIRED_FOR_AN_APP {
        if !has_permission(key, level) {
            missing.required.push(format!("{name}: {level}"));
        }
    }
    for event in ["pull_request", "issue_comment"] {
        if !has_event(event) {
            missing.required.push(format!("the event {event}"));
        }
    }
    for (key, level, advice) in OPTIONAL_FOR_AN_APP {
        if !has_permission(key, level) {
            missing.optional.push(advice);
        }
    }
    if !has_event("push") {
        missing.optional.push(APP_GETS_NO_PUSHES);
    }
    if !has_event("merge_group") {
        missing.optional.push(APP_CANNOT_SEE_MERGE_QUEUES);
    }
    Ok(missing)
}

/// GitHub does not list what a token may do. But GitHub checks the permission before it reads a request's body, so an
/// empty body tests a permission and changes nothing.
pub async fn missing_for_token(api: &Api, repo: &Repo) -> Result<MissingPermissions, Fault> {
    let repository = if_found(api.get::<Repository>(&repo_route(repo)).await)?;
    let Some(repository) = repository.filter(|found| found.permissions["push"] == true) else {
        return Ok(MissingPermissions::required("write access"));
    };
    let route = repo_route(repo);
    let mut missing = MissingPermissions::default();
    for (resource, name) in [("pulls".to_owned(), "Pull requests"), (format!("statuses/{:040}", 0), "Commit statuses")]
    {
        let probe = api.octocrab.post(format!("{route}/{resource}"), Some(&json!({}))).await;
        if refusal_status(probe)? == Some(StatusCode::FORBIDDEN) {
            missing.required.push(format!("{name}: write"));
        }
    }
    let branch = url_encode(repository.default_branch.as_deref().unwrap_or("HEAD"));
    let check_runs = api.get(&format!("{route}/commits/{branch}/check-runs?per_page=1")).await;
    if refusal_status(check_runs)? == Some(StatusCode::FORBIDDEN) {
        missing.optional.push(TOKEN_CANNOT_READ_CHECKS);
    }
    if repository.owner["type"] == "Organization"
        && refusal_status(api.get(&format!("/orgs/{}/teams?per_page=1", repo.owner())).await)?.is_some()
    {
        missing.optional.push(TOKEN_CANNOT_READ_TEAMS);
    }
    Ok(missing)
}

/// The status with which GitHub has refused a request, or `None` if the request succeeded.
fn refusal_status(result: octocrab::Result<Value>) -> Result<Option<StatusCode>, Fault> {
    let Err(error) = result else { return Ok(None) };
    match status_error(&error) {
        Some(refusal) => Ok(Some(refusal.status)),
        None => Err(error.into()),
    }
}
