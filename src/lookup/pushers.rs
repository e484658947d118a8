//! Finds out who has pushed a pull request's head.

use super::PullReader;
use crate::{
    domain::{
        decide::Pushers,
        pull::PullRequest,
        records::{Event, SubjectKind, SubjectState},
    },
    fault::{Fault, ShortRetries},
};

impl PullReader {
    /// A forge's API shows a new head before the push's webhook arrives, so another event may find that head first.
    /// This then gives the webhook a few seconds, because a commit can name anyone as its committer.
    pub async fn pushers(&self, event: &Event, subject: &SubjectState, pull: &PullRequest) -> Result<Pushers, Fault> {
        if *subject.kind() != SubjectKind::PullRequest {
            return Ok(Pushers::NothingNew);
        }
        if !subject.lacks_pusher(event, pull) {
            return self.store.pushers_of_branch(pull).await.map(Pushers::FromWebhooks);
        }
        let mut retries = ShortRetries::default();
        loop {
            let logins = [self.store.pushers_of_branch(pull).await?, self.store.pushers_in_inbox(pull).await?].concat();
            if !logins.is_empty() {
                return Ok(Pushers::FromWebhooks(logins));
            }
            tracing::debug!(head = %pull.head, "no webhook has named the head's pusher yet");
            if !subject.expects_push_webhook(event) || !retries.pause().await {
                let committer = self.forges.of(&pull.id.repo)?.pusher(pull).await?;
                return Ok(committer.map_or(Pushers::NothingNew, Pushers::Committer));
            }
        }
    }
}
