//! Finds out who has pushed a pull request's head.

use super::PullReader;
use crate::{
    domain::{
        base::Login,
        decide::Pushers,
        pull::PullRequest,
        records::{Event, SubjectKind, SubjectState},
    },
    fault::{Fault, ShortRetries},
};

impl PullReader {
    pub async fn pushers(&self, event: &Event, subject: &SubjectState, pull: &PullRequest) -> Result<Pushers, Fault> {
        if *subject.kind() != SubjectKind::PullRequest {
            return Ok(Pushers::NothingNew);
        }
        let mut logins =
            if subject.expects_push_webhook(event, pull) { self.await_push_webhook(pull).await? } else { Vec::new() };
        logins.extend(self.store.pushers_of_branch(pull).await?);
        if !logins.is_empty() {
            return Ok(Pushers::FromWebhooks(logins));
        }
        if !subject.needs_committer(event, pull) {
            return Ok(Pushers::NothingNew);
        }
        Ok(self.forges.of(&pull.id.repo)?.pusher(pull).await?.map_or(Pushers::NothingNew, Pushers::Committer))
    }

    /// A forge's API shows a new head before the push's webhook arrives, so another event may find that head first.
    /// This gives the webhook a few seconds, because a commit can name anyone as its committer.
    async fn await_push_webhook(&self, pull: &PullRequest) -> Result<Vec<Login>, Fault> {
        let mut retries = ShortRetries::default();
        loop {
            let logins = self.store.pushers_in_inbox(pull).await?;
            if !logins.is_empty() {
                return Ok(logins);
            }
            tracing::debug!(head = %pull.head, "the webhook of the head's push has not come yet");
            if !retries.pause().await {
                return Ok(logins);
            }
        }
    }
}
