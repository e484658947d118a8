//! The commands that look at the queue or step into it: `/queue`, `/cancel`, `/unlock`, `/skip`, `/resume` and
//! `/force-unlock`.

use std::collections::BTreeSet;

use super::Desk;
use crate::domain::{
    approval::Evidence,
    audit::Deed,
    checks::Inspection,
    command::{Cancel, LockId},
    docket::{Entry, OnMerge, Standing},
    holds::{Grip, Hold},
    manifest::Pace,
    names::Login,
    pull::PullRequest,
    queue::{Claim, Job, Pause, Phase, Run},
    report::{Activity, Heading, Line, Reply, Withdrawal},
    root::{Root, RootId},
    rules::Rules,
    selector::Selector,
    status::Stage,
};

/// Whoever gives a command, with what the forge says of their teams.
pub struct Commander<'a> {
    pub login: &'a Login,
    pub evidence: &'a Evidence,
}

/// `Err` is a refusal, after which nothing has changed.
type Answer = Result<Reply, Reply>;

impl Commander<'_> {
    /// In an environment that names approvers, only they may take its safeguards away.
    fn may_steer(&self, rules: impl IntoIterator<Item = Rules>) -> Result<(), Reply> {
        match rules.into_iter().find(|rules| !self.evidence.is_approver(self.login, rules)) {
            Some(rules) => Err(Reply::NotAnApprover { by: self.login.clone(), approvers: rules.approvers().to_vec() }),
            None => Ok(()),
        }
    }
}

impl Desk {
    pub(super) fn show_queue(&self) -> Reply {
        let (queue, pull) = (&self.board.queue, &self.docket.pull);
        let activity = |run: &Run| Activity {
            root: run.root.id.clone(),
            verb: run.job.verb(),
            line: match &run.phase {
                Phase::Queued(wait) => Line::Queued(wait.clone()),
                Phase::Postponed { .. } => Line::Queued(None),
                _ => Line::Running,
            },
        };
        let holds = queue.holds.values().filter(|hold| hold.pull == *pull).map(|hold| hold.root.clone()).collect();
        let paused = self.pauses().into_iter().map(|pause| pause.group).collect();
        Reply::Queue { runs: queue.runs_of(pull).filter(|run| !run.is_check()).map(activity).collect(), holds, paused }
    }

    pub(super) fn show_versions(&self, asked: &Selector) -> Reply {
        let selected = self.selected(asked);
        if selected.is_empty() && !asked.is_everything() {
            return self.no_such_root(asked);
        }
        Reply::Versions(
            selected
                .into_iter()
                .filter_map(|entry| Some((entry.root.id.clone(), entry.plan()?.engine.clone())))
                .collect(),
        )
    }

    pub(super) fn cancel(&mut self, commander: &Commander<'_>, reach: Cancel) -> Answer {
        let pull = self.docket.pull.clone();
        let applying: Vec<Run> =
            self.board.queue.runs_of(&pull).filter(|run| run.has_started_applying()).cloned().collect();
        if reach == Cancel::RunningToo {
            commander.may_steer(applying.iter().map(|run| self.rules(&run.root)))?;
            applying.iter().for_each(|run| self.interrupt(run, commander.login));
        }
        let withdrawn = self.board.withdraw(&pull, &Withdrawal::Cancelled(commander.login.clone()), |_| true);
        for entry in self.docket.entries.values_mut() {
            entry.on_merge = OnMerge::No;
            entry.checks.retain(|_, inspection| *inspection != Inspection::Running);
            if matches!(entry.standing, Standing::Planning(_)) {
                entry.standing = Standing::Unplanned;
            }
        }
        let roots = |runs: Vec<Run>| Vec::from_iter(runs.into_iter().map(|run| run.root.id).collect::<BTreeSet<_>>());
        Ok(Reply::Cancelled { withdrawn: roots(withdrawn), applying: roots(applying), reach })
    }

    fn interrupt(&mut self, run: &Run, by: &Login) {
        if let Some(Run { phase: Phase::Applying { interrupt, .. }, .. }) = self.board.queue.runs.get_mut(&run.id) {
            *interrupt = true;
        }
        self.board.audit(run.pull(), &run.root, Some(by), Deed::InterruptRequested { run: run.id });
    }

