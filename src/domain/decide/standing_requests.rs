//! Standing requests, which apply each root as soon as the gate lets it: `/apply --when-ready`, and `apply: on_merge`,
//! which is the same request given by the merge. The applies of `/api/apply` are asked for here too, but only once.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    ApplyOrigin, Lookups, SubjectTx,
    queue_applies::{GateDecision, GateVerdict},
};
use crate::domain::{
    base::{Login, RequestId},
    command::{ApplyMode, Permission, Selector},
    pull::{Access, PullRequest, ReviewFacts},
    records::{
        AuditEvent, AutoApply, Obstacle, Reply, RequestEnd, RootEntry, RootStatus, Run, StandingRequest, SubjectState,
        WhenReady, Withdrawal,
    },
    rules::ApplyTrigger,
    terraform::{Root, RootId},
};

impl SubjectTx {
    /// Marks the roots whose environment has `apply: on_merge`, now that the pull request is merged.
    pub(super) fn mark_on_merge_roots(&mut self) {
        let (config, repo) = (&self.queue_tx.config, &self.subject.id.repo);
        let is_wanted = |entry: &RootEntry| {
            !entry.is_only_named()
                && entry.status != RootStatus::Skipped
                && config.rules(repo, &entry.root).trigger() == ApplyTrigger::OnMerge
        };
        self.subject.entries.values_mut_where(is_wanted).for_each(|entry| entry.auto_apply = AutoApply::Due);
    }

    /// Starts an `/apply --when-ready`, and answers with the gate's `decisions`. A root without changes is part of the
    /// request too, because the apply of a lower layer can give it some.
    pub(super) fn begin_when_ready(
        &mut self,
        pull: &PullRequest,
        by: &Login,
        asked: &Selector,
        decisions: Vec<GateDecision>,
    ) {
        let refused = decisions.iter().filter(|decision| matches!(decision.verdict, GateVerdict::Refused(_)));
        let refused: BTreeSet<_> = refused.map(|decision| &decision.root.id).collect();
        if refused.len() < decisions.len() {
            let named = self.selected(asked).into_iter().map(|entry| entry.root.clone());
            for root in named.filter(|root| !refused.contains(&root.id)).collect::<Vec<_>>() {
                self.add_standing_request(
                    pull,
                    &root,
                    StandingRequest { is_announced: true, ..StandingRequest::new(Some(by.clone()), self.queue_tx.now) },
                );
            }
            decisions
                .iter()
                .filter(|decision| matches!(decision.verdict, GateVerdict::NotYet(_)))
                .for_each(|decision| _ = self.note_decision(decision));
            let requests = &mut self.subject.header.when_ready;
            requests.retain(|earlier| earlier.roots != *asked);
            requests.push(WhenReady { by: by.clone(), at: self.queue_tx.now, roots: asked.clone() });
        }
        self.queue_applies(pull, Some(by), &ApplyMode::WhenReady, decisions);
    }

    /// Makes an upper layer that has just been found part of the request that names it.
    pub(super) fn add_reader_to_standing_request(&mut self, pull: &PullRequest, reader: &Root) {
        let rules = self.rules(reader);
        let named_by = self
            .subject
            .header
            .when_ready
            .iter()
            .rfind(|request| request.roots.matches(&reader.id, rules.environment()));
        if pull.is_merged() && rules.trigger() == ApplyTrigger::OnMerge {
            self.entry_for(reader).auto_apply = AutoApply::Due;
        } else if let Some(WhenReady { by, at, .. }) = named_by.cloned() {
            self.add_standing_request(pull, reader, StandingRequest::new(Some(by), at));
        }
    }

    fn add_standing_request(&mut self, pull: &PullRequest, root: &Root, request: StandingRequest) {
        let (by, entry) = (request.by.clone(), self.entry_for(root));
        entry.auto_apply = AutoApply::Standing(request);
        if entry.has_work() {
            self.queue_tx.audit(
                &pull.id,
                root,
                by.as_ref(),
                AuditEvent::WhenReadyRequested { commit: pull.head.clone() },
            );
        }
    }

