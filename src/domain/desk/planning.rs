//! Rounds of plans, and their results.

use std::collections::{BTreeMap, BTreeSet};

use super::Desk;
use crate::domain::{
    approval::Evidence,
    args::PlanArgs,
    board::Effect,
    command::Scope,
    docket::{Entry, OnMerge, Search, Standing},
    environment::Trigger,
    gate::Obstacle,
    guards::extra_approvals,
    highlights::Highlights,
    manifest::Preferences,
    names::Login,
    plan::{MadePlan, Plan},
    pull::PullRequest,
    queue::{Claim, Job, Run},
    report::{Heading, Line, NextStep, Reply, Shown, Unplannable, Withdrawal},
    root::{Fate, Root, RootId},
    workflow::HookResult,
};

const SHOWN_BYTES: usize = 60_000;

/// The roots of the tree that would be planned now.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub affected: Vec<Root>,
    /// Those that the pull request does not affect, but the command names.
    pub named: Vec<Root>,
    /// Roots that the pull request has applied to, whose state is now another root's.
    pub moved: Vec<RootId>,
    /// For each root that reads its own outputs by way of others, the way round.
    pub cycles: BTreeMap<RootId, Vec<RootId>>,
    /// The affected roots whose project turns autoplan off.
    pub only_when_asked: BTreeSet<RootId>,
    pub preferences: Preferences,
    pub hooks: HookResult,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlanFailure {
    /// It may pass once another root has written the outputs that it reads.
    OutputsMissing(String),
    Other(String),
}

impl PlanFailure {
    /// The engines name the data source when its state or one of its outputs is missing, unless a local stands between.
    pub fn from_text(text: String) -> Self {
        let signs = [
            "terraform_remote_state",
            "mock outputs",
            "detected no outputs",
            "Error: Unsupported attribute",
            "Error: Invalid index",
        ];
        if signs.iter().any(|sign| text.contains(sign)) { Self::OutputsMissing(text) } else { Self::Other(text) }
    }

    pub fn text(&self) -> &str {
        let (Self::OutputsMissing(text) | Self::Other(text)) = self;
        text
    }
}

impl Desk {
    pub(super) fn autoplan(&mut self, pull: &PullRequest, survey: &Survey, evidence: &Evidence) {
        self.drop_unaffected(survey);
        let roots: Vec<_> =
            survey.affected.iter().filter(|root| !survey.only_when_asked.contains(&root.id)).cloned().collect();
        self.start_round(pull, None, &PlanArgs::default(), self.screen(pull, survey, evidence, roots));
    }

    /// Each root, with what stands against planning it.
    pub(super) fn screen(
        &self,
        pull: &PullRequest,
        survey: &Survey,
        evidence: &Evidence,
        roots: Vec<Root>,
    ) -> Vec<(Root, Option<Obstacle>)> {
        let gate = self.gate(pull, evidence);
        let obstacle = |root: &Root| {
            survey.cycles.get(&root.id).cloned().map(Obstacle::Cycle).or_else(|| gate.against_planning(root))
        };
        roots.into_iter().map(|root| (root.clone(), obstacle(&root))).collect()
    }

    pub(super) fn plan(&mut self, pull: &PullRequest, survey: &Survey, evidence: &Evidence, by: &Login, scope: &Scope) {
        let Scope { roots: asked, args } = scope;
        if scope.is_a_whole_round() {
            self.drop_unaffected(survey);
        }
        let known =
            survey.affected.iter().chain(survey.named.iter().filter(|_| !self.board.policy.commands.only_affected));
        let chosen: Vec<_> = known.filter(|root| asked.matches(&root.id, &self.rules(root))).cloned().collect();
        let limit = self.board.policy.planning.max_roots;
        match chosen.len() {
            0 if asked.is_everything() && pull.id.is_a_watch() => self.reply(Reply::NothingDrifted),
            0 if asked.is_everything() => self.reply(Reply::NothingAffected),
            0 => self.reply(self.no_such_root(asked)),
            2.. if args.edit().is_some() => {
                self.reply(Reply::SeveralRoots(chosen.into_iter().map(|root| root.id).collect()))
            }
            2.. if !asked.keeps_to(&survey.preferences.regexp_prefixes) => {
                self.reply(Reply::RegexTooWide(survey.preferences.regexp_prefixes.clone()))
            }
            found if found > limit => self.reply(Reply::Unplannable(Unplannable::TooManyRoots { found, limit })),
            _ => self.start_round(pull, Some(by), args, self.screen(pull, survey, evidence, chosen)),
        }
    }

