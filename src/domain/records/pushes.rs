//! What a pull request's pushes leave on record: who has pushed each head, and until when it was the head.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Event, Push, SubjectState};
use crate::domain::{
    base::{Login, Sha},
    pull::PullRequest,
};

/// A head that a push has replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierHead {
    pub head: Sha,
    /// The push came no later than this, by the forge's clock.
    pub until: Timestamp,
}

impl SubjectState {
    /// The people whom webhooks name as the pushers of `head`, or else its committer.
    pub fn pushers_of(&self, head: &Sha) -> Vec<&Login> {
        let named = self.named_pushers_of(head);
        if named.is_empty() { self.committer_of(head).into_iter().collect() } else { named }
    }

    pub fn named_pushers_of(&self, head: &Sha) -> Vec<&Login> {
        self.header.pushes.iter().filter(|push| push.head == *head).map(|push| &push.by).collect()
    }

    pub fn committer_of(&self, head: &Sha) -> Option<&Login> {
        self.header.committer.as_ref().filter(|push| push.head == *head).map(|push| &push.by)
    }

    /// Whether the head is not the one last seen, and `event` is not the push that has brought it.
    pub fn has_unexplained_head(&self, event: &Event, pull: &PullRequest) -> bool {
        let is_new = self.header.last_seen.as_ref().is_none_or(|seen| seen.head != pull.head);
        is_new && !matches!(event, Event::Pushed(Push { head, .. }) if *head == pull.head)
    }

    /// Whether `event` has come before the webhook of a push to the open pull request. That is so only if the pull
    /// request is known to have had another head: one that is older than the server has no webhook to wait for.
    pub fn expects_push_webhook(&self, event: &Event, pull: &PullRequest) -> bool {
        let had_another_head = match event {
            Event::Opened(head) | Event::Pushed(Push { head, .. }) => *head != pull.head,
            _ => self.header.last_seen.is_some(),
        };
        had_another_head && self.has_unexplained_head(event, pull)
    }

    /// The head that a comment of the time `at` is about, if a push has replaced that head since. Where the order of
    /// the two is in doubt, this is the earlier head.
    pub fn earlier_head_at(&self, at: Timestamp) -> Option<&Sha> {
        self.header.earlier_heads.iter().find(|earlier| at <= earlier.until).map(|earlier| &earlier.head)
    }
}
