//! `/apply`: asks the gate about the plans that the comment names, and queues those that pass.

use crate::domain::{
    command::Selector,
    decide::{ApplyOrigin, Lookups, SubjectTx},
    pull::PullRequest,
    records::{Comment, Reply, RootEntry},
};

impl SubjectTx {
    pub(super) fn apply(&mut self, pull: &PullRequest, lookups: &Lookups, comment: &Comment, asked: &Selector) {
        let selected = match self.require_selected(asked) {
            Ok(selected) => selected,
            Err(refusal) => return self.reply(refusal),
        };
        let under_way = self.roots_being_applied();
        let (repeated, remaining): (Vec<&RootEntry>, Vec<&RootEntry>) =
            selected.into_iter().filter(|entry| entry.has_work()).partition(|entry| under_way.contains(&entry.root.id));
        if remaining.len() > 1 && !asked.has_allowed_prefix(&self.subject.header.preferences.regexp_prefixes) {
            return self.reply(Reply::RegexTooWide(self.subject.header.preferences.regexp_prefixes.clone()));
        }
        if remaining.is_empty() && repeated.is_empty() && !self.subject.blocking_files().is_empty() {
            return self.report_unclaimed();
        }
        if remaining.is_empty() {
            let reply = if repeated.is_empty() { Reply::NothingToApply } else { Reply::AlreadyAsked };
            return self.reply(reply);
        }
        let origin = ApplyOrigin::Comment { at: comment.at, by_name: asked.names_a_root() };
        let gate = self.gate(pull, &lookups.review_facts).with_promotion(&lookups.promotion);
        let decisions = self.ask_gate(&gate, remaining, origin);
        self.queue_applies(pull, Some(&comment.by), decisions);
    }
}
