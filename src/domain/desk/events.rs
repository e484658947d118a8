//! From an event to what is done about it.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::{Desk, Survey, steering::Commander};
use crate::domain::{
    approval::{Access, Evidence},
    audit::{Deed, Record},
    automerge::MergeWish,
    board::Effect,
    command::{Command, Invocation, Scope, Verb},
    docket::{Docket, Entry},
    environment::Trigger,
    event::{Comment, Event, Push},
    names::Login,
    permission::Permission,
    policy::Policy,
    pull::{PullRequest, PullState},
    report::{Reply, Shown, Unplannable},
    root::{Root, RootId},
};

const LIKELY_REVIEWERS: usize = 10;

/// An event, with the pull request as the forge has it now.
pub struct Occasion<'a> {
    pub event: &'a Event,
    pub pull: &'a PullRequest,
    order: Option<(&'a Comment, Result<Command, Reply>)>,
    may_autoplan: bool,
}

/// Something that the server's rule for teams must allow.
pub struct Petition {
    pub by: Login,
    pub permission: Permission,
    pub invocation: Invocation,
    is_a_command: bool,
}

/// What the handler has looked up, because the [`Occasion`] asked for it.
#[derive(Default)]
pub struct Findings {
    pub survey: Option<Result<Survey, Unplannable>>,
    pub evidence: Evidence,
    /// The plans from before a push that need not be made again, as they were shown.
    pub untouched: BTreeMap<RootId, Shown>,
    /// How an automatic merge went.
    pub merge: Option<Result<(), String>>,
}

