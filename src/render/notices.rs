//! An apply's result, for Slack and for other programs.

use serde_json::{Value, json};

use crate::domain::{
    account::{Account, ForgeKind},
    errand::Notice,
    names::Login,
    pull::PullState,
};

pub fn notice_for_slack(Notice { pull, root, by, succeeded }: &Notice) -> String {
    // Slack mentions and links only between angle brackets.
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let code = |text: &str| format!("`{}`", escaped(text).replace('`', "'"));
    let (repo, result) = (pull.id.repo.full_name(), if *succeeded { "succeeded" } else { "*failed*" });
    let place = match pull.details.number {
        Some(number) => format!("<{}|{repo}#{number}>", escaped(&pull.details.url)),
        None => format!("{repo}, through the API"),
    };
    let asker = by.as_ref().map(|by| format!(", asked for by {}", code(by.as_str()))).unwrap_or_default();
    format!("The apply of {} {result} in {place}{asker}.", code(&root.to_string()))
}

/// In Atlantis's shape, but with no token in `CloneURL`.
pub fn notice_as_json(Notice { pull, root, by, succeeded }: &Notice, account: &Account) -> Value {
    let (repo, url) = (&pull.id.repo, account.clone_url(&pull.id.repo));
    let kind = match account.kind {
        ForgeKind::GitHub => 0,
        ForgeKind::Gitea => 5,
    };
    let repo = json!({
        "FullName": repo.full_name(),
        "Owner": repo.owner(),
        "Name": repo.name(),
        "CloneURL": url,
        "SanitizedCloneURL": url,
        "VCSHost": { "Hostname": repo.host(), "Type": kind },
    });
    json!({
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
    })
}
