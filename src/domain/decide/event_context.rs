//! An event with its parsed command, and what a handler must look up before the event can be decided.

use std::collections::{BTreeMap, BTreeSet};

use super::{AffectedRoots, PromotionFacts, Pushers, SearchPurpose, outdated_roots, overwritten_roots};
use crate::domain::{
    base::{Login, PlanId},
    command::{Command, CommandError, CommandSettings, Invocation, Permission, PlanScope},
    pull::{Access, PullRequest, PullState, ReviewFacts},
    records::{AutoApply, Event, Reply, RootEntry, ShownPlan, StateWrite, SubjectState, Unplannable},
    rules::{ApplyTrigger, ServerConfig},
    terraform::{MergedChange, Plan, PlanArgs, Root, RootId, StateKey},
};

/// An event, with the pull request as the forge has it now.
pub struct EventContext<'a> {
    pub event: &'a Event,
    pub pull: &'a PullRequest,
    /// The event's command, or the reply that refuses it. `None` if the event has no command for this bot.
    pub(super) checked_command: Option<Result<Command, Reply>>,
    may_autoplan: bool,
}

/// A permission that the server's rule for teams must grant to a person before their command or autoplan runs.
pub struct AuthzRequest {
    pub by: Login,
    pub permission: Permission,
    pub invocation: Invocation,
    is_a_command: bool,
}

/// What the handler has looked up, because the [`EventContext`] asked for it.
#[derive(Default)]
pub struct Lookups {
    pub roots: Option<Result<AffectedRoots, Unplannable>>,
    pub review_facts: ReviewFacts,
    /// False if the event has not needed `review_facts`, which are then empty.
    pub has_read_reviews: bool,
    /// The plans that stand after a push, as their comments showed them.
    pub standing_plans: BTreeMap<RootId, ShownPlan>,
    /// The result of an automatic merge, with the forge's reason if it refused.
    pub merge: Option<Result<(), String>>,
    /// The last write of each state that the subject has applied to or planned clean, if the event rechecks.
    pub state_writes: BTreeMap<StateKey, StateWrite>,
    /// The subject's `recheck_for` when the handler read it.
    pub recheck_for: Option<PlanId>,
    /// The commits that the pull request's merge has added to the default branch, once the inventory has their debts.
    pub merged_commits: Option<Vec<MergedChange>>,
    pub promotion: PromotionFacts,
    pub pushers: Pushers,
}

impl Lookups {
    pub(super) fn read_review_facts(&self) -> Option<&ReviewFacts> {
        self.has_read_reviews.then_some(&self.review_facts)
    }
}

impl<'a> EventContext<'a> {
    /// `access` is the access level of the event's sender.
    pub fn new(event: &'a Event, pull: &'a PullRequest, access: Access, config: &ServerConfig) -> Self {
        let checked_command = event.sender().zip(parse_command(event, &config.commands));
        let checked_command = checked_command.map(|(by, parsed)| check_command(parsed, by, access, pull, config));
        Self { event, pull, checked_command, may_autoplan: true }
    }

    /// The permissions that the event needs. An autoplan needs the plan permission of whoever pushed, or of the
    /// author if `pushers` is `None`, as it is for an opening.
    pub fn authz_requests(
        &self,
        subject: &SubjectState,
        pushers: Option<&Pushers>,
        config: &ServerConfig,
    ) -> Vec<AuthzRequest> {
        let people = match (self.event.pusher_of(&self.pull.head), pushers) {
            _ if !self.wants_autoplan(subject, config) => BTreeSet::new(),
            (Some(pusher), _) => BTreeSet::from([pusher]),
            (None, Some(pushers)) => pushers.to_authorize(subject, self.pull),
            (None, None) => BTreeSet::from([&self.pull.author]),
        };
        let autoplan = |by: &Login| AuthzRequest {
            by: by.clone(),
            permission: Permission::Plan,
            invocation: PlanScope::default().invoked_by(Some(by)),
            is_a_command: false,
        };
        people.into_iter().map(autoplan).chain(self.command_authz_request()).collect()
    }

    /// Whether the event is the pull request's opening, and no push has followed it.
    pub fn is_the_opening(&self) -> bool {
        matches!(self.event, Event::Opened(head) if *head == self.pull.head)
    }

