//! The parts of a webhook that are the same on GitHub and Gitea.

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use sha2::Sha256;

use super::{User, origin};
use crate::{
    domain::{
        base::{Branch, CommentId, Digest, Repo, Sha},
        pull::{Account, PullOrigin, RepoIdentity, Thread, ThreadKind},
        records::{BranchPush, Comment, Event, Push},
    },
    forge::{Rejection, ThreadWebhook, Webhook, WebhookContent, client::header, malformed},
};

/// A webhook whose signature is valid.
pub struct VerifiedWebhook<'a> {
    pub account: &'a Account,
    pub headers: &'a HeaderMap,
    /// The name of the header that has the delivery's id.
    pub id_header: &'static str,
    pub json: &'a [u8],
    /// The result of [`verify`].
    pub signed: Digest,
}

#[derive(Default, Deserialize)]
pub struct Repository {
    id: u64,
    #[serde(default)]
    full_name: String,
    #[serde(default)]
    default_branch: String,
}

#[derive(Deserialize)]
struct PushPayload {
    #[serde(default, rename = "ref")]
    reference: String,
    /// The new tip, which is all zeros if the branch is deleted.
    #[serde(default)]
    after: String,
    #[serde(default)]
    repository: Repository,
    sender: Option<User>,
}

#[derive(Deserialize)]
pub struct PullPayload {
    pub action: String,
    pub pull_request: Pull,
    pub repository: Repository,
    pub sender: User,
}

#[derive(Deserialize)]
pub struct Pull {
    pub number: u64,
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
struct CommentPayload {
    action: String,
    issue: Issue,
    comment: IssueComment,
    repository: Repository,
    /// What an edit has replaced.
    #[serde(default)]
    changes: serde_json::Value,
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

/// The event's JSON, which is the whole body or a form's field `payload`.
pub fn json_of(body: &[u8]) -> Cow<'_, [u8]> {
    if body.starts_with(b"payload=")
        && let Some((_, json)) = url::form_urlencoded::parse(body).next()
    {
        return Cow::Owned(json.into_owned().into_bytes());
    }
    Cow::Borrowed(body)
}

/// The hex digits of the header `X-Hub-Signature-256`.
pub fn hub_signature(headers: &HeaderMap) -> Option<&str> {
    header(headers, "x-hub-signature-256")?.strip_prefix("sha256=")
}

/// Checks that `signature` is the HMAC-SHA256 of `signed` in hex, and returns the digest of `signed`.
pub fn verify(secret: &SecretString, signed: &[u8], signature: Option<&str>) -> Result<Digest, Rejection> {
    let signature = signature.and_then(|digits| hex::decode(digits).ok()).ok_or(Rejection::Signature)?;
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes()).map_err(|_| Rejection::Signature)?;
    mac.chain_update(signed).verify_slice(&signature).map_err(|_| Rejection::Signature)?;
    Ok(Digest::of([signed]))
}

impl PullPayload {
    /// `Event::Opened` is only for a head that a writer has pushed, so a fork's pull request counts as changed.
    pub fn opened(&self) -> Event {
        let head = &self.pull_request.head;
        let is_in_base_repo = head.repo.as_ref().is_some_and(|repo| repo.full_name == self.repository.full_name);
        match origin(is_in_base_repo, &head.branch) {
            PullOrigin::SameRepo => Event::Opened(head.sha.clone()),
            PullOrigin::Fork => Event::Changed,
        }
    }

    pub fn pushed(&self) -> Event {
        Event::Pushed(Push { head: self.pull_request.head.sha.clone(), by: self.sender.login.clone() })
    }
}