    pub(super) fn unlock(&mut self, commander: &Commander<'_>, asked: &Selector) -> Answer {
        let pull = self.docket.pull.clone();
        let roots: BTreeSet<RootId> = self.selected(asked).into_iter().map(|entry| entry.root.id.clone()).collect();
        let is_named = |hold: &&Hold| {
            hold.pull == pull
                && hold.grip == Grip::Applied
                && asked.matches(&hold.root, &hold.rules(&self.board.policy))
        };
        let holds: Vec<Hold> = self.board.queue.holds.values().filter(is_named).cloned().collect();
        if roots.is_empty() && holds.is_empty() && !asked.is_everything() {
            return Err(self.no_such_root(asked));
        }
        commander.may_steer(holds.iter().map(|hold| hold.rules(&self.board.policy)))?;

        self.board.withdraw(&pull, &Withdrawal::Unlocked, |run| roots.contains(&run.root.id));
        let planned = roots
            .iter()
            .filter(|root| self.docket.entries.get(*root).is_some_and(|entry| entry.plan().is_some()))
            .collect();
        self.leave_rounds(&planned, &Withdrawal::Unlocked);
        let mut discarded = Vec::new();
        for entry in self.docket.entries.values_mut().filter(|entry| roots.contains(&entry.root.id)) {
            if entry.is_only_named()
                || matches!(entry.standing, Standing::Planning(_) | Standing::Planned(_) | Standing::Deferred(_))
            {
                entry.forget_plans();
                discarded.push(entry.root.id.clone());
            }
        }
        self.docket.entries.retain(|root, entry| !(roots.contains(root) && entry.is_only_named()));
        let is_in_use = |hold: &Hold| {
            self.board.queue.runs_of(&pull).any(|run| run.has_started_applying() && run.state() == Some(&hold.state))
        };
        let (kept, released): (Vec<_>, Vec<_>) = holds.into_iter().partition(is_in_use);
        released.iter().for_each(|hold| self.board.release(hold, Some(commander.login)));
        let names = |holds: Vec<Hold>| holds.into_iter().map(|hold| hold.root).collect();
        Ok(Reply::Unlocked { discarded, released: names(released), kept: names(kept) })
    }

    pub(super) fn skip(&mut self, pull: &PullRequest, commander: &Commander<'_>, asked: &Selector) -> Answer {
        let selected = self.selected(asked);
        let files = self.awaited_files_named_by(asked, &selected);
        if selected.is_empty() && files.is_empty() {
            return Err(self.no_such_root(asked));
        }
        let is_skippable = |entry: &&Entry| !entry.is_settled() && !matches!(entry.standing, Standing::Applying(_));
        let roots: Vec<Root> = selected.into_iter().filter(is_skippable).map(|entry| entry.root.clone()).collect();
        let of_files = files.iter().map(|file| self.board.policy.rules_of_file(&pull.id.repo, file));
        commander.may_steer(roots.iter().map(|root| self.rules(root)).chain(of_files))?;
        files.iter().for_each(|file| self.skip_file(pull, file, commander.login));
        for root in &roots {
            self.board.withdraw(&pull.id, &Withdrawal::Skipped, |run| run.root.id == root.id);
            self.set_standing(&root.id, Standing::Skipped);
            self.board.audit(&pull.id, root, Some(commander.login), Deed::Skipped { commit: pull.head.clone() });
        }
        self.plan_deferred();
        Ok(Reply::Skipped {
            roots: roots.into_iter().map(|root| root.id).collect(),
            files,
            awaited: self.docket.awaited_files(),
        })
    }

    pub(super) fn resume(&mut self, commander: &Commander<'_>) -> Answer {
        let pauses = self.pauses();
        commander.may_steer(pauses.iter().map(|pause| self.board.policy.rules(&pause.pull.repo, &pause.root)))?;
        for pause in &pauses {
            self.board.queue.pauses.remove(&pause.run);
            self.board.audit(&pause.pull, &pause.root, Some(commander.login), Deed::Resumed { run: pause.run });
        }
        Ok(Reply::Resumed { groups: pauses.into_iter().map(|pause| pause.group).collect() })
    }

    fn pauses(&self) -> Vec<Pause> {
        self.board.queue.pauses_of(&self.docket, &self.board.policy).cloned().collect()
    }

    pub(super) fn force_unlock(
        &mut self,
        pull: &PullRequest,
        commander: &Commander<'_>,
        asked: &Selector,
        lock: &LockId,
    ) -> Result<(), Reply> {
        let (root, has_passed_the_gate) = match &self.selected(asked)[..] {
            [] => return Err(self.no_such_root(asked)),
            [entry] => (entry.root.clone(), entry.has_passed_the_gate()),
            several => return Err(Reply::SeveralRoots(several.iter().map(|entry| entry.root.id.clone()).collect())),
        };
        commander.may_steer([self.rules(&root)])?;
        let state = root.state_key().ok_or(Reply::StateUnknown)?;
        if let Some(user) = self
            .board
            .queue
            .runs
            .values()
            .find(|run| run.lease().is_some() && !run.is_check() && run.state() == Some(state))
        {
            return Err(Reply::StateInUse(user.pull().seen_from(&pull.id)));
        }
        // `init` runs the pull request's code, which gets an apply's credentials only if it has passed the gate.
        let phase = if has_passed_the_gate { Stage::Apply } else { Stage::Plan };
        let request = self.new_request(pull, Some(commander.login), Pace::OneByOne);
        let report = self.board.open_report(&pull.id, Heading::ForceUnlock);
        self.enqueue(&request, report, root, Job::ForceUnlock(lock.clone(), phase));
        Ok(())
    }

    /// The error is in the engine's words.
    pub fn finish_force_unlock(&mut self, claim: &Claim, lock: &LockId, outcome: Result<(), &str>) {
        let run = &claim.run;
        if self.board.queue.held_by(claim).is_none() {
            return;
        }
        // Even if it was withdrawn meanwhile, it has happened.
        self.board.end_turn(claim);
        let deed = Deed::ForceUnlocked { lock: lock.to_string(), succeeded: outcome.is_ok() };
        self.board.audit(run.pull(), &run.root, run.request.by.as_ref(), deed);
        let line = outcome.map_or_else(|text| Line::LockKept { text: text.to_owned() }, |()| Line::LockRemoved);
        self.board.write(run.report, &run.root.id, line);
    }
}
