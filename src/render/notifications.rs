//! Notifications of applies and drift, as Slack text and as JSON.

use serde_json::{Value, json};

use super::Spelling;
use crate::domain::{
    base::{Login, Repo},
    pull::{Account, PullRequest, PullState},
    records::{ApplyNotice, Drift, DriftMonitor},
    terraform::{Action, RootId},
};

const NO_ROOTS: &str = "No root with a backend is in this environment. Check the environment's name.";

pub struct Notification {
    /// The body for an HTTP recipient.
    pub payload: Value,
    /// The message for a Slack recipient.
    pub text: String,
}

pub fn apply_notification(notice: &ApplyNotice, account: &Account) -> Notification {
    Notification {
        payload: notice_as_json(notice, account),
        text: notice_for_slack(notice, account.kind.terms.pull_sigil),
    }
}

pub fn drift_notification(pull: &PullRequest, monitor: &DriftMonitor) -> Notification {
    let (repo, environment) = (pull.id.repo.full_name(), slack_code(monitor.environment.as_str()));
    let issue = monitor
        .issue
        .as_ref()
        .map(|issue| format!(" See <{}|{repo}#{}>.", escape_for_slack(&issue.url), issue.number))
        .unwrap_or_default();
    let text = if monitor.is_clear() {
        format!("The drift in {environment} of {repo} is gone.")
    } else {
        format!("Drift in {environment} of {repo}: {}.{issue}", super::drift::drift_summary(monitor))
    };
    Notification { payload: drift_as_json(&pull.id.repo, monitor), text }
}

/// Returns a scan's result in Atlantis's JSON format, with extra keys. It lists only the roots with drift or an error.
pub fn drift_as_json(repo: &Repo, monitor: &DriftMonitor) -> Value {
    let project = |(root, drift): &(RootId, Drift)| {
        let name = root.name.as_deref().unwrap_or_default();
        let mut project = json!({ "project_name": name, "path": root.dir, "workspace": root.workspace });
        let about = match drift {
            Drift::Unknown { cause } => json!({ "has_drift": false, "error": cause }),
            Drift::Found { counts, outside, unapplied, .. } => json!({
                "has_drift": true,
                "to_add": counts.count(Action::Add) + counts.count(Action::Replace),
                "to_change": counts.count(Action::Change),
                "to_destroy": counts.count(Action::Destroy) + counts.count(Action::Replace),
                "to_import": counts.count(Action::Import),
                "to_forget": counts.count(Action::Forget),
                "summary": super::root_line::plain_counts(counts),
                "changed_outside": outside,
                "never_applied": unapplied,
            }),
        };
        for (key, value) in about.as_object().into_iter().flatten() {
            project[key] = value.clone();
        }
        project
    };
    let error = match &monitor.unplannable {
        Some(why) => Some(super::unplannable(why, Spelling::default())),
        None => monitor.has_no_roots().then(|| NO_ROOTS.to_owned()),
    };
    let (commit, at) = monitor.scanned.clone().unzip();
    json!({
        "repository": repo.full_name(),
        "environment": monitor.environment,
        "ref": commit,
        "detection_id": monitor.scan_id(repo),
        "checked_at": at,
        "issue_url": monitor.open_issue().map(|issue| &issue.url),
        "error": error,
        "skipped": monitor.skipped.iter().map(|root| &root.dir).collect::<Vec<_>>(),
        "projects_with_drift": monitor.drifted(),
        "total_projects": monitor.roots,
        "projects": monitor.findings.iter().map(project).collect::<Vec<_>>(),
    })
}

/// Slack reads mentions and links only between angle brackets, so escaping those keeps text inert.
fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn slack_code(text: &str) -> String {
    format!("`{}`", escape_for_slack(text).replace('`', "'"))
}

fn notice_for_slack(ApplyNotice { pull, root, by, succeeded, emergency }: &ApplyNotice, sigil: char) -> String {
    let (repo, result) = (pull.id.repo.full_name(), if *succeeded { "succeeded" } else { "*failed*" });
    let place = match pull.details.number {
        Some(number) => format!("<{}|{repo}{sigil}{number}>", escape_for_slack(&pull.details.url)),
        None => format!("{repo}, through the API"),
    };
    let requester = by.as_ref().map(|by| format!(", asked for by {}", slack_code(by.as_str()))).unwrap_or_default();
    let root = slack_code(&root.to_string());
    match emergency {
        Some(reason) => {
            format!("The *emergency* apply of {root} {result} in {place}{requester}. Reason: {}", slack_code(reason))
        }
        None => format!("The apply of {root} {result} in {place}{requester}."),
    }
}

/// Returns the notice in Atlantis's JSON format, but with no token in `CloneURL`.
fn notice_as_json(ApplyNotice { pull, root, by, succeeded, emergency }: &ApplyNotice, account: &Account) -> Value {
    let (repo, url) = (&pull.id.repo, account.clone_url(&pull.id.repo));
    let repo = json!({
        "FullName": repo.full_name(),
        "Owner": repo.owner(),
        "Name": repo.name(),
        "CloneURL": url,
        "SanitizedCloneURL": url,
        "VCSHost": { "Hostname": repo.host(), "Type": account.kind.atlantis_host_type },
    });
    let mut body = json!({
        "Workspace": root.workspace,
        "Directory": root.dir,
        "ProjectName": root.name.as_deref().unwrap_or_default(),
        "Success": succeeded,
        "User": { "Username": by.as_ref().map_or("", Login::as_str), "Teams": null },
        "Repo": repo,
        "Pull": {
            "Num": pull.details.number.unwrap_or_default(),
            "HeadCommit": pull.head,
            "URL": pull.details.url,
            "HeadBranch": pull.details.head_branch,
            "BaseBranch": pull.base,
            "Author": pull.author,
            "State": u8::from(!matches!(pull.state, PullState::Open | PullState::Draft)),
            "BaseRepo": repo,
        },
    });
    if let Some(reason) = emergency {
        body["EmergencyReason"] = json!(reason);
    }
    body
}
