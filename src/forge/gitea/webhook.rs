//! Gitea's webhooks.

use http::HeaderMap;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;

use crate::{
    domain::{pull::Account, records::Event},
    forge::{
        Rejection, Webhook,
        client::header,
        shared::webhook::{PullPayload, VerifiedWebhook, hub_signature, json_of, verify},
    },
};

pub const EVENT_HEADER: &str = "x-gitea-event";
/// The events that every webhook should send, as the API lists them.
pub const EVENTS: [&str; 5] = ["pull_request", "pull_request_sync", "pull_request_comment", REVIEW_EVENT, "push"];
pub const REVIEW_EVENT: &str = "pull_request_review";
/// Older versions list this event, and two like it, in place of [`REVIEW_EVENT`].
pub const APPROVAL_EVENT: &str = "pull_request_review_approved";

#[derive(Deserialize)]
struct ReviewPayload {
    review: Review,
    pull_request: ReviewedPull,
}

#[derive(Deserialize)]
struct Review {
    content: String,
}

/// Gitea's event has neither the review's id nor its time. The review has just updated the pull request, though.
#[derive(Deserialize)]
struct ReviewedPull {
    updated_at: Timestamp,
}

pub fn parse(
    account: &Account,
    secret: &SecretString,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Option<Webhook>, Rejection> {
    // If the body is a form, Gitea signs only the JSON in it.
    let json = &json_of(body);
    let signed = verify(secret, json, hub_signature(headers).or(header(headers, "x-gitea-signature")))?;
    let webhook = VerifiedWebhook { account, headers, id_header: "x-gitea-delivery", json, signed };
    match webhook.header(EVENT_HEADER)? {
        "pull_request" => {
            let payload: PullPayload = webhook.parse()?;
            let event = match payload.action.as_str() {
                "opened" => payload.opened(),
                "synchronized" => payload.pushed(),
                "reopened" | "closed" | "edited" | "label_updated" | "label_cleared" => Event::Changed,
                _ => return Ok(None),
            };
            webhook.pull_event(&payload.repository, payload.pull_request.number, event).map(Some)
        }
        "pull_request_approved" | "pull_request_rejected" | "pull_request_comment" => {
            let (payload, ReviewPayload { review, pull_request }) = (webhook.parse()?, webhook.parse()?);
            let key = webhook.signed.clone();
            webhook.new_review(&payload, key.as_str(), review.content, pull_request.updated_at, None).map(Some)
        }
        "issue_comment" => webhook.issue_comment(),
        "push" => webhook.branch_push(),
        _ => webhook.ignore(),
    }
}
