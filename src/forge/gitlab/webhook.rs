//! GitLab's webhooks. GitLab turns off a webhook that fails, so an event that plangate does not know is ignored.

use http::HeaderMap;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use subtle::ConstantTimeEq;

use super::{api::User, projects::Project};
use crate::{
    domain::{
        base::{Branch, CommentId, Digest, Sha},
        pull::{Account, RepoIdentity, Thread, ThreadKind},
        records::{BranchPush, Comment, Event, Push},
    },
    forge::{Rejection, ThreadWebhook, Webhook, WebhookContent, client::header, malformed},
};

pub const EVENT_HEADER: &str = "x-gitlab-event";

#[derive(Deserialize)]
struct Kind {
    #[serde(default)]
    object_kind: String,
}

/// An event about the object that `attributes` describes.
#[derive(Deserialize)]
struct Payload<T> {
    #[serde(rename = "object_attributes")]
    attributes: T,
    project: Project,
    /// Whoever has acted. A pipeline may have nobody.
    user: Option<User>,
    merge_request: Option<Numbered>,
    issue: Option<Numbered>,
}

#[derive(Deserialize)]
struct Numbered {
    iid: u64,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    action: Option<String>,
    /// Only a push has this field.
    oldrev: Option<IgnoredAny>,
    last_commit: Option<Commit>,
    source_project_id: Option<u64>,
    target_project_id: u64,
}

#[derive(Deserialize)]
struct Commit {
    id: Sha,
}

#[derive(Deserialize)]
struct Note {
    id: CommentId,
    note: String,
    /// Versions before 16.11 have no action, and send nothing for an edit.
    action: Option<String>,
    created_at: Option<String>,
    #[serde(default)]
    system: bool,
    #[serde(default)]
    internal: bool,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    sha: Sha,
    status: String,
    source: Option<String>,
}

#[derive(Deserialize)]
struct PushPayload {
    #[serde(rename = "ref")]
    reference: String,
    /// The new tip, which is all zeros if the branch is deleted.
    after: String,
    project: Project,
    user_username: Option<String>,
}

/// A webhook that has the right token.
struct Delivery<'a> {
    account: &'a Account,
    headers: &'a HeaderMap,
    body: &'a [u8],
}

