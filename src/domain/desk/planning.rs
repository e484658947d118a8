//! Which roots to plan, and what their results lead to.

use std::collections::{BTreeMap, BTreeSet};

use super::Desk;
use crate::domain::{
    approval::Evidence,
    args::PlanArgs,
    command::Scope,
    docket::{Entry, Search, Standing},
    gate::Obstacle,
    manifest::Preferences,
    names::Login,
    plan::MadePlan,
    pull::PullRequest,
    queue::{Claim, Job},
    report::{Line, Reply, Shown, Unplannable, Withdrawal},
    root::{Root, RootId},
    unclaimed::Unclaimed,
    workflow::HookResult,
};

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
    pub unclaimed: Unclaimed,
    pub preferences: Preferences,
    pub hooks: HookResult,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlanFailure {
    /// It may pass once another root has written the outputs that it reads.
    OutputsMissing(String),
    /// The root depends on a workspace that the backend does not use, so there was nothing to plan.
    UnusedWorkspace,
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
        match self {
            Self::OutputsMissing(text) | Self::Other(text) => text,
            Self::UnusedWorkspace => "The root's workspace is not in use. Name it with -w to plan it all the same.",
        }
    }
}

impl Desk {
    pub(super) fn autoplan(
        &mut self,
        pull: &PullRequest,
        survey: &Survey,
        evidence: &Evidence,
        untouched: BTreeMap<RootId, Shown>,
    ) {
        self.drop_unaffected(survey);
        let roots: Vec<_> =
            survey.affected.iter().filter(|root| !survey.only_when_asked.contains(&root.id)).cloned().collect();
        if roots.is_empty() {
            self.tell_of_unclaimed();
        }
        self.start_round_keeping(
            pull,
            None,
            &PlanArgs::default(),
            self.screen(pull, survey, evidence, roots),
            untouched,
        );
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
            self.docket.cover.resolutions.clear();
        }
        let known =
            survey.affected.iter().chain(survey.named.iter().filter(|_| !self.board.policy.commands.only_affected));
        let chosen: Vec<_> = known.filter(|root| asked.matches(&root.id, &self.rules(root))).cloned().collect();
        let limit = self.board.policy.planning.max_roots;
        match chosen.len() {
            0 if asked.is_everything() && pull.id.is_a_watch() => self.reply(Reply::NothingDrifted),
            0 if asked.is_everything() && !self.docket.unclaimed().is_empty() => self.tell_of_unclaimed(),
            0 if asked.is_everything() => self.reply(Reply::NothingAffected),
            0 => self.reply(self.no_such_root(asked)),
            2.. if args.edit().is_some() => {
                self.reply(Reply::SeveralRoots(chosen.into_iter().map(|root| root.id).collect()))
            }
            2.. if !asked.keeps_to(&survey.preferences.regexp_prefixes) => {
                self.reply(Reply::RegexTooWide(survey.preferences.regexp_prefixes.clone()))
            }
            found if found > limit => self.reply(Reply::Unplannable(Unplannable::TooManyRoots { found, limit })),
            _ => {
                self.resolve_by_planning(scope, &chosen);
                self.start_round(pull, Some(by), args, self.screen(pull, survey, evidence, chosen))
            }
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
            (Err(PlanFailure::UnusedWorkspace), _) => {
                self.set_standing(&run.root.id, Standing::Unused);
                Line::Unused(run.root.presence.clone())
            }
            (Err(failure), _) => {
                self.set_standing(&run.root.id, Standing::PlanFailed);
                Line::PlanFailed { text: failure.text().to_owned() }
            }
        };
        // The checks of code wait for the plan's values, but their findings help where there is no plan, too. A
        // deferred root is checked with its plan, since even its `init` may need the outputs that it waits for.
        if matches!(line, Line::PlanFailed { .. }) {
            self.start_checks(&run.request, run.report, &run.root.id, Job::CheckCode);
        }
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
                self.docket.cover.unclaimed = survey.unclaimed.clone();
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
}
