//! What the bot has been given on GitHub, for `plangate doctor`.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::{
    domain::base::Repo,
    fault::Fault,
    forge::{MissingPermissions, api::Api, common},
};

/// Comments on pull requests reach an App only if it may read issues.
const OF_AN_APP: [(&str, &str, &str); 4] = [
    ("contents", "read", "Contents"),
    ("issues", "read", "Issues"),
    ("pull_requests", "write", "Pull requests"),
    ("statuses", "write", "Commit statuses"),
];

/// The permissions that only some feature needs, each with its level and with what `doctor` says if it is missing.
const OPTIONAL_FOR_AN_APP: [(&str, &str, &str); 5] = [
    ("checks", "read", "the requirement `mergeable` cannot see check runs: give the App Checks: read"),
    ("actions", "read", "the requirement `mergeable` cannot see required workflows: give the App Actions: read"),
    ("members", "read", "nobody would count as a member of a team: give the App the organization's Members: read"),
    ("contents", "write", "automerge cannot merge: give the App Contents: write"),
    ("issues", "write", "a scan for drift cannot open its issue: give the App Issues: write"),
];
const APP_CANNOT_SEE_MERGE_QUEUES: &str =
    "a merge queue would get no statuses: give the App Merge queues: read, and the event merge_group";
const TOKEN_CANNOT_READ_CHECKS: &str =
    "the requirement `mergeable` cannot see check runs with a fine-grained token: use a GitHub App or a classic token";
const TOKEN_CANNOT_READ_TEAMS: &str =
    "nobody would count as a member of a team: give the token Members: read, or the scope read:org";

pub async fn owners_with(app: &Api) -> Result<Vec<String>, Fault> {
    let installations: Vec<Value> = app.list("/app/installations").await?;
    Ok(installations.iter().filter_map(|found| found["account"]["login"].as_str()).map(str::to_owned).collect())
}

pub async fn repositories_of(installation: &Api, host: &str) -> Result<Vec<Repo>, Fault> {
    let page: Value = installation.get("/installation/repositories?per_page=100").await?.json()?;
    Ok(common::named_in(&page["repositories"], host))
}

pub async fn missing_for_app(app: &Api, repo: &Repo) -> Result<MissingPermissions, Fault> {
    let Some(installation) = app.get(&format!("{}/installation", common::repo_route(repo))).await?.found::<Value>()?
    else {
        return Ok(MissingPermissions::required(["an installation of the App"]));
    };
    let lacks = |key: &str, level: &str| {
        ![level, "write"].contains(&installation["permissions"][key].as_str().unwrap_or_default())
    };
    let permissions =
        OF_AN_APP.iter().filter(|(key, level, _)| lacks(key, level)).map(|(_, level, name)| format!("{name}: {level}"));
    let is_sent = |event: &&str| installation["events"].as_array().is_some_and(|events| events.contains(&json!(event)));
    let events = ["pull_request", "issue_comment"].into_iter().filter(|event| !is_sent(event));
    let mut missing = MissingPermissions::required(permissions.chain(events.map(|event| format!("the event {event}"))));
    let optional = OPTIONAL_FOR_AN_APP.into_iter().filter(|(key, level, _)| lacks(key, level));
    missing.optional.extend(optional.map(|(.., advice)| advice));
    if !is_sent(&"merge_group") {
        missing.optional.push(APP_CANNOT_SEE_MERGE_QUEUES);
    }
    Ok(missing)
}

/// GitHub does not list what a token may do. But it checks that before it reads a request, so an empty one tells.
pub async fn missing_for_token(api: &Api, repo: &Repo) -> Result<MissingPermissions, Fault> {
    let route = common::repo_route(repo);
    let about = api.get(&route).await?.found::<Value>()?.unwrap_or_default();
    if about["permissions"]["push"] != true {
        return Ok(MissingPermissions::required(["write access"]));
    }
    let mut missing = MissingPermissions::default();
    for (rest, name) in [("pulls".to_owned(), "Pull requests"), (format!("statuses/{:040}", 0), "Commit statuses")] {
        if api.send(Method::POST, &format!("{route}/{rest}"), Some(&json!({}))).await?.status == StatusCode::FORBIDDEN {
            missing.required.push(format!("{name}: write"));
        }
    }
    let branch = common::segment(about["default_branch"].as_str().unwrap_or("HEAD"));
    if api.get(&format!("{route}/commits/{branch}/check-runs?per_page=1")).await?.status == StatusCode::FORBIDDEN {
        missing.optional.push(TOKEN_CANNOT_READ_CHECKS);
    }
    if about["owner"]["type"] == "Organization"
        && !api.get(&format!("/orgs/{}/teams?per_page=1", repo.owner())).await?.status.is_success()
    {
        missing.optional.push(TOKEN_CANNOT_READ_TEAMS);
    }
    Ok(missing)
}