    /// Asks the gate about each requested root whose plan has been shown and checked.
    pub(super) fn request_auto_applies(&mut self, pull: &PullRequest, lookups: &Lookups) {
        if self.subject.kind().has_standing_requests() {
            let due = self.subject.entries.values().filter(|entry| entry.auto_apply == AutoApply::Due);
            for root in due.map(|entry| entry.root.clone()).collect::<Vec<_>>() {
                self.add_standing_request(pull, &root, StandingRequest::new(None, self.queue_tx.now));
            }
        }
        self.forget_fulfilled_requests();
        let Some(facts) = lookups.read_review_facts().filter(|_| self.subject.has_pending_auto_apply()) else { return };
        if let Some(why) = self.reason_to_end(facts) {
            return self.end_and_say_so(why, None, None);
        }
        let under_way = self.roots_being_applied();
        let is_ready = |entry: &&RootEntry| match &entry.status {
            RootStatus::Planning(_) | RootStatus::Deferred(_) => false,
            RootStatus::Planned(plan) => {
                plan.has_changes() && !entry.is_being_checked() && entry.first_shown(plan.id).is_some()
            }
            _ => entry.has_work(),
        };
        let pending = self
            .subject
            .entries
            .values()
            .filter(|entry| entry.auto_apply != AutoApply::No && !under_way.contains(&entry.root.id));
        let gate = self.gate(pull, facts).with_promotion(&lookups.promotion);
        let decisions = self.ask_gate(&gate, pending.filter(is_ready).collect(), ApplyOrigin::Automatic);
        let mode = if self.subject.kind().has_standing_requests() { ApplyMode::WhenReady } else { ApplyMode::Once };
        // Each request is queued by itself, and the decisions stay in the order of their prerequisites.
        let mut requests = Vec::<(Option<Login>, Vec<GateDecision>)>::new();
        for decision in decisions {
            let by = self.subject.entries.get(&decision.root.id).and_then(|entry| entry.standing_request()?.by.clone());
            if self.note_decision(&decision) {
                match requests.last_mut() {
                    Some((last, decisions)) if *last == by => decisions.push(decision),
                    _ => requests.push((by, vec![decision])),
                }
            }
        }
        for (by, decisions) in requests {
            self.queue_applies(pull, by.as_ref(), &mode, decisions);
        }
    }

    /// Records the decision in the root's request, and returns whether a comment should report it. A wait is reported
    /// only once, and only if a person must act.
    fn note_decision(&mut self, GateDecision { root, verdict }: &GateDecision) -> bool {
        let is_requested =
            |root: &RootId| self.subject.entries.get(root).is_some_and(|entry| entry.auto_apply != AutoApply::No);
        let needs_a_person = |obstacle: &Obstacle| match obstacle {
            Obstacle::OthersFirst(roots) => !roots.iter().all(is_requested),
            Obstacle::CheckUnfinished(_)
            | Obstacle::MergeabilityUnknown
            | Obstacle::Deferred
            | Obstacle::StillPlanning
            | Obstacle::NotShown => false,
            _ => true,
        };
        let is_for_a_person = matches!(verdict, GateVerdict::NotYet(obstacles) if obstacles.iter().any(needs_a_person));
        let Some(entry) = self.subject.entries.get_mut(&root.id) else { return false };
        match (verdict, &mut entry.auto_apply) {
            (GateVerdict::NotYet(obstacles), AutoApply::Standing(request)) => {
                request.awaits_the_forge = obstacles.iter().any(Obstacle::ends_without_a_webhook);
                request.awaits_a_person = is_for_a_person;
                is_for_a_person && !std::mem::replace(&mut request.is_announced, true)
            }
            (GateVerdict::Passed(_), AutoApply::Standing(request)) => {
                (request.awaits_the_forge, request.is_announced) = (false, true);
                if std::mem::take(&mut request.awaits_a_person) {
                    self.subject.header.apply_comment = None;
                }
                true
            }
            _ => {
                entry.auto_apply = AutoApply::No;
                true
            }
        }
    }

    fn reason_to_end(&self, facts: &ReviewFacts) -> Option<RequestEnd> {
        let commands = &self.queue_tx.config.commands;
        let has_lost_access = |by: &&Login| {
            facts.access.get(by).is_some_and(|access| *access != Access::Write)
                && !commands.allows_bot(by, Some(Permission::Apply))
        };
        let has_expired = |entry: &RootEntry| {
            entry.has_work()
                && entry.standing_request().is_some_and(|request| request.has_expired(entry.plan(), self.queue_tx.now))
        };
        let without_access = self.subject.requesters().into_iter().find(has_lost_access);
        without_access
            .cloned()
            .map(RequestEnd::NoAccess)
            .or_else(|| self.subject.entries.values().any(has_expired).then_some(RequestEnd::Expired))
    }

    /// Call this when the gate has refused an apply of a standing request at its start.
    pub(super) fn note_refused_start(&mut self, run: &Run, obstacles: &[Obstacle]) {
        if run.request.mode != ApplyMode::WhenReady {
            return;
        }
        if obstacles.iter().all(Obstacle::is_worth_waiting_for) || obstacles.contains(&Obstacle::RequestExpired) {
            // What the root waits for may have ended since the worker looked, or be a reason to end the request.
            self.request_resync();
        } else if !obstacles.contains(&Obstacle::PullChanged)
            && let Some(entry) = self.subject.entries.get_mut(&run.root.id)
        {
            entry.auto_apply = AutoApply::No;
        }
    }

