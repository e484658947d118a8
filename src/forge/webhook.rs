//! Webhooks in GitHub's form, which Gitea shares but for two header names and one letter.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use sha2::Sha256;

use super::{Rejection, Thread, Webhook, api::header, common::User};
use crate::domain::{
    account::Account,
    event::{Comment, Event, Push},
    names::{CommentId, Number, PullId, Sha},
    plan::Digest,
};

#[derive(Deserialize)]
struct Repository {
    #[serde(default)]
    full_name: String,
}

#[derive(Deserialize)]
struct PullPayload {
    action: String,
    pull_request: Pull,
    repository: Repository,
    sender: User,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    sha: Sha,
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct CommentPayload {
    action: String,
    issue: Issue,
    comment: IssueComment,
    repository: Repository,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct IssueComment {
    id: CommentId,
    user: User,
    body: String,
    created_at: Timestamp,
}

/// `brand` is the forge's name in its headers, as in `X-Gitea-Event`.
pub fn read(account: &Account, brand: &str, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
    verify(account, headers, body).ok_or(Rejection::Signature)?;
    let required =
        |name: String| header(headers, &name).ok_or_else(|| Rejection::Malformed(format!("it has no {name} header")));
    let pull_id = |repository: Repository, number| {
        let repo = format!("{}/{}", account.host(), repository.full_name).parse().map_err(malformed)?;
        Ok(PullId { repo, number: Number::Pull(number) })
    };
    let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    let json = form.as_ref().map_or(body, |(_, payload)| payload.as_bytes());
    match required(format!("x-{brand}-event"))? {
        kind @ ("pull_request" | "pull_request_review") => {
            let PullPayload { action, pull_request, repository, sender } = parse(json)?;
            let is_at_home = pull_request.head.repo.as_ref().is_some_and(|repo| repo.full_name == repository.full_name);
            let event = match action.as_str() {
                "submitted" => Event::Reviewed(sender.login),
                _ if kind == "pull_request_review" => return Ok(None),
                "opened" if is_at_home => Event::Opened(pull_request.head.sha),
                "synchronize" | "synchronized" => Event::Pushed(Push { head: pull_request.head.sha, by: sender.login }),
                "opened" | "reopened" | "closed" | "edited" | "ready_for_review" => Event::Changed,
                "unlabeled" | "label_updated" | "label_cleared" => Event::Changed,
                _ => return Ok(None),
            };
            let key = Digest::of([account.host(), required(format!("x-{brand}-delivery"))?]).as_str().to_owned();
            Ok(Some(Webhook { key, thread: Thread::Pull(pull_id(repository, pull_request.number)?), event }))
        }
        "issue_comment" => {
            let CommentPayload { action, issue, comment, repository } = parse(json)?;
            if action != "created" || comment.user.login == account.user {
                return Ok(None);
            }
            let pull = pull_id(repository, issue.number)?;
            // Not the delivery id: it is not signed, and Gitea gives a replay a new one.
            let key = format!("{pull}/comment/{}", comment.id.0);
            let comment = Comment {
                id: comment.id,
                by: comment.user.login,
                at: comment.created_at,
                body: comment.body,
                button: None,
            };
            let thread = if issue.pull_request.is_some() { Thread::Pull(pull) } else { Thread::Issue(pull) };
            Ok(Some(Webhook { key, thread, event: Event::Commented(comment) }))
        }
        _ => parse::<IgnoredAny>(json).map(|_| None),
    }
}

fn verify(account: &Account, headers: &HeaderMap, body: &[u8]) -> Option<()> {
    let signature = header(headers, "x-hub-signature-256").and_then(|text| text.strip_prefix("sha256="));
    let signature = hex::decode(signature.or_else(|| header(headers, "x-gitea-signature"))?).ok()?;
    let mac = Hmac::<Sha256>::new_from_slice(account.webhook_secret.expose_secret().as_bytes()).ok()?;
    mac.chain_update(body).verify_slice(&signature).ok()
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Rejection> {
    serde_json::from_slice(json).map_err(malformed)
}

fn malformed(error: impl ToString) -> Rejection {
    Rejection::Malformed(error.to_string())
}