    pub fn finish_plan(&mut self, claim: &Claim, outcome: Result<&MadePlan, &PlanFailure>) {
        if !self.board.end_turn(claim) {
            return;
        }
        let run = &claim.run;
        let below = self.unapplied_below(&run.root);
        let line = match (outcome, &run.job) {
            (Ok(made), _) => self.adopt(run, made).map_or(Line::Moved, Line::Planned),
            (Err(PlanFailure::OutputsMissing(_)), Job::Plan(args)) if !below.is_empty() => {
                self.set_standing(&run.root.id, Standing::Deferred(args.clone()));
                Line::Deferred { below }
            }
            (Err(failure), _) => {
                self.set_standing(&run.root.id, Standing::PlanFailed);
                Line::PlanFailed { text: failure.text().to_owned() }
            }
        };
        self.board.write(run.report, &run.root.id, line);
        self.call_post_hooks(run);
        self.confirm_mending(&run.root.id);
        self.plan_deferred();
    }

    fn unapplied_below(&self, root: &Root) -> Vec<RootId> {
        let is_unapplied = |id: &&RootId| self.docket.entries.get(*id).is_some_and(|entry| !entry.is_settled());
        root.below.iter().filter(is_unapplied).cloned().collect()
    }

    /// A plan with no changes is never applied, so nothing else would find it stale once `lower` has new outputs.
    pub(super) fn doubt_clean_plans_above(&mut self, lower: &RootId) {
        for entry in self.docket.entries.values_mut().filter(|entry| entry.root.below.contains(lower)) {
            if let Some(plan) = entry.plan().filter(|plan| !plan.has_changes()) {
                entry.standing = Standing::Deferred(plan.args.clone());
            }
        }
    }

    /// Plans the deferred roots whose lower layers are done.
    pub(super) fn plan_deferred(&mut self) {
        let Some(pull) = self.docket.cover.seen.clone() else { return };
        let is_due = |entry: &Entry| match &entry.standing {
            Standing::Deferred(args) if self.unapplied_below(&entry.root).is_empty() => {
                Some((entry.root.clone(), args.clone()))
            }
            _ => None,
        };
        let due: Vec<_> = self.docket.entries.values().filter_map(is_due).collect();
        for round in due.chunk_by(|(_, one), (_, other)| one == other) {
            let roots = round.iter().map(|(root, _)| (root.clone(), None)).collect();
            self.start_round(&pull, None, &round[0].1, roots);
        }
    }

    /// Makes `made` the root's plan, ready to be shown. `None` if the root turns out to have only moved.
    pub(super) fn adopt(&mut self, run: &Run, made: &MadePlan) -> Option<Box<Shown>> {
        self.record(made);
        let MadePlan { root, plan, outline, .. } = made;
        let entry = self.docket.entries.get_mut(&root.id)?;
        (entry.root, entry.standing) = (root.clone(), Standing::Planned(Box::new(plan.clone())));
        // A deleted root plans clean because it was destroyed, which must not be forgotten.
        if matches!(root.fate, Fate::Lingering | Fate::Named) && entry.is_settled() {
            entry.applied = None;
        }
        self.notice_moves();
        self.start_checks(&run.request, run.report, &root.id, Job::CheckPlan(Box::new(plan.clone())));
        let entry = self.docket.entries.get(&root.id).filter(|entry| entry.standing != Standing::Moved)?;
        let hold = root.state_key().and_then(|state| self.board.queue.holds.get(state));
        let held_by =
            hold.filter(|hold| hold.pull != self.docket.pull).map(|hold| hold.pull.seen_from(&self.docket.pull));
        let alarms: Vec<_> = self.rules(root).guards().iter().filter_map(|guard| guard.alarm(plan, None)).collect();
        let next = self.next_step(entry, plan, extra_approvals(&alarms));
        Some(Box::new(Shown {
            plan: Box::new(plan.clone()),
            outline: outline.within(SHOWN_BYTES),
            highlights: Highlights::of(made),
            novelty: self.docket.novelty_of(&root.id, plan),
            next,
            fate: root.fate,
            twin: root.twin.clone(),
            held_by,
            alarms,
        }))
    }

    /// Where the code does not tell a state, only the plans show that a deleted root lives on in another.
    fn notice_moves(&mut self) {
        let kept = self.docket.entries.values().filter(|entry| entry.root.fate != Fate::Removed);
        let kept: BTreeSet<_> = kept.filter_map(|entry| entry.root.state_key().cloned()).collect();
        for entry in
            self.docket.entries.values_mut().filter(|entry| entry.root.fate == Fate::Removed && entry.plan().is_some())
        {
            if entry.root.state_key().is_some_and(|state| kept.contains(state)) {
                entry.standing = Standing::Moved;
            }
        }
    }

    pub(super) fn record(&mut self, made: &MadePlan) {
        let (pull, plan) = (self.docket.pull.clone(), Box::new(made.plan.clone()));
        self.board.emit(Effect::RecordPlan {
            pull,
            plan,
            changes: made.changes.clone(),
            outline: made.outline.clone(),
        });
        self.docket.entries.get_mut(&made.root.id).into_iter().for_each(|entry| entry.last_plan = Some(made.plan.id));
    }

