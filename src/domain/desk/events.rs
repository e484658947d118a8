//! From an event to what is done about it.

use super::{Desk, Survey};
use crate::domain::{
    approval::Evidence,
    command::Command,
    docket::Docket,
    event::{Comment, Event},
    policy::Policy,
    pull::{PullRequest, PullState},
    report::{Reply, Unplannable},
    root::Selector,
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
    /// `by_a_writer` is about the author of a comment.
    pub fn new(event: &'a Event, pull: &'a PullRequest, by_a_writer: bool, policy: &Policy) -> Self {
        let order = event.comment().and_then(|comment| {
            let order = match Command::parse(&comment.body, &comment.by)? {
                _ if !by_a_writer => Err(Reply::NotAWriter(comment.by.clone())),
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
    pub fn needs_survey(&self, docket: &Docket, policy: &Policy) -> Option<Selector> {
        match self.command() {
            Some(Command::Plan { roots, .. }) => Some(roots.clone()),
            _ => docket.wants_autoplan(self.pull, policy).then(Selector::default),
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
        let plans_everything = matches!(occasion.command(), Some(Command::Plan { roots, .. }) if roots.is_everything());
        if let Some(survey) = survey.filter(|_| wants_autoplan && !plans_everything) {
            self.autoplan(pull, survey);
        }
        match &occasion.order {
            None => {}
            Some((_, Err(refusal))) => self.reply(refusal.clone()),
            Some((comment, Ok(command))) => self.obey(pull, comment, command, survey, &findings.evidence),
        }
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
            Command::Plan { roots, args } => {
                _ = survey.inspect(|survey| self.plan(pull, survey, &comment.by, roots, args))
            }
            Command::Apply { roots } => self.apply(pull, evidence, comment, roots),
            Command::Approve => self.approve(pull, evidence, comment),
            Command::Unlock { roots } => self.unlock(roots),
            Command::Help => self.reply(Reply::Help),
        }
    }
}