    pub fn command_authz_request(&self) -> Option<AuthzRequest> {
        let by = self.event.sender()?;
        let command = self.command()?;
        let scope = match command.plan_scope() {
            Some(scope) => scope.clone(),
            None => PlanScope { roots: command.roots().cloned().unwrap_or_default(), ..PlanScope::default() },
        };
        let invocation = Invocation { command: command.name(), ..scope.invoked_by(Some(by)) };
        Some(AuthzRequest { by: by.clone(), permission: command.name().permission()?, invocation, is_a_command: true })
    }

    /// The roots that the command could touch.
    pub fn targets<'r>(
        &self,
        subject: &'r SubjectState,
        found: Option<&'r AffectedRoots>,
        config: &ServerConfig,
    ) -> Vec<&'r Root> {
        let searched = found.into_iter().flat_map(|found| found.affected.iter().chain(&found.named));
        let known: BTreeMap<_, _> =
            subject.entries.values().map(|entry| &entry.root).chain(searched).map(|root| (&root.id, root)).collect();
        let asked = self.command().and_then(Command::roots);
        let is_asked = |root: &&Root| {
            asked.is_none_or(|asked| asked.matches(&root.id, config.rules(&subject.id.repo, root).environment()))
        };
        known.into_values().filter(is_asked).collect()
    }

    /// Refuses the command or the autoplan. `roots` are the roots that it is denied for, and an empty list means all.
    pub fn deny(&mut self, authz_request: AuthzRequest, roots: Vec<RootId>) {
        let AuthzRequest { by, permission, is_a_command, .. } = authz_request;
        if is_a_command {
            self.checked_command = Some(Err(Reply::NotInATeam { by, permission, roots }));
        } else {
            self.may_autoplan = false;
        }
    }

    fn wants_autoplan(&self, subject: &SubjectState, config: &ServerConfig) -> bool {
        self.may_autoplan && subject.wants_autoplan(self.pull, config)
    }

    /// Whether the event must be decided without git, because the head has been set aside.
    pub fn avoids_the_head(&self, subject: &SubjectState) -> bool {
        subject.header.is_head_set_aside && subject.is_current_for(self.pull) && !self.asks_for_plans()
    }

    pub fn asks_for_plans(&self) -> bool {
        self.plan_scope().is_some()
    }

    pub(super) fn plan_scope(&self) -> Option<&PlanScope> {
        self.command()?.plan_scope()
    }

    fn command(&self) -> Option<&Command> {
        self.checked_command.as_ref()?.as_ref().ok()
    }

    /// The roots and arguments that the command names, which the search looks for beside the affected roots.
    pub fn search_scope(&self) -> PlanScope {
        self.plan_scope().cloned().unwrap_or_default()
    }

    /// The person whose command plans, for whom the pre-workflow hooks then run.
    pub fn searcher(&self) -> Option<&Login> {
        self.event.sender().filter(|_| self.asks_for_plans())
    }

    /// `None` if the event needs no search. A recheck needs one only if [`super::needs_new_search`].
    pub fn search_purpose(&self, subject: &SubjectState, config: &ServerConfig) -> Option<SearchPurpose> {
        if self.wants_autoplan(subject, config) {
            return Some(SearchPurpose::Autoplan);
        }
        let has_searched = subject.has_searched(self.pull);
        if let Some(scope) = self.plan_scope() {
            // Arguments can add files to the inputs of every root that is found, so that none could be compared.
            let rechecks = has_searched && !scope.is_full_round() && scope.args == PlanArgs::default();
            return Some(SearchPurpose::Command { rechecks });
        }
        let may_have_moved =
            matches!(self.event, Event::Resync | Event::Changed) || self.asks_to_apply() || self.pull.is_merged();
        let is_due = has_searched && subject.header.recheck_for.is_some();
        (is_due || (may_have_moved && subject.follows_the_base(self.pull))).then_some(SearchPurpose::Recheck)
    }

    /// Whether the event's command plans `root`.
    pub(super) fn plans(&self, root: &Root, config: &ServerConfig) -> bool {
        let rules = config.rules(&self.pull.id.repo, root);
        self.plan_scope().is_some_and(|scope| scope.roots.matches(&root.id, rules.environment()))
    }

    pub(super) fn is_autoplan_denied(&self) -> bool {
        !self.may_autoplan
    }

    fn asks_to_apply(&self) -> bool {
        matches!(self.command(), Some(Command::Apply(..)))
    }

    /// The planned roots that the event may ask the gate about, and whose environment comes after another.
    pub fn roots_to_promote<'s>(&self, subject: &'s SubjectState, config: &ServerConfig) -> Vec<&'s Root> {
        let is_newly_merged = subject.is_newly_merged(self.pull);
        let may_be_asked = |entry: &&RootEntry| {
            let rules = config.rules(&subject.id.repo, &entry.root);
            let is_due =
                entry.auto_apply != AutoApply::No || (is_newly_merged && rules.trigger() == ApplyTrigger::OnMerge);
            entry.plan().is_some_and(Plan::has_changes) && !rules.after().is_empty() && (is_due || self.asks_to_apply())
        };
        subject.entries.values().filter(may_be_asked).map(|entry| &entry.root).collect()
    }

    /// Automerge happens only on a resync, because a command in the event could be about to turn it off. It also waits
    /// until a recheck has found nothing left to plan.
    pub fn should_merge(&self, subject: &SubjectState, lookups: &Lookups, config: &ServerConfig) -> bool {
        let overwritten = overwritten_roots(subject, &lookups.state_writes);
        let is_up_to_date = match &lookups.roots {
            Some(Ok(found)) => {
                outdated_roots(subject, found, &overwritten).is_empty()
                    && found.unclaimed.settings == subject.header.unclaimed.settings
            }
            Some(Err(why)) => matches!(why, Unplannable::Conflict { .. }),
            None => true,
        };
        *self.event == Event::Resync && is_up_to_date && subject.should_automerge(self.pull, config)
    }

    /// Whether a plan or an apply of this event may depend on the pull request being mergeable.
    pub fn depends_on_mergeability(&self) -> bool {
        self.asks_for_plans() || self.asks_to_apply() || (self.command().is_none() && !self.event.is_review())
    }

    /// Whether the reviews must be read, or the commenter's teams.
    pub fn needs_review_facts(&self, subject: &SubjectState, config: &ServerConfig) -> bool {
        let applies_on_merge = || {
            subject
                .entries
                .values()
                .any(|entry| config.rules(&subject.id.repo, &entry.root).trigger() == ApplyTrigger::OnMerge)
        };
        let header = &subject.header;
        // A push can make the forge dismiss approvals.
        let may_have_changed = header.reviews_read_under.as_ref() != Some(&config.rules_digest)
            || (!header.last_reviews.is_empty() && !subject.is_current_for(self.pull));
        !matches!(self.command(), None | Some(Command::Plan(_) | Command::Queue | Command::Version(_) | Command::Help))
            || subject.has_pending_auto_apply()
            || (self.pull.is_merged() && applies_on_merge())
            || self.event.is_review()
            || header.must_read_reviews
            || (may_have_changed && subject.awaits_reviews(config))
    }
}

