//! What each comment command does. Each has a file of its name, and `run_command` below calls it.
//!
//! `docs/architecture.md` lists the other places that a new command needs.

mod apply;
mod approve;
mod approve_policies;
mod cancel;
mod force_unlock;
mod help;
mod plan;
mod queue;
mod resume;
mod skip;
mod unlock;
mod version;

use super::{AffectedRoots, EventContext, SubjectTx};
use crate::domain::{
    base::Login,
    command::{ApplyMode, Command, CommandName},
    decide::Lookups,
    pull::{AutomergeChoice, ReviewFacts},
    records::{AuditEvent, AuditRecord, Effect, Reply, RequestEnd},
    rules::Rules,
};

/// The person who gives a command, with what the forge says of their teams.
pub struct Commenter<'a> {
    pub login: &'a Login,
    pub review_facts: &'a ReviewFacts,
}

/// `Err` is a refusal, after which nothing has changed.
type ReplyOrRefusal = Result<Reply, Reply>;

impl Commenter<'_> {
    /// Refuses unless the commenter is an approver under all the `rules`. In an environment that names approvers, only
    /// they may remove a safeguard such as a hold or a pause.
    pub(super) fn require_approver(&self, rules: impl IntoIterator<Item = Rules>) -> Result<(), Reply> {
        match rules.into_iter().find(|rules| !rules.has_approver(self.login, self.review_facts)) {
            Some(rules) => Err(Reply::NotAnApprover { by: self.login.clone(), approvers: rules.approvers().to_vec() }),
            None => Ok(()),
        }
    }
}

impl SubjectTx {
    /// Runs the event's command, if it has one. `roots` is `None` unless the tree was searched with success.
    /// `is_new_head` is true if this event is the first to find the pull request's head or base.
    pub(super) fn run_command(
        &mut self,
        context: &EventContext<'_>,
        roots: Option<&AffectedRoots>,
        lookups: &Lookups,
        is_new_head: bool,
    ) {
        let facts = &lookups.review_facts;
        let EventContext { event, pull, .. } = *context;
        let (Some(login), Some(checked_command)) = (event.sender(), &context.checked_command) else { return };
        let command = match checked_command {
            Ok(command) => command,
            Err(refusal) => return self.answer(login, event.button(), Err(refusal.clone())),
        };
        let commenter = Commenter { login, review_facts: facts };
        let answer = match (command, event.comment()) {
            (Command::Plan(scope), _) => {
                // Without roots, the subject has already been told why its tree cannot be planned.
                let Some(roots) = roots else {
                    self.end_standing_requests(RequestEnd::Command, None);
                    return;
                };
                return self.plan(pull, roots, facts, login, scope);
            }
            (Command::Apply(asked, options), Some(comment)) => {
                // A standing request keeps its choice, unless this command makes one.
                if options.automerge != AutomergeChoice::AsConfigured || self.subject.requesters().is_empty() {
                    self.subject.header.automerge = options.automerge;
                }
                // The commenter cannot have meant a head that came after their comment, so the gate refuses at once.
                let mode =
                    if is_new_head && options.mode == ApplyMode::WhenReady { &ApplyMode::Once } else { &options.mode };
                return self.apply(pull, lookups, comment, asked, mode);
            }
            (Command::Approve(asked), Some(comment)) => return self.approve(pull, facts, comment, asked),
            (Command::ApprovePolicies(asked, request), Some(comment)) => {
                self.approve_policies(pull, facts, comment, asked, request)
            }
            // These three are judged by the time of their comment, so no button gives them.
            (Command::Apply(..) | Command::Approve(_) | Command::ApprovePolicies(..), None) => return,
            (Command::ForceUnlock(asked, lock), _) => match self.force_unlock(pull, &commenter, asked, lock) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            (Command::Queue, _) => Ok(self.show_queue()),
            (Command::Cancel(scope), _) => self.cancel(&commenter, *scope),
            (Command::Unlock(asked), _) => self.unlock(&commenter, asked),
            (Command::Skip(asked), _) => self.skip(pull, &commenter, asked),
            (Command::Resume, _) => self.resume(&commenter),
            (Command::Version(asked), _) => self.show_versions(asked),
            (Command::Help, _) => Ok(self.show_help()),
        };
        self.answer(login, event.button(), answer);
    }

    /// Pressing a button leaves no comment, so the answer and the audit trail say who pressed it.
    fn answer(&mut self, by: &Login, button: Option<CommandName>, answer: ReplyOrRefusal) {
        let refused = answer.is_err();
        let (Ok(reply) | Err(reply)) = answer;
        let Some(command) = button else { return self.reply(reply) };
        let event = AuditEvent::ButtonPressed { command, refused };
        let record = AuditRecord::for_web_action(self.queue_tx.now, Some(&self.subject.id), by, event);
        self.queue_tx.emit(Effect::Audit(Box::new(record)));
        self.reply(Reply::ToButton { by: by.clone(), command, reply: Box::new(reply) });
    }
}