impl<'a> Occasion<'a> {
    /// `access` is that of the author of a comment.
    pub fn new(event: &'a Event, pull: &'a PullRequest, access: Access, policy: &Policy) -> Self {
        let order = event.comment().and_then(|comment| {
            let parsed = Command::parse(&comment.body, &comment.by, &policy.commands)?;
            let needed = parsed.as_ref().ok().and_then(|command| command.verb().permission());
            let is_an_allowed_bot = policy.commands.allows_bot(&comment.by, needed);
            let order = match parsed {
                _ if access == Access::Less && !is_an_allowed_bot => Err(Reply::NotAWriter(comment.by.clone())),
                _ if access == Access::Unknown && !is_an_allowed_bot => Err(Reply::AccessUnknown(comment.by.clone())),
                Err(error) => Err(Reply::BadCommand(error)),
                Ok(Command::Unlock(_)) if pull.has_label(policy.commands.no_unlock_label.as_deref()) => {
                    Err(Reply::UnlockForbidden { label: policy.commands.no_unlock_label.clone().unwrap_or_default() })
                }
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
        Self { event, pull, order, may_autoplan: true }
    }

    /// Plans that nobody asks for are asked for by whoever pushed.
    pub fn petitions(&self, docket: &Docket, policy: &Policy) -> Vec<Petition> {
        let pusher = match self.event {
            Event::Pushed(push) if push.head == self.pull.head => &push.by,
            _ => docket.pushers_of(&self.pull.head).first().copied().unwrap_or(&self.pull.author),
        };
        let autoplan = Petition {
            by: pusher.clone(),
            permission: Permission::Plan,
            invocation: Scope::default().invoked_by(Some(pusher)),
            is_a_command: false,
        };
        self.wants_autoplan(docket, policy).then_some(autoplan).into_iter().chain(self.command_petition()).collect()
    }

    pub fn command_petition(&self) -> Option<Petition> {
        let (by, command) = (&self.event.comment()?.by, self.command()?);
        let scope = match command {
            Command::Plan(scope) => scope.clone(),
            other => Scope { roots: other.roots().cloned().unwrap_or_default(), ..Scope::default() },
        };
        let invocation = Invocation { verb: command.verb(), ..scope.invoked_by(Some(by)) };
        Some(Petition { by: by.clone(), permission: command.verb().permission()?, invocation, is_a_command: true })
    }

    /// The roots that the command could touch.
    pub fn targets<'r>(&self, docket: &'r Docket, survey: Option<&'r Survey>, policy: &Policy) -> Vec<&'r Root> {
        let surveyed = survey.into_iter().flat_map(|survey| survey.affected.iter().chain(&survey.named));
        let known: BTreeMap<_, _> =
            docket.entries.values().map(|entry| &entry.root).chain(surveyed).map(|root| (&root.id, root)).collect();
        let asked = self.command().and_then(Command::roots);
        let is_asked =
            |root: &&Root| asked.is_none_or(|asked| asked.matches(&root.id, &policy.rules(&docket.pull.repo, root)));
        known.into_values().filter(is_asked).collect()
    }

    /// `roots` are those that it is denied for, or none if it is for all.
    pub fn deny(&mut self, petition: Petition, roots: Vec<RootId>) {
        match self.order.as_mut().filter(|_| petition.is_a_command) {
            Some((_, order)) => {
                *order = Err(Reply::NotInATeam { by: petition.by, permission: petition.permission, roots })
            }
            None => self.may_autoplan = false,
        }
    }

    fn wants_autoplan(&self, docket: &Docket, policy: &Policy) -> bool {
        self.may_autoplan && docket.wants_autoplan(self.pull, policy)
    }

    pub fn asks_for_plans(&self) -> bool {
        matches!(self.command(), Some(Command::Plan(_)))
    }

    fn command(&self) -> Option<&Command> {
        self.order.as_ref().and_then(|(_, order)| order.as_ref().ok())
    }

    /// Whether the tree must be searched, and for which roots beside the affected ones.
    pub fn needs_survey(&self, docket: &Docket, policy: &Policy) -> Option<Scope> {
        match self.command() {
            Some(Command::Plan(scope)) => Some(scope.clone()),
            _ => self.wants_autoplan(docket, policy).then(Scope::default),
        }
    }

    /// Only the bot's own visit merges: a command may be about to say otherwise.
    pub fn merges(&self, docket: &Docket, policy: &Policy) -> bool {
        *self.event == Event::Revisit && docket.is_due_a_merge(self.pull, policy)
    }

    /// Whether a plan or an apply may depend on the forge's word that the pull request is mergeable.
    pub fn depends_on_mergeability(&self) -> bool {
        matches!(self.command(), None | Some(Command::Plan(_) | Command::Apply(..)))
    }

    /// Whether the reviews must be read, or the commenter's teams.
    pub fn needs_evidence(&self, docket: &Docket, policy: &Policy) -> bool {
        let applies_on_merge = || {
            docket
                .entries
                .values()
                .any(|entry| policy.rules(&docket.pull.repo, &entry.root).trigger() == Trigger::OnMerge)
        };
        !matches!(self.command(), None | Some(Command::Plan(_) | Command::Queue | Command::Version(_) | Command::Help))
            || docket.is_owed_an_apply()
            || (self.pull.is_merged() && applies_on_merge())
    }
}

impl Desk {
    pub fn handle(&mut self, occasion: &Occasion<'_>, findings: &Findings) {
        let pull = occasion.pull;
        let wants_autoplan = occasion.wants_autoplan(&self.docket, &self.board.policy);
        let is_newly_merged = self.docket.is_newly_merged(pull);
        if let Event::Pushed(push) = occasion.event {
            self.note_push(push);
        }
        if let Some(comment) = occasion.event.comment().filter(|_| pull.id.is_a_watch() && occasion.asks_for_plans()) {
            self.note_push(&Push { head: pull.head.clone(), by: comment.by.clone() });
        }
        self.note_reviewers(findings.evidence.reviews.iter().map(|review| &review.by));
        let mut untouched = findings.untouched.clone();
        untouched.retain(|root, shown| self.docket.entries.get(root).and_then(Entry::plan) == Some(&shown.plan));
        self.follow(pull);
        self.note_merge_queue(occasion.event);
        self.end_overdue_call();
        let survey = findings.survey.as_ref().and_then(|survey| self.take_in(survey.as_ref()));
        let plans_everything = matches!(occasion.command(), Some(Command::Plan(scope)) if scope.is_a_whole_round());
        if let Some(survey) = survey.filter(|_| wants_autoplan && !plans_everything) {
            self.autoplan(pull, survey, &findings.evidence, untouched);
        }
        if let Some(result) = findings.merge.clone() {
            self.docket.cover.merge = MergeWish::Not;
            self.reply(result.map_or_else(|cause| Reply::NotMerged { cause }, |()| Reply::Merged));
        }
        if is_newly_merged {
            self.note_merge();
        }
        match &occasion.order {
            None => {}
            Some((comment, Err(refusal))) => self.answer(comment, Err(refusal.clone())),
            Some((comment, Ok(command))) => self.obey(pull, comment, command, survey, &findings.evidence),
        }
        if self.docket.is_owed_an_apply() {
            self.apply_on_merge(pull, &findings.evidence);
        }
        if pull.state != PullState::Closed {
            self.retire_rounds();
        }
    }

    pub fn note_reviewers<'a>(&mut self, logins: impl IntoIterator<Item = &'a Login>) {
        let known = &mut self.docket.cover.reviewers;
        known.extend(logins.into_iter().take(LIKELY_REVIEWERS.saturating_sub(known.len())).cloned());
    }

    /// Tells the pull request that an event could not be handled. Who pushed is still worth knowing.
    pub fn give_up(&mut self, event: Option<&Event>, cause: String) {
        match event {
            Some(Event::Revisit | Event::Reviewed(_) | Event::Scan(_)) => return,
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
            (Command::Apply(roots, wish), _) => {
                self.docket.cover.merge = *wish;
                return self.apply(pull, evidence, comment, roots);
            }
            (Command::Approve(roots), _) => return self.approve(pull, evidence, comment, roots),
            (Command::ForceUnlock(root, lock), _) => match self.force_unlock(pull, &commander, root, lock) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            (Command::Waive(roots, plea), _) => Ok(self.waive(pull, evidence, comment, roots, plea)),
            (Command::Queue, _) => Ok(self.show_queue()),
            (Command::Cancel(reach), _) => self.cancel(&commander, *reach),
            (Command::Unlock(roots), _) => self.unlock(&commander, roots),
            (Command::Skip(roots), _) => self.skip(pull, &commander, roots),
            (Command::Resume, _) => self.resume(&commander),
            (Command::Version(roots), _) => Ok(self.show_versions(roots)),
            (Command::Help, _) => {
                let is_allowed = |verb: &Verb| self.board.policy.commands.allows(verb.permission());
                Ok(Reply::Help(Verb::VARIANTS.iter().copied().filter(is_allowed).collect()))
            }
        };
        self.answer(comment, answer);
    }

    /// A press of a button leaves no comment of its own, so the answer and the audit trail say whose it was.
    fn answer(&mut self, comment: &Comment, answer: Result<Reply, Reply>) {
        let refused = answer.is_err();
        let (Ok(reply) | Err(reply)) = answer;
        let Some(verb) = comment.button else { return self.reply(reply) };
        let record = Record::of_no_root(
            self.board.now,
            Some(&self.docket.pull),
            &comment.by,
            Deed::ButtonPressed { command: verb, refused },
        );
        self.board.emit(Effect::Audit(Box::new(record)));
        self.reply(Reply::ToAPress { by: comment.by.clone(), verb, reply: Box::new(reply) });
    }
}
