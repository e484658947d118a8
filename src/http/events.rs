//! `POST /events` checks a webhook's signature, stores its event in the inbox, and answers. `handlers` does the work
//! later.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode},
};

use super::with_db_timeout;
use crate::{
    app::App,
    domain::{
        base::{SubjectId, SubjectNumber},
        pull::ThreadKind,
        records::{BackgroundJob, BranchPush, Interest},
        rules::ServerConfig,
    },
    fault::Fault,
    forge::{Rejection, ThreadWebhook, Webhook, WebhookContent},
    store::{Delivery, Store},
};

pub const BODY_LIMIT: usize = 25 << 20;

type ErrorResponse = (StatusCode, String);

pub async fn receive(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<&'static str, ErrorResponse> {
    let stored = match body {
        Ok(body) => store_webhook(&app, &headers, &body).await,
        Err(rejection) => Err(body_error(rejection)),
    };
    app.metrics.count_webhook(stored.as_ref().map_or_else(|(status, _)| status.as_u16(), |_| 200));
    stored.inspect_err(|(status, cause)| tracing::warn!(status = status.as_u16(), cause, "refused a webhook"))
}

async fn store_webhook(app: &App, headers: &HeaderMap, body: &[u8]) -> Result<&'static str, ErrorResponse> {
    let App { forges, store, names, .. } = app;
    let config = &*app.config.current();
    let unknown =
        || (StatusCode::BAD_REQUEST, "this is not a webhook of a forge that the server is set up for".to_owned());
    let forge = forges.sender_of(headers).ok_or_else(unknown)?;
    let webhook = forge.parse_webhook(headers, body).map_err(webhook_error)?;
    let Some(Webhook { repository, content }) = webhook else { return Ok("ignored") };
    let repo = &repository.name;
    if !config.allowlist.allows(repo) {
        if forge.account().kind.disables_failing_webhooks {
            tracing::info!(%repo, "ignored a webhook of a repository that is not in --repo-allowlist");
            return Ok("ignored, because the repository is not in the server's --repo-allowlist");
        }
        return Err((StatusCode::FORBIDDEN, format!("{repo} is not in the server's --repo-allowlist")));
    }
    let accept = async {
        let repo = names.identify(&repository).await?;
        match content {
            WebhookContent::Thread(mut webhook) => {
                webhook.thread.repo = repo;
                store_event(config, store, webhook).await
            }
            WebhookContent::Pipeline(commit) => {
                store.announce(&Interest::in_commit(&repo, &commit)).await.map(|()| "stored")
            }
            WebhookContent::Push { key, push, pusher } => {
                let push = BranchPush { repo, ..push };
                if let Some(pusher) = pusher.filter(|_| !push.is_default) {
                    store.record_push(&push.repo, &push.branch, &pusher).await?;
                    // A pull request that has been opened since the push may be counting the pusher's approval.
                    store.announce(&Interest::in_commit(&push.repo, &pusher.head)).await?;
                }
                store.add_background_job(&key, &BackgroundJob::FollowBranch(push)).await.map(|()| "stored")
            }
        }
    };
    with_db_timeout(accept).await.map_err(|fault| {
        tracing::error!(%fault, %repo, "cannot store a webhook");
        (StatusCode::SERVICE_UNAVAILABLE, "the event could not be stored: deliver it again".to_owned())
    })
}

async fn store_event(config: &ServerConfig, store: &Store, webhook: ThreadWebhook) -> Result<&'static str, Fault> {
    let ThreadWebhook { key, signed, thread, event } = webhook;
    let Some(event) = event.for_inbox(&config.commands.bot_name) else { return Ok("ignored") };
    let subject = match thread.kind {
        ThreadKind::PullRequest => Some(SubjectId { repo: thread.repo, number: SubjectNumber::Pull(thread.number) }),
        ThreadKind::Issue => store.monitor_of_issue(&thread).await?,
    };
    let Some(subject) = subject else { return Ok("ignored") };
    let is_new = store.accept_webhook(Delivery(key), subject, event, signed).await?;
    Ok(if is_new { "stored" } else { "known already" })
}

fn body_error(rejection: BytesRejection) -> ErrorResponse {
    match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => (status, "the body is larger than the limit of 25 MiB".to_owned()),
        status => (status, rejection.body_text()),
    }
}

fn webhook_error(rejection: Rejection) -> ErrorResponse {
    let status = match rejection {
        Rejection::Signature => StatusCode::UNAUTHORIZED,
        Rejection::Malformed(_) => StatusCode::BAD_REQUEST,
    };
    (status, rejection.to_string())
}
