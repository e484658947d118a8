//! The buttons of the web pages: what a press would do, and how it is answered and recorded.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{EventContext, Lookups, QueueTx, SubjectTx, commands::ReplyOrRefusal, queue_tx::Actor};
use crate::domain::{
    base::{Login, Serial},
    command::CommandName,
    pull::{Access, PullRequest, PullState, ReviewFacts},
    records::{AuditEvent, AuditRecord, Button, ButtonResult, Effect, Event, Queue, Reply, SubjectState},
    rules::{Rules, ServerConfig},
    terraform::RootId,
};

/// A subject as a page has read it, to try a button on without changing anything.
pub struct ButtonPreview<'a> {
    pub subject: &'a SubjectState,
    pub queue: &'a Queue,
    pub config: &'a Arc<ServerConfig>,
    pub now: Timestamp,
}

impl ButtonPreview<'_> {
    /// Returns the reply that the press would get, or `None` if it would be refused or change nothing. This runs the
    /// command itself on a copy, so that a page cannot offer what the command would not do.
    pub fn press(&self, button: Button, by: &Login, facts: &ReviewFacts) -> Option<Reply> {
        let pull = self.subject.header.last_seen.as_ref()?;
        let event = Event::ButtonPressed { by: by.clone(), button };
        let access = facts.access.get(by).copied().unwrap_or(Access::Unknown);
        let context = EventContext::new(&event, pull, access, self.config);
        let queue_tx = QueueTx::new(self.config.clone(), self.now, self.queue.clone(), Serial::default());
        let mut copy = SubjectTx { subject: self.subject.clone(), queue_tx };
        let lookups = Lookups { review_facts: facts.clone(), ..Lookups::default() };
        let answer = copy.carry_out(&context, None, &lookups, false)?;
        (result_of(&answer) == ButtonResult::Done).then_some(answer.ok()?)
    }

    /// Whether any button could change something, whoever presses it. If not, the forge need not be asked about the person.
    pub fn has_anything_to_change(&self) -> bool {
        self.queue.has_work_of(&self.subject.id)
            || self.subject.entries.values().any(|entry| !entry.is_done() || entry.plan().is_some())
            || self.queue.pauses_of(self.subject, self.config).next().is_some()
    }
}

impl SubjectTx {
    /// Pressing a button leaves no comment, so the answer and the audit trail say who pressed it.
    pub(super) fn answer_button(&mut self, by: &Login, command: CommandName, answer: ReplyOrRefusal) {
        let result = result_of(&answer);
        let (Ok(reply) | Err(reply)) = answer;
        self.audit_button(by, AuditEvent::button_pressed(command, result), &changed_roots(&reply));
        self.reply(Reply::ToButton { by: by.clone(), command, reply: Box::new(reply) });
    }

    /// Treats a pull request that the forge no longer has as closed, because the admin `by` has pressed Unlock.
    pub fn close_missing_pull(&mut self, by: &Login) {
        let Some(seen) = self.subject.header.last_seen.clone().filter(|seen| !seen.is_merged()) else { return };
        self.queue_tx.actor = Some(Actor { login: by.clone(), has_pressed_a_button: true });
        let roots: Vec<_> = self.subject.entries.keys().cloned().collect();
        let event = AuditEvent::button_pressed(CommandName::Unlock, ButtonResult::Done);
        self.audit_button(by, event, &roots.iter().collect());
        self.update_from_forge(&PullRequest { state: PullState::Closed, ..seen });
        self.queue_tx.actor = None;
    }

    /// Makes a record for each of the `changed` roots. Without any, it makes one for each environment of the subject, so
    /// that a refused press on a thousand roots does not make a thousand records.
    fn audit_button(&mut self, by: &Login, event: AuditEvent, changed: &BTreeSet<&RootId>) {
        let id = self.subject.id.clone();
        let mut targets: Vec<_> = changed.iter().map(|root| (Some((*root).clone()), self.rules_by_id(root))).collect();
        if targets.is_empty() {
            targets = self.environments_with_their_only_root();
        }
        for (root, rules) in &targets {
            self.queue_tx.audit_under(rules, &id, root.as_ref(), Some(by), event.clone());
        }
        if targets.is_empty() {
            let record = AuditRecord::for_web_action(self.queue_tx.now, Some(&id), by, event);
            self.queue_tx.emit(Effect::Audit(Box::new(record)));
        }
    }

    fn environments_with_their_only_root(&self) -> Vec<(Option<RootId>, Rules)> {
        let mut by_environment = BTreeMap::new();
        for root in self.subject.entries.values().map(|entry| &entry.root) {
            let rules = self.rules(root);
            by_environment
                .entry(rules.environment().cloned())
                .and_modify(|(only_root, _)| *only_root = None)
                .or_insert((Some(root.id.clone()), rules));
        }
        by_environment.into_values().collect()
    }

    /// A root that only `/plan -d` had named has no entry after an unlock.
    fn rules_by_id(&self, root: &RootId) -> Rules {
        match self.subject.entries.get(root) {
            Some(entry) => self.rules(&entry.root),
            None => self.queue_tx.config.rules_of(&self.subject.id.repo, &root.clone().into()),
        }
    }
}

fn result_of(answer: &ReplyOrRefusal) -> ButtonResult {
    match answer {
        Err(_) => ButtonResult::Refused,
        Ok(Reply::Resumed { groups, .. }) if !groups.is_empty() => ButtonResult::Done,
        Ok(reply) if changed_roots(reply).is_empty() => ButtonResult::NothingToDo,
        Ok(_) => ButtonResult::Done,
    }
}

fn changed_roots(reply: &Reply) -> BTreeSet<&RootId> {
    match reply {
        Reply::Cancelled { withdrawn, .. } => withdrawn.iter().collect(),
        Reply::Unlocked { discarded, released, stopped, .. } => {
            discarded.iter().chain(released).chain(stopped).collect()
        }
        Reply::Resumed { roots, .. } => roots.iter().collect(),
        _ => BTreeSet::new(),
    }
}
