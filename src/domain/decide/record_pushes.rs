//! Records a pull request's pushes. A pusher may not approve, and an autoplan needs their permission.

use std::collections::BTreeSet;

use super::{SubjectTx, keep_last};
use crate::domain::{
    base::{Login, Sha},
    pull::PullRequest,
    records::{EarlierHead, Push, SubjectState},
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
    /// The people who must all have the permission to plan the head. If no webhook names a pusher, the author is one
    /// of them, because a commit can name anyone as its committer.
    pub(super) fn to_authorize<'a>(&'a self, subject: &'a SubjectState, pull: &'a PullRequest) -> BTreeSet<&'a Login> {
        let mut people = BTreeSet::from_iter(subject.named_pushers_of(&pull.head));
        let mut committer = subject.committer_of(&pull.head);
        match self {
            Self::NothingNew => {}
            Self::FromWebhooks(logins) => people.extend(logins),
            Self::Committer(login) => committer = Some(login),
        }
        if people.is_empty() { committer.into_iter().chain([&pull.author]).collect() } else { people }
    }
}

impl SubjectTx {
    /// Call this before the subject takes `pull` as its last seen state.
    pub(super) fn record_earlier_head(&mut self, pull: &PullRequest) {
        let header = &mut self.subject.header;
        if let Some((seen, until)) = header.last_seen.as_ref().zip(pull.updated_at)
            && seen.head != pull.head
        {
            header.earlier_heads.push(EarlierHead { head: seen.head.clone(), until });
            keep_last(&mut header.earlier_heads, REMEMBERED_PUSHES);
        }
    }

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
