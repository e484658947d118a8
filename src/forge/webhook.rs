//! Webhooks, which GitHub and Gitea send in nearly the same form.

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use sha2::Sha256;

use super::{
    Rejection, Thread, Webhook,
    api::header,
    common::{self, User},
};
use crate::domain::{
    base::{CommentId, Digest, Sha, SubjectId, SubjectNumber},
    pull::{Account, ForgeKind, PullOrigin},
    records::{Comment, Event, Push},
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
    #[serde(default, rename = "ref")]
    branch: String,
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct MergeGroupPayload {
    action: String,
    merge_group: MergeGroup,
    repository: Repository,
}

/// The commit that a merge queue has made of one pull request, on top of those before it in the queue.
#[derive(Deserialize)]
struct MergeGroup {
    head_sha: Sha,
    head_ref: String,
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

pub fn read(account: &Account, headers: &HeaderMap, body: &[u8]) -> Result<Option<Webhook>, Rejection> {
    let json = payload(body);
    // Of a form, GitHub signs the whole body and Gitea only the JSON in it.
    let (brand, signed) = match account.kind {
        ForgeKind::GitHub => ("github", body),
        ForgeKind::Gitea => ("gitea", &*json),
    };
    verify(account, headers, signed).ok_or(Rejection::Signature)?;
    let required =
        |name: String| header(headers, &name).ok_or_else(|| Rejection::Malformed(format!("it has no {name} header")));
    let pull_id = |repository: Repository, number| {
        let repo = format!("{}/{}", account.host(), repository.full_name).parse().map_err(malformed)?;
        Ok(SubjectId { repo, number: SubjectNumber::Pull(number) })
    };
    let delivery = || Ok(Digest::of([account.host(), required(format!("x-{brand}-delivery"))?]).as_str().to_owned());
    let (key, thread, event) = match required(format!("x-{brand}-event"))? {
        kind @ ("pull_request" | "pull_request_review") => {
            let PullPayload { action, pull_request, repository, sender } = parse(&json)?;
            let Pull { number, head } = pull_request;
            let is_in_base_repo = head.repo.is_some_and(|repo| repo.full_name == repository.full_name);
            let event = match action.as_str() {
                "submitted" => Event::Reviewed(sender.login),
                _ if kind == "pull_request_review" => return Ok(None),
                "opened" if common::origin(is_in_base_repo, &head.branch) == PullOrigin::SameRepo => {
                    Event::Opened(head.sha)
                }
                "synchronize" | "synchronized" => Event::Pushed(Push { head: head.sha, by: sender.login }),
                "opened" | "reopened" | "closed" | "edited" | "ready_for_review" => Event::Changed,
                "unlabeled" | "label_updated" | "label_cleared" => Event::Changed,
                _ => return Ok(None),
            };
            (delivery()?, Thread::Pull(pull_id(repository, number)?), event)
        }
        "merge_group" => {
            let MergeGroupPayload { action, merge_group, repository } = parse(&json)?;
            let number = merge_group.pull_number().ok_or_else(|| malformed("its head_ref names no pull request"))?;
            let event = match action.as_str() {
                "checks_requested" => Event::EnteredMergeQueue(merge_group.head_sha),
                "destroyed" => Event::LeftMergeQueue(merge_group.head_sha),
                _ => return Ok(None),
            };
            (delivery()?, Thread::Pull(pull_id(repository, number)?), event)
        }
        "issue_comment" => {
            let CommentPayload { action, issue, comment, repository } = parse(&json)?;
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
            (key, thread, Event::Commented(comment))
        }
        _ => return parse::<IgnoredAny>(&json).map(|_| None),
    };
    Ok(Some(Webhook { key, signed: Digest::of([signed]), thread, event }))
}

impl MergeGroup {
    /// The ref is the only place that names it, as in `refs/heads/gh-readonly-queue/main/pr-12-COMMIT`.
    fn pull_number(&self) -> Option<u64> {
        let (_, name) = self.head_ref.rsplit_once("/pr-")?;
        name.split('-').next()?.parse().ok()
    }
}

/// The event's JSON, which is the whole body or a form's field `payload`.
fn payload(body: &[u8]) -> Cow<'_, [u8]> {
    if body.starts_with(b"payload=")
        && let Some((_, json)) = url::form_urlencoded::parse(body).next()
    {
        return Cow::Owned(json.into_owned().into_bytes());
    }
    Cow::Borrowed(body)
}

fn verify(account: &Account, headers: &HeaderMap, signed: &[u8]) -> Option<()> {
    let signature = header(headers, "x-hub-signature-256").and_then(|text| text.strip_prefix("sha256="));
    let signature = hex::decode(signature.or_else(|| header(headers, "x-gitea-signature"))?).ok()?;
    let mac = Hmac::<Sha256>::new_from_slice(account.webhook_secret.expose_secret().as_bytes()).ok()?;
    mac.chain_update(signed).verify_slice(&signature).ok()
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Rejection> {
    serde_json::from_slice(json).map_err(malformed)
}

fn malformed(error: impl ToString) -> Rejection {
    Rejection::Malformed(error.to_string())
}
