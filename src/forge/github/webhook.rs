//! GitHub's webhooks. octocrab's models of them are not used: GitHub does not resend a webhook, so a field that
//! plangate never reads must not make the server refuse one.

use http::HeaderMap;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;

use crate::{
    domain::{base::Sha, pull::Account, records::Event},
    forge::{
        Rejection, Webhook, malformed,
        shared::webhook::{PullPayload, Repository, VerifiedWebhook, hub_signature, json_of, verify},
    },
};

pub const EVENT_HEADER: &str = "x-github-event";
/// The events that every webhook should send.
pub const EVENTS: [&str; 4] = ["pull_request", "pull_request_review", "issue_comment", "push"];

#[derive(Deserialize)]
struct ReviewPayload {
    review: Option<Review>,
}

#[derive(Deserialize)]
struct Review {
    id: u64,
    body: Option<String>,
    submitted_at: Option<Timestamp>,
    commit_id: Option<Sha>,
}

#[derive(Deserialize)]
struct MergeGroupPayload {
    action: String,
    merge_group: MergeGroup,
    repository: Repository,
}

/// The commit that a merge queue has made of one pull request, on top of the pull requests before it in the queue.
#[derive(Deserialize)]
struct MergeGroup {
    head_sha: Sha,
    head_ref: String,
}

pub fn parse(
    account: &Account,
    secret: &SecretString,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Option<Webhook>, Rejection> {
    let signed = verify(secret, body, hub_signature(headers))?;
    let webhook = VerifiedWebhook { account, headers, id_header: "x-github-delivery", json: &json_of(body), signed };
    match webhook.header(EVENT_HEADER)? {
        kind @ ("pull_request" | "pull_request_review") => {
            let payload: PullPayload = webhook.parse()?;
            let event = match (kind, payload.action.as_str()) {
                ("pull_request_review", "submitted") => match webhook.parse()? {
                    ReviewPayload {
                        review: Some(Review { id, body: Some(text), submitted_at: Some(at), commit_id }),
                    } => {
                        return webhook.new_review(&payload, &id.to_string(), text, at, commit_id).map(Some);
                    }
                    _ => Event::Reviewed(payload.sender.login),
                },
                ("pull_request_review", "dismissed") => Event::Reviewed(payload.sender.login),
                ("pull_request", "opened") => payload.opened(),
                ("pull_request", "synchronize") => payload.pushed(),
                ("pull_request", "reopened" | "closed" | "edited" | "ready_for_review" | "unlabeled") => Event::Changed,
                _ => return Ok(None),
            };
            webhook.pull_event(&payload.repository, payload.pull_request.number, event).map(Some)
        }
        "merge_group" => {
            let MergeGroupPayload { action, merge_group, repository } = webhook.parse()?;
            let number = merge_group.pull_number().ok_or_else(|| malformed("its head_ref names no pull request"))?;
            let event = match action.as_str() {
                "checks_requested" => Event::EnteredMergeQueue(merge_group.head_sha),
                "destroyed" => Event::LeftMergeQueue(merge_group.head_sha),
                _ => return Ok(None),
            };
            webhook.pull_event(&repository, number, event).map(Some)
        }
        "issue_comment" => webhook.issue_comment(),
        "push" => webhook.branch_push(),
        _ => webhook.ignore(),
    }
}

impl MergeGroup {
    /// Only the ref names the pull request, as in `refs/heads/gh-readonly-queue/main/pr-12-COMMIT`.
    fn pull_number(&self) -> Option<u64> {
        let (_, name) = self.head_ref.rsplit_once("/pr-")?;
        name.split('-').next()?.parse().ok()
    }
}