impl VerifiedWebhook<'_> {
    pub fn header(&self, name: &str) -> Result<&str, Rejection> {
        header(self.headers, name).ok_or_else(|| malformed(format!("it has no {name} header")))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        serde_json::from_slice(self.json).map_err(malformed)
    }

    /// An event that plangate has no use for must still be JSON.
    pub fn ignore(&self) -> Result<Option<Webhook>, Rejection> {
        self.parse::<IgnoredAny>().map(|_| None)
    }

    pub fn pull_event(self, repository: &Repository, number: u64, event: Event) -> Result<Webhook, Rejection> {
        self.about_thread(repository, (ThreadKind::PullRequest, number), self.delivery_key()?, event)
    }

    /// Reads an `issue_comment` event. An edit or a deletion runs no command, but may take an `/approve` back.
    pub fn issue_comment(self) -> Result<Option<Webhook>, Rejection> {
        let CommentPayload { action, issue, comment, repository, changes } = self.parse()?;
        if comment.user.login == self.account.user {
            return Ok(None);
        }
        if action != "created" {
            let earlier = changes["body"]["from"].as_str().unwrap_or(&comment.body);
            let may_have_approved = issue.pull_request.is_some() && earlier.to_lowercase().contains("approve");
            return may_have_approved
                .then(|| self.pull_event(&repository, issue.number, Event::Reviewed(comment.user.login)))
                .transpose();
        }
        let repo = self.repo(&repository)?;
        // The delivery's id would be a poor key: it is not signed, and Gitea gives a replay a new id.
        let key = format!("{repo}#{}/comment/{}", issue.number, comment.id.0);
        let kind = if issue.pull_request.is_some() { ThreadKind::PullRequest } else { ThreadKind::Issue };
        let comment = Comment {
            id: comment.id,
            by: comment.user.login,
            at: comment.created_at,
            body: comment.body,
            button: None,
            is_review: false,
            reviewed_commit: None,
        };
        self.about_thread(&repository, (kind, issue.number), key, Event::Commented(comment)).map(Some)
    }

    /// Returns the event of a review that has just been submitted. `key` is the same for each delivery of the review.
    pub fn new_review(
        self,
        payload: &PullPayload,
        key: &str,
        text: String,
        at: Timestamp,
        reviewed_commit: Option<Sha>,
    ) -> Result<Webhook, Rejection> {
        let (by, number) = (payload.sender.login.clone(), payload.pull_request.number);
        if by == self.account.user {
            return self.pull_event(&payload.repository, number, Event::Reviewed(by));
        }
        let repo = self.repo(&payload.repository)?;
        let key = format!("{repo}#{number}/review/{key}");
        let event = Event::Commented(Comment {
            id: CommentId(0),
            by,
            at,
            body: text,
            button: None,
            is_review: true,
            reviewed_commit,
        });
        self.about_thread(&payload.repository, (ThreadKind::PullRequest, number), key, event)
    }

    /// Reads a `push` event. Returns `None` for a tag, and for a deleted branch, whose pull requests get events of their own.
    pub fn branch_push(self) -> Result<Option<Webhook>, Rejection> {
        let PushPayload { reference, after, repository, sender } = self.parse()?;
        let is_deleted = after.starts_with(&"0".repeat(40));
        let Some(branch) =
            reference.strip_prefix("refs/heads/").and_then(|name| name.parse::<Branch>().ok()).filter(|_| !is_deleted)
        else {
            return Ok(None);
        };
        let is_default = branch.as_str() == repository.default_branch;
        let push = BranchPush { repo: self.repo(&repository)?, branch, is_default };
        let pusher = after.parse().ok().zip(sender).map(|(head, sender)| Push { head, by: sender.login });
        self.about(&repository, WebhookContent::Push { key: self.delivery_key()?, push, pusher }).map(Some)
    }

    fn about_thread(
        &self,
        repository: &Repository,
        (kind, number): (ThreadKind, u64),
        key: String,
        event: Event,
    ) -> Result<Webhook, Rejection> {
        let thread = Thread { repo: self.repo(repository)?, kind, number };
        self.about(
            repository,
            WebhookContent::Thread(ThreadWebhook { key, signed: self.signed.clone(), thread, event }),
        )
    }

    fn about(&self, repository: &Repository, content: WebhookContent) -> Result<Webhook, Rejection> {
        Ok(Webhook { repository: RepoIdentity { id: repository.id, name: self.repo(repository)? }, content })
    }

    fn delivery_key(&self) -> Result<String, Rejection> {
        Ok(Digest::of([self.account.host(), self.header(self.id_header)?]).as_str().to_owned())
    }

    fn repo(&self, repository: &Repository) -> Result<Repo, Rejection> {
        format!("{}/{}", self.account.host(), repository.full_name).parse().map_err(malformed)
    }
}
