//! From an event to what is done about it.

use super::{Desk, Survey, steering::Commander};
use crate::domain::{
    approval::{Access, Evidence},
    automerge::Automerge,
    command::{Command, Scope},
    docket::Docket,
    environment::Trigger,
    event::{Comment, Event},
    policy::Policy,
    pull::{PullRequest, PullState},
    report::{Reply, Unplannable},
};

/// An event, with the pull request as the forge has it now.
pub struct Occasion<'a> {
    pub event: &'a Event,
    pub pull: &'a PullRequest,
    order: Option<(&'a Comment, Result<Command, Reply>)>,
}

/// What the handler has looked up, because the [`Occasion`] asked for it.
#[derive(Default)]
pub struct Findings {
    pub survey: Option<Result<Survey, Unplannable>>,
    pub evidence: Evidence,
    /// How an automatic merge went.
    pub merge: Option<Result<(), String>>,
}

impl<'a> Occasion<'a> {
    /// `access` is that of the author of a comment.
    pub fn new(event: &'a Event, pull: &'a PullRequest, access: Access, policy: &Policy) -> Self {
        let order = event.comment().and_then(|comment| {
            let order = match Command::parse(&comment.body, &comment.by)? {
                _ if access == Access::Less => Err(Reply::NotAWriter(comment.by.clone())),
                _ if access == Access::Unknown => Err(Reply::AccessUnknown(comment.by.clone())),
                Err(error) => Err(Reply::BadCommand(error)),
                Ok(
                    command @ (Command::Help
                    | Command::Unlock(_)
                    | Command::Queue
                    | Command::Cancel(_)
                    | Command::Resume),
                ) => Ok(command),
                Ok(_) if pull.state == PullState::Closed => Err(Reply::Closed),
                Ok(_) if !policy.trusts_origin(pull) => Err(Reply::Fork),
                Ok(command) => Ok(command),
            };
            Some((comment, order))
        });
        Self { event, pull, order }
    }

    fn command(&self) -> Option<&Command> {
        self.order.as_ref().and_then(|(_, order)| order.as_ref().ok())
    }

    /// Whether the tree must be searched, and for which roots beside the affected ones.
    pub fn needs_survey(&self, docket: &Docket, policy: &Policy) -> Option<Scope> {
        match self.command() {
            Some(Command::Plan(scope)) => Some(scope.clone()),
            _ => docket.wants_autoplan(self.pull, policy).then(Scope::default),
        }
    }

    /// Only the bot's own visit merges: a command may be about to say otherwise.
    pub fn merges(&self, docket: &Docket) -> bool {
        *self.event == Event::Revisit && docket.is_due_a_merge(self.pull)
    }

    /// Whether the reviews must be read, or the commenter's teams.
    pub fn needs_evidence(&self, docket: &Docket, policy: &Policy) -> bool {
        let applies_on_merge = || {
            docket
                .entries
                .values()
                .any(|entry| policy.rules(&docket.pull.repo, &entry.root).trigger() == Trigger::OnMerge)
        };
        !matches!(self.command(), None | Some(Command::Plan(_) | Command::Queue | Command::Help))
            || (self.pull.is_merged() && applies_on_merge())
    }
}

impl Desk {
    pub fn handle(&mut self, occasion: &Occasion<'_>, findings: &Findings) {
        let pull = occasion.pull;
        let wants_autoplan = self.docket.wants_autoplan(pull, &self.board.policy);
        let is_newly_merged = self.docket.is_newly_merged(pull);
        if let Event::Pushed(push) = occasion.event {
            self.note_push(push);
        }
        self.follow(pull);
        let survey = findings.survey.as_ref().and_then(|survey| self.take_in(survey.as_ref()));
        let plans_everything = matches!(occasion.command(), Some(Command::Plan(scope)) if scope.roots.is_everything());
        if let Some(survey) = survey.filter(|_| wants_autoplan && !plans_everything) {
            self.autoplan(pull, survey, &findings.evidence);
        }
        if let Some(result) = findings.merge.clone() {
            self.docket.cover.automerge = Automerge::Spent;
            self.reply(result.map_or_else(|cause| Reply::NotMerged { cause }, |()| Reply::Merged));
        }
        if is_newly_merged {
            self.note_merge();
        }
        match &occasion.order {
            None => {}
            Some((_, Err(refusal))) => self.reply(refusal.clone()),
            Some((comment, Ok(command))) => self.obey(pull, comment, command, survey, &findings.evidence),
        }
        if self.docket.is_owed_an_apply() {
            self.apply_on_merge(pull, &findings.evidence);
        }
    }

    /// Tells the pull request that an event could not be handled. Who pushed is still worth knowing.
    pub fn give_up(&mut self, event: Option<&Event>, cause: String) {
        match event {
            Some(Event::Revisit) => return,
            Some(Event::Pushed(push)) => self.note_push(push),
            _ => {}
        }
        self.reply(Reply::GaveUp { cause });
    }

    fn obey(
        &mut self,
        pull: &PullRequest,
        comment: &Comment,
        command: &Command,
        survey: Option<&Survey>,
        evidence: &Evidence,
    ) {
        let commander = Commander { login: &comment.by, evidence };
        let answer = match (command, survey) {
            (Command::Plan(scope), Some(survey)) => return self.plan(pull, survey, evidence, &comment.by, scope),
            // The pull request has been told why it has no survey.
            (Command::Plan(_), None) => return,
            (Command::Apply(roots), _) => return self.apply(pull, evidence, comment, roots),
            (Command::ApplyUnmerged(roots), _) => {
                self.docket.cover.automerge = Automerge::Spent;
                return self.apply(pull, evidence, comment, roots);
            }
            (Command::Approve(roots), _) => return self.approve(pull, evidence, comment, roots),
            (Command::ForceUnlock(root, lock), _) => match self.force_unlock(pull, &commander, root, lock) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            (Command::Queue, _) => Ok(self.show_queue()),
            (Command::Cancel(reach), _) => self.cancel(&commander, *reach),
            (Command::Unlock(roots), _) => self.unlock(&commander, roots),
            (Command::Skip(roots), _) => self.skip(pull, &commander, roots),
            (Command::Resume, _) => self.resume(&commander),
            (Command::Help, _) => Ok(Reply::Help),
        };
        let (Ok(reply) | Err(reply)) = answer;
        self.reply(reply);
    }
}
