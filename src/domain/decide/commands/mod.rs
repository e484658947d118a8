//! What each comment command does. Each has a file of its name.

mod apply;
mod approve;
mod approve_policies;
mod cancel;
mod force_unlock;
mod plan;
mod queue;
mod resume;
mod skip;
mod unlock;
mod version;

use strum::VariantArray;

use super::{AffectedRoots, SubjectTx};
use crate::domain::{
    base::Login,
    command::{Command, CommandName},
    pull::{PullRequest, ReviewFacts},
    records::{AuditEvent, AuditRecord, Comment, Effect, Reply},
    rules::Rules,
};

/// Whoever gives a command, with what the forge says of their teams.
pub struct Commenter<'a> {
    pub login: &'a Login,
    pub review_facts: &'a ReviewFacts,
}

/// `Err` is a refusal, after which nothing has changed.
type Answer = Result<Reply, Reply>;

impl Commenter<'_> {
    /// In an environment that names approvers, only they may take its safeguards away.
    pub(super) fn require_approver(&self, rules: impl IntoIterator<Item = Rules>) -> Result<(), Reply> {
        match rules.into_iter().find(|rules| !rules.has_approver(self.login, self.review_facts)) {
            Some(rules) => Err(Reply::NotAnApprover { by: self.login.clone(), approvers: rules.approvers().to_vec() }),
            None => Ok(()),
        }
    }
}

impl SubjectTx {
    pub(super) fn run_command(
        &mut self,
        pull: &PullRequest,
        comment: &Comment,
        command: &Command,
        survey: Option<&AffectedRoots>,
        review_facts: &ReviewFacts,
    ) {
        let commenter = Commenter { login: &comment.by, review_facts };
        let answer = match (command, survey) {
            (Command::Plan(scope), Some(survey)) => return self.plan(pull, survey, review_facts, &comment.by, scope),
            // The pull request has been told why it has no survey.
            (Command::Plan(_), None) => return,
            (Command::Apply(roots, wish), _) => {
                self.subject.header.automerge = *wish;
                return self.apply(pull, review_facts, comment, roots);
            }
            (Command::Approve(roots), _) => return self.approve(pull, review_facts, comment, roots),
            (Command::ForceUnlock(root, lock), _) => match self.force_unlock(pull, &commenter, root, lock) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            (Command::ApprovePolicies(roots, waiver_request), _) => {
                Ok(self.approve_policies(pull, review_facts, comment, roots, waiver_request))
            }
            (Command::Queue, _) => Ok(self.show_queue()),
            (Command::Cancel(reach), _) => self.cancel(&commenter, *reach),
            (Command::Unlock(roots), _) => self.unlock(&commenter, roots),
            (Command::Skip(roots), _) => self.skip(pull, &commenter, roots),
            (Command::Resume, _) => self.resume(&commenter),
            (Command::Version(roots), _) => Ok(self.show_versions(roots)),
            (Command::Help, _) => {
                let is_allowed = |verb: &CommandName| self.queue_tx.config.commands.allows(verb.permission());
                Ok(Reply::Help(CommandName::VARIANTS.iter().copied().filter(is_allowed).collect()))
            }
        };
        self.answer(comment, answer);
    }

    /// A press of a button leaves no comment of its own, so the answer and the audit trail say whose it was.
    pub(super) fn answer(&mut self, comment: &Comment, answer: Result<Reply, Reply>) {
        let refused = answer.is_err();
        let (Ok(reply) | Err(reply)) = answer;
        let Some(verb) = comment.button else { return self.reply(reply) };
        let record = AuditRecord::for_web_action(
            self.queue_tx.now,
            Some(&self.subject.id),
            &comment.by,
            AuditEvent::ButtonPressed { command: verb, refused },
        );
        self.queue_tx.emit(Effect::Audit(Box::new(record)));
        self.reply(Reply::ToButton { by: comment.by.clone(), command: verb, reply: Box::new(reply) });
    }
}
