//! Gitea's webhooks.

use http::HeaderMap;
use secrecy::SecretString;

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
pub const EVENTS: [&str; 4] = ["pull_request", "pull_request_sync", "pull_request_comment", "push"];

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
        "issue_comment" => webhook.new_comment(),
        "push" => webhook.branch_push(),
        _ => webhook.ignore(),
    }
}