fn parse_command(event: &Event, settings: &CommandSettings) -> Option<Result<Command, CommandError>> {
    match event {
        Event::Commented(comment) => Command::parse(&comment.body, &comment.by, settings),
        Event::ButtonPressed { button, .. } => {
            let command = button.command();
            let name = command.name();
            Some(if settings.allows(name.permission()) { Ok(command) } else { Err(CommandError::NotAllowed(name)) })
        }
        _ => None,
    }
}

/// Refuses a command that this person may not give, or that this pull request does not take.
fn check_command(
    parsed: Result<Command, CommandError>,
    by: &Login,
    access: Access,
    pull: &PullRequest,
    config: &ServerConfig,
) -> Result<Command, Reply> {
    let needed = parsed.as_ref().ok().and_then(|command| command.name().permission());
    match access {
        _ if config.commands.allows_bot(by, needed) => {}
        Access::Write => {}
        Access::NoWrite => return Err(Reply::NotAWriter(by.clone())),
        Access::Unknown => return Err(Reply::AccessUnknown(by.clone())),
    }
    let command = parsed.map_err(Reply::BadCommand)?;
    let no_unlock_label = config.commands.no_unlock_label.as_deref();
    match command {
        Command::Unlock(_) if pull.has_label(no_unlock_label) => {
            Err(Reply::UnlockForbidden { label: no_unlock_label.unwrap_or_default().to_owned() })
        }
        // These commands run none of the pull request's code, and are needed to clean up after it.
        Command::Help | Command::Unlock(_) | Command::Queue | Command::Cancel(_) | Command::Resume => Ok(command),
        _ if pull.state == PullState::Closed => Err(Reply::Closed),
        _ if !config.trusts_origin(pull) => Err(Reply::Fork),
        _ => Ok(command),
    }
}
