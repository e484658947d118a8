//! From an event to what is done about it.

use super::{Desk, Survey};
use crate::domain::{
    approval::{Access, Evidence},
    command::{Command, Scope},
    docket::Docket,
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
}

impl<'a> Occasion<'a> {
    /// `access` is that of the author of a comment.
    pub fn new(event: &'a Event, pull: &'a PullRequest, access: Access, policy: &Policy) -> Self {
        let order = event.comment().and_then(|comment| {
            let order = match Command::parse(&comment.body, &comment.by)? {
                _ if access == Access::Less => Err(Reply::NotAWriter(comment.by.clone())),
                _ if access == Access::Unknown => Err(Reply::AccessUnknown(comment.by.clone())),
                Err(error) => Err(Reply::BadCommand(error)),
                Ok(command @ (Command::Help | Command::Unlock { .. })) => Ok(command),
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

    pub fn needs_evidence(&self) -> bool {
        matches!(self.command(), Some(Command::Apply { .. } | Command::Approve))
    }
}

impl Desk {
    pub fn handle(&mut self, occasion: &Occasion<'_>, findings: &Findings) {
        let pull = occasion.pull;
        let wants_autoplan = self.docket.wants_autoplan(pull, &self.board.policy);
        if let Event::Pushed(push) = occasion.event {
            self.note_push(push);
        }
        self.follow(pull);
        let survey = findings.survey.as_ref().and_then(|survey| self.take_in(survey.as_ref()));
        let plans_everything = matches!(occasion.command(), Some(Command::Plan(scope)) if scope.roots.is_everything());
        if let Some(survey) = survey.filter(|_| wants_autoplan && !plans_everything) {
            self.autoplan(pull, survey);
        }
        match &occasion.order {
            None => {}
            Some((_, Err(refusal))) => self.reply(refusal.clone()),
            Some((comment, Ok(command))) => self.obey(pull, comment, command, survey, &findings.evidence),
        }
    }

    /// Tells the pull request that an event could not be handled. Who pushed is still worth knowing.
    pub fn give_up(&mut self, event: Option<&Event>, cause: String) {
        if let Some(Event::Pushed(push)) = event {
            self.note_push(push);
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
        match command {
            // Without a survey, the pull request has been told why.
            Command::Plan(scope) => {
                if let Some(survey) = survey {
                    self.plan(pull, survey, &comment.by, scope);
                }
            }
            Command::Apply { roots } => self.apply(pull, evidence, comment, roots),
            Command::Approve => self.approve(pull, evidence, comment),
            Command::Unlock { roots } => self.unlock(roots),
            Command::Help => self.reply(Reply::Help),
        }
    }
}