    fn next_step(&self, entry: &Entry, plan: &Plan, extra_approvals: usize) -> NextStep {
        let (rules, nobody) = (entry.rules(&self.board.policy, &self.docket.pull.repo), Evidence::default());
        match self.docket.cover.seen.as_ref().map(|pull| (pull, self.gate(pull, &nobody).lasting_obstacle(entry, plan)))
        {
            _ if !plan.has_changes() => NextStep::Nothing,
            Some((_, Some(obstacle))) => NextStep::Blocked(obstacle),
            seen => {
                let awaits_the_merge = seen.is_none_or(|(pull, _)| !pull.is_merged());
                let trigger = if awaits_the_merge { rules.trigger() } else { Trigger::Comment };
                NextStep::Apply {
                    approvals: rules.approvals + extra_approvals,
                    from: rules.approvers().to_vec(),
                    trigger,
                }
            }
        }
    }

    /// Gives every affected root an entry, or says why there are none.
    pub(super) fn take_in<'a>(&mut self, survey: Result<&'a Survey, &Unplannable>) -> Option<&'a Survey> {
        let limit = self.board.policy.planning.max_roots;
        let survey = survey.map_err(Clone::clone).and_then(|survey| match survey.affected.len() {
            found if found > limit => Err(Unplannable::TooManyRoots { found, limit }),
            _ => Ok(survey),
        });
        match survey {
            Ok(survey) => {
                if survey.hooks == HookResult::Failed {
                    self.reply(Reply::HookFailed);
                }
                self.docket.cover.search = Search::Done;
                self.docket.cover.preferences = survey.preferences.clone();
                for root in &survey.affected {
                    self.docket.entries.entry(root.id.clone()).or_insert_with(|| Entry::new(root.clone()));
                }
                survey.moved.iter().for_each(|root| self.set_standing(root, Standing::Moved));
                Some(survey)
            }
            Err(why) => {
                self.docket.cover.search = Search::Failed;
                self.reply(Reply::Unplannable(why));
                None
            }
        }
    }

    fn drop_unaffected(&mut self, survey: &Survey) {
        let affected: BTreeSet<&RootId> = survey.affected.iter().map(|root| &root.id).collect();
        self.docket.entries.retain(|id, entry| affected.contains(id) || entry.applied.is_some());
        let entries = &self.docket.entries;
        self.board.withdraw(&self.docket.pull, &Withdrawal::Replaced, |run| {
            run.job != Job::Scan && !entries.contains_key(&run.root.id)
        });
    }

    pub(super) fn start_round(
        &mut self,
        pull: &PullRequest,
        by: Option<&Login>,
        args: &PlanArgs,
        roots: Vec<(Root, Option<Obstacle>)>,
    ) {
        let ids: BTreeSet<&RootId> = roots.iter().map(|(root, _)| &root.id).collect();
        self.board.withdraw(&pull.id, &Withdrawal::Replaced, |run| run.job != Job::Scan && ids.contains(&run.root.id));
        let request = self.new_request(pull, by, self.docket.cover.preferences.plans);
        let earlier = self.docket.cover.previous.iter().map(|(root, _)| root).filter(|_| by.is_none());
        let dropped = earlier.filter(|root| !self.docket.entries.contains_key(root)).cloned().collect();
        let reports = self
            .open_reports(&Heading::Plans { head: pull.head.clone(), dropped }, roots.iter().map(|(root, _)| &root.id));
        for ((root, obstacle), report) in roots.into_iter().zip(reports) {
            let standing = match obstacle {
                None => Standing::Planning(self.enqueue(&request, report, root.clone(), Job::Plan(args.clone()))),
                Some(obstacle) => {
                    self.board.write(report, &root.id, Line::Unplannable(obstacle.clone()));
                    if let Obstacle::Cycle(cycle) = obstacle { Standing::InCycle(cycle) } else { Standing::Unplanned }
                }
            };
            let entry = self.docket.entries.entry(root.id.clone()).or_insert_with(|| Entry::new(root.clone()));
            let (id, is_planned) = (root.id.clone(), matches!(standing, Standing::Planning(_)));
            (entry.root, entry.standing) = (root, standing);
            entry.checks.clear();
            if let Standing::Planning(run) = entry.standing {
                entry.last_run = Some(run);
            }
            entry.round = Some(report);
            // Whoever plans by hand after the merge applies by hand too.
            if by.is_some() {
                entry.on_merge = OnMerge::No;
            }
            if is_planned {
                self.start_checks(&request, report, &id, Job::CheckCode);
            }
        }
        self.retire_rounds();
    }
}
