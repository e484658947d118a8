//! Who has pushed a pull request's head. They may not approve it, and an autoplan needs their permission.

use super::{SubjectTx, keep_last};
use crate::domain::{
    base::{Login, Sha},
    pull::PullRequest,
    records::{Event, Push, SubjectState},
};

const REMEMBERED_PUSHES: usize = 100;

/// What a handler has found out about the pushers of the head, beside what the event and the subject say.
#[derive(Default)]
pub enum Pushers {
    #[default]
    NothingNew,
    FromWebhooks(Vec<Login>),
    /// No webhook has come, so the head's committer counts as its pusher.
    Committer(Login),
}

impl Pushers {
    pub(super) fn named_by_webhooks(&self) -> &[Login] {
        match self {
            Self::FromWebhooks(logins) => logins,
            Self::NothingNew | Self::Committer(_) => &[],
        }
    }
}

impl SubjectState {
    /// Whether the head is new, and neither `event` nor an earlier event has named who pushed it.
    pub fn lacks_pusher(&self, event: &Event, pull: &PullRequest) -> bool {
        let head = &pull.head;
        let is_announced =
            matches!(event, Event::Opened(named) | Event::Pushed(Push { head: named, .. }) if named == head);
        let is_new = self.header.last_seen.as_ref().is_none_or(|seen| seen.head != *head);
        is_new && !is_announced && self.pushers_of(head).is_empty()
    }

    /// Whether the pull request is known to have had another head, so that the new head's push has a webhook which may
    /// be on its way. A pull request that is older than the server has none to wait for.
    pub fn expects_push_webhook(&self, event: &Event) -> bool {
        self.header.last_seen.is_some() || matches!(event, Event::Opened(_) | Event::Pushed(_))
    }
}

impl SubjectTx {
    pub(super) fn record_pushers(&mut self, head: &Sha, pushers: &Pushers) {
        let push = |by: &Login| Push { head: head.clone(), by: by.clone() };
        match pushers {
            Pushers::NothingNew => {}
            Pushers::FromWebhooks(logins) => logins.iter().for_each(|by| self.record_push(&push(by))),
            Pushers::Committer(by) => {
                let earlier = self.subject.header.committer.replace(push(by));
                // A plan that was made for the earlier head may still stand.
                if let Some(earlier) = earlier.filter(|earlier| self.subject.pushers_of(&earlier.head).is_empty()) {
                    self.record_push(&earlier);
                }
            }
        }
    }

    pub(super) fn record_push(&mut self, push: &Push) {
        let pushes = &mut self.subject.header.pushes;
        if !pushes.contains(push) {
            pushes.push(push.clone());
            keep_last(pushes, REMEMBERED_PUSHES);
        }
    }
}