pub fn parse(
    account: &Account,
    secret: &SecretString,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Option<Webhook>, Rejection> {
    let token = headers.get("x-gitlab-token").ok_or(Rejection::Signature)?;
    if !bool::from(token.as_bytes().ct_eq(secret.expose_secret().as_bytes())) {
        return Err(Rejection::Signature);
    }
    let delivery = Delivery { account, headers, body };
    // The body's kind is read and not the header's, because a system hook sends every kind under one header.
    match delivery.parse::<Kind>()?.object_kind.as_str() {
        "merge_request" => delivery.merge_request(),
        "note" => delivery.note(),
        "pipeline" => delivery.pipeline(),
        "push" => delivery.push(),
        _ => Ok(None),
    }
}

impl Delivery<'_> {
    fn merge_request(&self) -> Result<Option<Webhook>, Rejection> {
        let Payload::<MergeRequest> { attributes, project, user, .. } = self.parse()?;
        let is_from_fork = attributes.source_project_id != Some(attributes.target_project_id);
        let head = attributes.last_commit.map(|commit| commit.id);
        let event = match (attributes.action.as_deref().unwrap_or_default(), head, user) {
            ("open", Some(head), _) if !is_from_fork => Event::Opened(head),
            ("update", Some(head), Some(user)) if attributes.oldrev.is_some() => {
                Event::Pushed(Push { head, by: user.username })
            }
            // The payload's `changes` can be empty, so any update may be one that matters.
            ("open" | "update" | "reopen" | "close" | "merge", ..) => Event::Changed,
            ("approval" | "approved" | "unapproval" | "unapproved", _, Some(user)) => Event::Reviewed(user.username),
            _ => return Ok(None),
        };
        self.about_thread(&project, (ThreadKind::PullRequest, attributes.iid), self.key(), event)
    }

    fn note(&self) -> Result<Option<Webhook>, Rejection> {
        let Payload::<Note> { attributes: note, project, user, merge_request, issue } = self.parse()?;
        let place = match (merge_request, issue) {
            (Some(Numbered { iid }), _) => (ThreadKind::PullRequest, iid),
            (None, Some(Numbered { iid })) => (ThreadKind::Issue, iid),
            (None, None) => return Ok(None),
        };
        // The answer to an internal note would be seen by people who cannot see the note.
        let is_new_and_public = note.action.is_none_or(|action| action == "create") && !note.system && !note.internal;
        let Some(user) = user.filter(|user| is_new_and_public && user.username != self.account.user) else {
            return Ok(None);
        };
        let at = note.created_at.as_deref().and_then(parse_time).ok_or_else(|| malformed("the note has no time"))?;
        // A group's webhook reports the same note as the project's, under another delivery id.
        let key = format!("{}/note/{}", self.account.host(), note.id.0);
        let comment = Comment {
            id: note.id,
            by: user.username,
            at,
            body: note.note,
            button: None,
            is_review: false,
            reviewed_commit: None,
        };
        self.about_thread(&project, place, key, Event::Commented(comment))
    }

    /// Each change of a pipeline's state counts, because GitLab may link it to its merge request after the first.
    fn pipeline(&self) -> Result<Option<Webhook>, Rejection> {
        let Payload::<Pipeline> { attributes: pipeline, project, merge_request, .. } = self.parse()?;
        match (pipeline.source.as_deref(), merge_request) {
            (Some("external" | "parent_pipeline"), _) => Ok(None),
            (_, Some(Numbered { iid })) => {
                let key = format!("{}/pipeline/{}/{}", self.account.host(), pipeline.id, pipeline.status);
                self.about_thread(&project, (ThreadKind::PullRequest, iid), key, Event::Changed)
            }
            (_, None) => Ok(Some(Webhook {
                repository: self.identity(&project)?,
                content: WebhookContent::Pipeline(pipeline.sha),
            })),
        }
    }

    /// Returns `None` for a deleted branch, whose merge requests get events of their own.
    fn push(&self) -> Result<Option<Webhook>, Rejection> {
        let PushPayload { reference, after, project, user_username } = self.parse()?;
        let branch = reference.strip_prefix("refs/heads/").and_then(|name| name.parse::<Branch>().ok());
        let Some(branch) = branch.filter(|_| after.bytes().any(|digit| digit != b'0')) else { return Ok(None) };
        let repository = self.identity(&project)?;
        let push =
            BranchPush { repo: repository.name.clone(), is_default: project.has_default_branch(&branch), branch };
        let pusher = after
            .parse()
            .ok()
            .zip(user_username.and_then(|name| name.parse().ok()))
            .map(|(head, by)| Push { head, by });
        Ok(Some(Webhook { repository, content: WebhookContent::Push { key: self.key(), push, pusher } }))
    }

    fn about_thread(
        &self,
        project: &Project,
        (kind, number): (ThreadKind, u64),
        key: String,
        event: Event,
    ) -> Result<Option<Webhook>, Rejection> {
        let repository = self.identity(project)?;
        let thread = Thread { repo: repository.name.clone(), kind, number };
        let content = WebhookContent::Thread(ThreadWebhook { key, signed: Digest::of([self.body]), thread, event });
        Ok(Some(Webhook { repository, content }))
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        serde_json::from_slice(self.body).map_err(malformed)
    }

    fn identity(&self, project: &Project) -> Result<RepoIdentity, Rejection> {
        project.identity(self.account.host()).map_err(malformed)
    }

    /// `Idempotency-Key` stays the same when a delivery is sent again. Versions before 17.4 lack it.
    fn key(&self) -> String {
        let id = ["idempotency-key", "x-gitlab-event-uuid"].into_iter().find_map(|name| header(self.headers, name));
        Digest::of([self.account.host().as_bytes(), id.unwrap_or_default().as_bytes(), self.body]).as_str().to_owned()
    }
}

/// Older versions write `2025-05-17 18:21:36 UTC`, or an offset such as `+0200` in place of `UTC`.
fn parse_time(text: &str) -> Option<Timestamp> {
    match text.strip_suffix(" UTC") {
        Some(in_utc) => TimeZone::UTC.to_timestamp(in_utc.parse::<DateTime>().ok()?).ok(),
        None => text.parse().or_else(|_| Timestamp::strptime("%F %T %z", text)).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_s_form_of_a_time_is_read() {
        for text in ["2025-05-17 18:21:36 UTC", "2025-05-17 20:21:36 +0200", "2025-05-17T18:21:36.000Z"] {
            assert_eq!(parse_time(text), "2025-05-17T18:21:36Z".parse().ok(), "{text}");
        }
    }
}
