//! What each comment command does. Each has a file of its name, and `carry_out` below calls it.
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

use super::{AffectedRoots, EventContext, SubjectTx, queue_tx::Actor};
use crate::domain::{
    base::Login,
    command::{ApplyMode, Command},
    decide::Lookups,
    pull::{AutomergeChoice, ReviewFacts},
    records::{Reply, RequestEnd},
    rules::Rules,
};

/// The person who gives a command, with what the forge says of their teams.
pub struct Commenter<'a> {
    pub login: &'a Login,
    pub review_facts: &'a ReviewFacts,
}

/// `Err` is a refusal, after which nothing has changed.
pub(super) type ReplyOrRefusal = Result<Reply, Reply>;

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
        let has_pressed_a_button = context.event.button().is_some();
        self.queue_tx.actor = context.event.sender().map(|login| Actor { login: login.clone(), has_pressed_a_button });
        if let Some((by, answer)) = context.event.sender().zip(self.carry_out(context, roots, lookups, is_new_head)) {
            match context.event.button() {
                Some(command) => self.answer_button(by, command, answer),
                None => self.reply(answer.unwrap_or_else(|refusal| refusal)),
            }
        }
        self.queue_tx.actor = None;
    }

    /// Returns `None` if the event has no command, or if the command writes its own comments.
    pub(super) fn carry_out(
        &mut self,
        context: &EventContext<'_>,
        roots: Option<&AffectedRoots>,
        lookups: &Lookups,
        is_new_head: bool,
    ) -> Option<ReplyOrRefusal> {
        let facts = &lookups.review_facts;
        let EventContext { event, pull, .. } = *context;
        let login = event.sender()?;
        let command = match context.checked_command.as_ref()? {
            Ok(command) => command,
            Err(refusal) => return Some(Err(refusal.clone())),
        };
        let commenter = Commenter { login, review_facts: facts };
        match (command, event.comment()) {
            (Command::Plan(scope), _) => match roots {
                Some(roots) => self.plan(pull, roots, facts, login, scope),
                // Without roots, the subject has already been told why its tree cannot be planned.
                None => _ = self.end_standing_requests(RequestEnd::Command, None),
            },
            (Command::Apply(asked, options), Some(comment)) => {
                // A standing request keeps its choice, unless this command makes one.
                if options.automerge != AutomergeChoice::AsConfigured || self.subject.requesters().is_empty() {
                    self.subject.header.automerge = options.automerge;
                }
                // The commenter cannot have meant a head that came after their comment, so the gate refuses at once.
                let mode =
                    if is_new_head && options.mode == ApplyMode::WhenReady { &ApplyMode::Once } else { &options.mode };
                self.apply(pull, lookups, comment, asked, mode);
            }
            (Command::Approve(asked), Some(comment)) => self.approve(pull, facts, comment, asked),
            (Command::ApprovePolicies(asked, request), Some(comment)) => {
                return Some(self.approve_policies(pull, facts, comment, asked, request));
            }
            // These three are judged by the time of their comment, so no button gives them.
            (Command::Apply(..) | Command::Approve(_) | Command::ApprovePolicies(..), None) => {}
            (Command::ForceUnlock(asked, lock), _) => {
                return self.force_unlock(pull, &commenter, asked, lock).err().map(Err);
            }
            (Command::Queue, _) => return Some(Ok(self.show_queue())),
            (Command::Cancel(scope), _) => return Some(self.cancel(&commenter, *scope)),
            (Command::Unlock(asked), _) => return Some(self.unlock(&commenter, asked)),
            (Command::Skip(asked), _) => return Some(self.skip(pull, &commenter, asked)),
            (Command::Resume, _) => return Some(self.resume(&commenter)),
            (Command::Version(asked), _) => return Some(self.show_versions(asked)),
            (Command::Help, _) => return Some(Ok(self.show_help())),
        }
        None
    }
}