    /// A failure of any plan or apply that was requested ends the requests, so that a person looks before more is
    /// applied. `run` is the apply that has failed, if it was one.
    pub(super) fn end_after_failure(&mut self, failed: &RootId, run: Option<&Run>) {
        let shared = self.subject.header.apply_comment.as_ref();
        // A comment that has only been edited notifies nobody.
        let is_in_new_comment = run.is_some_and(|run| shared.is_none_or(|shared| shared.opened.at == run.request.at));
        let under_way = self.roots_being_applied();
        let is_left = |entry: &RootEntry| {
            entry.standing_request().is_some()
                && entry.has_work()
                && entry.root.id != *failed
                && !under_way.contains(&entry.root.id)
        };
        let spared = run.map(|run| run.request.id);
        if is_in_new_comment && !self.subject.entries.values().any(is_left) {
            self.end_standing_requests(RequestEnd::Failure, spared);
        } else {
            self.end_and_say_so(RequestEnd::Failure, Some(failed), spared);
        }
    }

    fn end_and_say_so(&mut self, why: RequestEnd, failed: Option<&RootId>, spared: Option<RequestId>) {
        let roots = self.end_standing_requests(why.clone(), spared);
        if !roots.is_empty() {
            self.reply(Reply::RequestEnded { why, failed: failed.cloned().map(Box::new), roots });
        }
    }

    /// Returns the roots that are left unapplied. The queued applies of the `spared` request go on, as the rest of an
    /// `/apply` does after one root has failed.
    pub(super) fn end_standing_requests(&mut self, why: RequestEnd, spared: Option<RequestId>) -> Vec<RootId> {
        let id = self.subject.id.clone();
        self.subject.header.when_ready.clear();
        let is_unwanted = |run: &Run| run.request.mode == ApplyMode::WhenReady && Some(run.request.id) != spared;
        if why != RequestEnd::Closed {
            self.queue_tx.withdraw(&id, &Withdrawal::RequestEnded, is_unwanted);
        }
        let going_on: BTreeSet<_> = self
            .queue_tx
            .queue
            .runs_of(&id)
            .filter(|run| run.is_apply() && (run.has_started_applying() || !is_unwanted(run)))
            .map(|run| run.root.id.clone())
            .collect();
        let mut left = BTreeMap::new();
        for entry in self.subject.entries.values_mut_where(|entry| entry.standing_request().is_some()) {
            if entry.has_work() && !going_on.contains(&entry.root.id) {
                left.insert(entry.root.id.clone(), entry.root.clone());
            }
            entry.auto_apply = AutoApply::No;
        }
        for root in left.values() {
            let by = self.queue_tx.acting_login();
            self.queue_tx.audit(&id, root, by.as_ref(), AuditEvent::WhenReadyEnded { reason: (&why).into() });
        }
        left.into_keys().collect()
    }

    /// Gives the requests of `before` back after a push that has replaced no plan.
    pub(super) fn keep_standing_requests(&mut self, before: &SubjectState) {
        self.subject.header.when_ready.clone_from(&before.header.when_ready);
        if !before.requesters().is_empty() {
            self.subject.header.automerge = before.header.automerge;
        }
        for earlier in before.entries.values().filter(|entry| entry.standing_request().is_some()) {
            if let Some(entry) = self.subject.entries.get_mut(&earlier.root.id) {
                entry.auto_apply = earlier.auto_apply.clone();
            }
        }
    }

    pub(super) fn audit_end_by_push(&mut self, before: &SubjectState, pull: &PullRequest) {
        for entry in before.entries.values().filter(|entry| entry.standing_request().is_some() && entry.has_work()) {
            self.queue_tx.audit(
                &pull.id,
                &entry.root,
                None,
                AuditEvent::WhenReadyEnded { reason: (&RequestEnd::PullChanged).into() },
            );
        }
    }

    /// A request that has applied everything must not apply what a later change of the base brings.
    pub(super) fn forget_fulfilled_requests(&mut self) {
        if self.subject.header.recheck_for.is_none() && !self.subject.has_pending_auto_apply() {
            self.subject.header.when_ready.clear();
            self.subject
                .entries
                .values_mut_where(|entry| entry.standing_request().is_some())
                .for_each(|entry| entry.auto_apply = AutoApply::No);
        }
    }

    /// Asks for a resync if an apply or an automerge may have become due. Both need fresh facts from the forge.
    pub(super) fn resync_if_work_is_due(&mut self) {
        let subject = &self.subject;
        let should_automerge =
            subject.header.last_seen.as_ref().is_some_and(|pull| subject.should_automerge(pull, &self.queue_tx.config));
        let awaits_the_gate = || {
            let under_way = self.roots_being_applied();
            let is_waiting = |entry: &RootEntry| entry.has_pending_auto_apply() && !under_way.contains(&entry.root.id);
            subject.entries.values().any(is_waiting)
        };
        if should_automerge || (subject.has_pending_auto_apply() && awaits_the_gate()) {
            self.request_resync();
        }
    }
}
