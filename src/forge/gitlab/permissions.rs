//! What `plangate doctor` asks GitLab: about the bot's token, its role, and a project's webhooks.

use http::StatusCode;
use jiff::civil::Date;
use serde::Deserialize;

use super::{
    api::{Api, User, project_route},
    members::{self, DEVELOPER, MAINTAINER},
    projects::{self, Project},
};
use crate::{
    domain::{base::Repo, pull::DeployFreeze},
    fault::Fault,
    forge::MissingPermissions,
};

#[derive(Deserialize)]
pub struct Token {
    scopes: Vec<String>,
    pub expires_at: Option<Date>,
}

#[derive(Deserialize)]
struct Features {
    builds_access_level: Option<String>,
    issues_access_level: Option<String>,
}

#[derive(Deserialize)]
struct Hook {
    url: String,
    push_events: bool,
    merge_requests_events: bool,
    note_events: bool,
    pipeline_events: bool,
    /// This is `executable` unless GitLab has turned the webhook off for failing.
    alert_status: Option<String>,
}

/// `None` for an OAuth token, which GitLab does not describe.
pub async fn token(api: &Api) -> Result<Option<Token>, Fault> {
    let response = api.get("/personal_access_tokens/self").await?;
    if response.status == StatusCode::BAD_REQUEST { Ok(None) } else { response.json_if_found() }
}

pub async fn repositories(api: &Api, host: &str) -> Result<Vec<Repo>, Fault> {
    let found: Vec<Project> =
        api.get("/projects?membership=true&archived=false&simple=true&per_page=100").await?.json()?;
    found.iter().map(|project| Ok(project.identity(host)?.name)).collect()
}

pub async fn missing(api: &Api, bot: &User, repo: &Repo) -> Result<MissingPermissions, Fault> {
    if token(api).await?.is_some_and(|token| !token.scopes.iter().any(|scope| scope == "api")) {
        return Ok(MissingPermissions::required("a token with the scope api"));
    }
    let role = members::role(api, repo, bot).await?;
    if role < DEVELOPER {
        return Ok(MissingPermissions::required("the role Developer or higher"));
    }
    let features: Features = api.get(&project_route(repo)).await?.json()?;
    let is_off = |level: &Option<String>| level.as_deref() == Some("disabled");
    let mut missing = MissingPermissions::default();
    if is_off(&features.builds_access_level) {
        missing.required.push("a way to set statuses, by turning on the project's feature CI/CD".to_owned());
    }
    if projects::deploy_freezes(api, repo).await?.contains(&DeployFreeze::Hidden) {
        missing.required.push("the role Maintainer, without which it may not read the deploy freezes here".to_owned());
    }
    if role < MAINTAINER {
        missing.optional.push(
            "automerge into a protected branch, statuses on one, and the check of the webhook need the role Maintainer",
        );
    }
    if is_off(&features.issues_access_level) {
        missing.optional.push("drift cannot be reported until the project's feature Issues is turned on");
    }
    Ok(missing)
}

/// Names the events as the webhook's form does. A group's webhook is not among the project's.
pub async fn missing_webhook_events(api: &Api, repo: &Repo, url: &str) -> Result<Option<Vec<&'static str>>, Fault> {
    let mut hooks: Vec<Hook> =
        api.list_if_allowed(&format!("{}/hooks", project_route(repo))).await?.unwrap_or_default();
    hooks.retain(|hook| hook.url.trim_end_matches('/') == url);
    if hooks.is_empty() {
        return Ok(None);
    }
    hooks.retain(|hook| hook.alert_status.as_ref().is_none_or(|status| status == "executable"));
    let events = [
        ("Push events", hooks.iter().any(|hook| hook.push_events)),
        ("Comments", hooks.iter().any(|hook| hook.note_events)),
        ("Merge request events", hooks.iter().any(|hook| hook.merge_requests_events)),
        ("Pipeline events", hooks.iter().any(|hook| hook.pipeline_events)),
    ];
    Ok(Some(events.into_iter().filter(|(_, is_sent)| !is_sent).map(|(name, _)| name).collect()))
}
