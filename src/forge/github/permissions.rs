//! What the bot has been given on GitHub, for `plangate doctor`.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::{
    domain::names::Repo,
    fault::Fault,
    forge::{api::Api, common},
};

/// Comments on pull requests reach an App only if it may read issues.
const OF_AN_APP: [(&str, &str, &str); 4] = [
    ("contents", "read", "Contents"),
    ("issues", "read", "Issues"),
    ("pull_requests", "write", "Pull requests"),
    ("statuses", "write", "Commit statuses"),
];

pub async fn owners_with(app: &Api) -> Result<Vec<String>, Fault> {
    let installations: Vec<Value> = app.list("/app/installations").await?;
    Ok(installations.iter().filter_map(|found| found["account"]["login"].as_str()).map(str::to_owned).collect())
}

pub async fn repositories_of(installation: &Api, host: &str) -> Result<Vec<Repo>, Fault> {
    let page: Value = installation.get("/installation/repositories?per_page=100").await?.json()?;
    Ok(common::named_in(&page["repositories"], host))
}

pub async fn missing_for_app(app: &Api, repo: &Repo) -> Result<Vec<String>, Fault> {
    let Some(installation) = app.get(&format!("{}/installation", common::repo_route(repo))).await?.found::<Value>()?
    else {
        return Ok(vec!["an installation of the App".to_owned()]);
    };
    let lacks = |key: &str, level: &str| {
        ![level, "write"].contains(&installation["permissions"][key].as_str().unwrap_or_default())
    };
    let permissions =
        OF_AN_APP.iter().filter(|(key, level, _)| lacks(key, level)).map(|(_, level, name)| format!("{name}: {level}"));
    let is_sent = |event: &&str| installation["events"].as_array().is_some_and(|events| events.contains(&json!(event)));
    let events = ["pull_request", "issue_comment"].into_iter().filter(|event| !is_sent(event));
    Ok(permissions.chain(events.map(|event| format!("the event {event}"))).collect())
}

/// GitHub does not list what a token may do. But it checks that before it reads a request, so an empty one tells.
pub async fn missing_for_token(api: &Api, repo: &Repo) -> Result<Vec<String>, Fault> {
    let (route, mut missing) = (common::repo_route(repo), Vec::new());
    if api.get(&route).await?.found::<Value>()?.is_none_or(|found| found["permissions"]["push"] != true) {
        return Ok(vec!["write access".to_owned()]);
    }
    for (rest, name) in [("pulls".to_owned(), "Pull requests"), (format!("statuses/{:040}", 0), "Commit statuses")] {
        if api.send(Method::POST, &format!("{route}/{rest}"), Some(&json!({}))).await?.status == StatusCode::FORBIDDEN {
            missing.push(format!("{name}: write"));
        }
    }
    Ok(missing)
}
