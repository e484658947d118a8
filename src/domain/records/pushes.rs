//! What a pull request's pushes leave on record: who has pushed each head, and until when it was the head.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Event, Push, SubjectState};
use crate::domain::{
    base::{Login, Sha},
    pull::{PullRequest, PullState},
};

/// A head that a push has replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierHead {
    pub head: Sha,
    /// The pull request's `updated_at` when plangate first saw the next head. The push came no later than this.
    pub until: Timestamp,
}

impl EarlierHead {
    /// Whether the push may have come before a comment. A comment updates its pull request too, so an `until` within a
    /// second of the comment may be the time of that comment, and not of the push.
    pub fn may_have_ended_before(&self, commented_at: Timestamp) -> bool {
        self.until.duration_since(commented_at) <= SignedDuration::from_secs(1)
    }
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

    /// Whether the forge must be asked for the head's committer, unless a webhook that is not on record here names the
    /// pusher.
    pub fn needs_committer(&self, event: &Event, pull: &PullRequest) -> bool {
        self.has_new_head_without_pusher(event, pull) && self.named_pushers_of(&pull.head).is_empty()
    }

    /// Whether the head is new, and `event` is not its push. This is true for an opening too, which names no pusher.
    fn has_new_head_without_pusher(&self, event: &Event, pull: &PullRequest) -> bool {
        let is_new = self.header.last_seen.as_ref().is_none_or(|seen| seen.head != pull.head);
        is_new && event.pusher_of(&pull.head).is_none()
    }

    /// Whether `event` has come before the webhook of a push to the open pull request. That is so only if the pull
    /// request is known to have had another head. Otherwise its last push may be older than the server.
    pub fn expects_push_webhook(&self, event: &Event, pull: &PullRequest) -> bool {
        let had_another_head = match event {
            Event::Opened(head) | Event::Pushed(Push { head, .. }) => *head != pull.head,
            _ => self.header.last_seen.is_some(),
        };
        had_another_head && pull.state != PullState::Closed && self.has_new_head_without_pusher(event, pull)
    }

    /// The head that a comment of the time `at` may be about, if a push has replaced that head.
    pub fn earlier_head_at(&self, at: Timestamp) -> Option<&EarlierHead> {
        self.header.earlier_heads.iter().find(|earlier| at <= earlier.until)
    }
}
