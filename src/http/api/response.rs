//! The API's responses, in Atlantis's JSON formats.

use std::collections::BTreeMap;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::{
    domain::{
        base::{Login, Repo},
        records::{ApiAction, Hold, RootLine},
        terraform::RootId,
    },
    fault::{Failure, Fault},
    handlers::api_requests::ApiRefusal,
    render,
};

pub struct ApiError(pub StatusCode, pub String);

/// The result of an API request for one root.
enum RootResult {
    Planned(String),
    Applied(String),
    /// The engine has failed.
    Error(String),
    /// The run was refused, or did not finish.
    Failure(String),
}

pub fn bad_request(cause: impl std::fmt::Display) -> ApiError {
    ApiError(StatusCode::BAD_REQUEST, format!("{cause:#}"))
}

pub fn results_response(action: ApiAction, lines: &BTreeMap<RootId, RootLine>) -> Response {
    let results: Vec<_> = lines.iter().map(|(root, line)| (root, RootResult::of(action, root, line))).collect();
    let succeeded = results.iter().all(|(_, result)| matches!(result, RootResult::Planned(_) | RootResult::Applied(_)));
    let results: Vec<_> = results.into_iter().map(|(root, result)| result.into_json(action, root)).collect();
    let body = json!({ "Error": null, "Failure": "", "PlansDeleted": false, "ProjectResults": results });
    (if succeeded { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }, Json(body)).into_response()
}

pub fn hold_as_json(hold: &Hold, repo: &Repo, pull_url: &str) -> Value {
    let (repo, root) = (repo.full_name(), &hold.root);
    let name = root.name.as_deref().unwrap_or_default();
    json!({
        "Name": format!("{repo}/{}/{}/{name}", root.dir, root.workspace),
        "ProjectName": name,
        "ProjectRepo": repo,
        "ProjectRepoPath": root.dir,
        "PullID": hold.holder.number.to_string(),
        "Page": format!("/pulls/{}/{}", hold.holder.repo, hold.holder.number),
        "PullURL": pull_url,
        "User": hold.by.as_ref().map_or("", Login::as_str),
        "Workspace": root.workspace,
        "Time": hold.since,
    })
}

impl RootResult {
    fn of(action: ApiAction, root: &RootId, line: &RootLine) -> Self {
        match (line, line.shown(), action) {
            (RootLine::Applied { text, .. }, ..) => Self::Applied(text.clone()),
            (_, Some(shown), ApiAction::Plan) => Self::Planned(shown.outline.text()),
            (_, Some(shown), ApiAction::Apply) if !shown.plan.has_changes() => Self::Applied(shown.outline.text()),
            (RootLine::PlanFailed { text } | RootLine::ApplyFailed { text, rescued: None }, ..) => {
                Self::Error(text.clone())
            }
            _ => Self::Failure(render::root_as_text(root, line)),
        }
    }

    fn into_json(self, action: ApiAction, root: &RootId) -> Value {
        let mut result = json!({
            "Command": u8::from(action == ApiAction::Plan),
            "SubCommand": "",
            "RepoRelDir": root.dir,
            "Workspace": root.workspace,
            "ProjectName": root.name.as_deref().unwrap_or_default(),
            "SilencePRComments": null,
            "Error": null,
            "Failure": "",
            "PlanSuccess": null,
            "PolicyCheckResults": null,
            "ApplySuccess": "",
            "VersionSuccess": "",
            "ImportSuccess": null,
            "StateRmSuccess": null,
        });
        let (key, value) = match self {
            Self::Planned(text) => (
                "PlanSuccess",
                json!({ "TerraformOutput": text, "LockURL": "", "RePlanCmd": "", "ApplyCmd": "", "MergedAgain": false }),
            ),
            Self::Applied(text) => ("ApplySuccess", text.into()),
            Self::Error(text) => ("Error", text.into()),
            Self::Failure(text) => ("Failure", text.into()),
        };
        result[key] = value;
        result
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Outage { cause, .. } => Self(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}; try again later")),
            Fault::Broken(cause) => Self(StatusCode::BAD_REQUEST, cause),
        }
    }
}

impl From<Failure<ApiRefusal>> for ApiError {
    fn from(failure: Failure<ApiRefusal>) -> Self {
        match failure {
            Failure::User(refusal) => refusal.into(),
            Failure::Fault(fault) => fault.into(),
        }
    }
}

impl From<ApiRefusal> for ApiError {
    fn from(refusal: ApiRefusal) -> Self {
        match refusal {
            ApiRefusal::NotAllowlisted => {
                Self(StatusCode::FORBIDDEN, "the repository is not in the server's --repo-allowlist".into())
            }
            ApiRefusal::Fork => Self(
                StatusCode::FORBIDDEN,
                "the pull request is from a fork: start the server with --allow-fork-prs to plan it".into(),
            ),
            ApiRefusal::Closed => {
                Self(StatusCode::BAD_REQUEST, "the pull request is closed: reopen it, or leave PR out".into())
            }
            ApiRefusal::NoSuchRoot(asked) => {
                Self(StatusCode::BAD_REQUEST, format!("no root matches {asked}: check Projects and Paths"))
            }
            ApiRefusal::Unplannable(why) => {
                Self(StatusCode::BAD_REQUEST, render::unplannable(&why, render::Spelling::default()))
            }
        }
    }
}
