//! Rounds of plans, and their results.

use std::collections::BTreeSet;

use super::Desk;
use crate::domain::{
    args::PlanArgs,
    board::Effect,
    command::Scope,
    docket::{Entry, Search, Standing},
    gate::Obstacle,
    names::Login,
    plan::{MadePlan, Plan},
    pull::PullRequest,
    queue::{Claim, Job},
    report::{Heading, Line, NextStep, Reply, Shown, Unplannable, Withdrawal},
    root::{Root, RootId, Selector},
    state::StateHome,
};

/// How many roots a reply lists when a command names none of them.
const SUGGESTIONS: usize = 20;

/// The roots of the tree that would be planned now.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub affected: Vec<Root>,
    /// Those that the pull request does not affect, but the command names.
    pub named: Vec<Root>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlanFailure {
    pub text: String,
}

impl Desk {
    pub(super) fn autoplan(&mut self, pull: &PullRequest, survey: &Survey) {
        self.drop_unaffected(survey);
        self.start_round(pull, None, survey.affected.clone(), &PlanArgs::default());
    }

    pub(super) fn plan(&mut self, pull: &PullRequest, survey: &Survey, by: &Login, scope: &Scope) {
        let Scope { roots: asked, args } = scope;
        if asked.is_everything() {
            self.drop_unaffected(survey);
        }
        let chosen = choose(survey, asked);
        let limit = self.board.policy.planning.max_roots;
        match chosen.len() {
            0 if asked.is_everything() => self.reply(Reply::NothingAffected),
            0 => self.reply_no_such_root(asked),
            found if found > limit => self.reply(Reply::Unplannable(Unplannable::TooManyRoots { found, limit })),
            _ => self.start_round(pull, Some(by), chosen, args),
        }
    }

    pub fn finish_plan(&mut self, claim: &Claim, outcome: Result<&MadePlan, &PlanFailure>) {
        if !self.board.end_turn(claim) {
            return;
        }
        let run = &claim.run;
        let line = match outcome {
            Ok(made) => Line::Planned(self.adopt(run.root.clone(), made)),
            Err(failure) => {
                self.set_standing(&run.root.id, Standing::PlanFailed);
                Line::PlanFailed { text: failure.text.clone() }
            }
        };
        self.board.write(run.report, &run.root.id, line);
    }

    /// Makes `made` the root's plan, ready to be shown.
    pub(super) fn adopt(&mut self, root: Root, made: &MadePlan) -> Shown {
        self.record(made);
        let plan = Box::new(made.plan.clone());
        let next = self.next_step(&root, &plan);
        if let Some(entry) = self.docket.entries.get_mut(&root.id) {
            entry.standing = Standing::Planned(plan.clone());
            entry.root = root;
        }
        Shown { plan, text: made.text.clone(), next }
    }

    pub(super) fn record(&mut self, made: &MadePlan) {
        let (pull, plan) = (self.docket.pull.clone(), Box::new(made.plan.clone()));
        self.board.emit(Effect::RecordPlan { pull, plan, changes: made.changes.clone() });
    }

    pub(super) fn reply_no_such_root(&mut self, asked: &Selector) {
        let known = self.docket.entries.keys().take(SUGGESTIONS).cloned().collect();
        self.reply(Reply::NoSuchRoot { asked: asked.clone(), known });
    }

    fn next_step(&self, root: &Root, plan: &Plan) -> NextStep {
        let policy = &self.board.policy;
        match &self.docket.cover.seen {
            _ if !plan.has_changes() => NextStep::Nothing,
            _ if plan.state == StateHome::Checkout => NextStep::Blocked(Obstacle::StateInCheckout),
            Some(pull) if !policy.applies_into_base(pull) => {
                NextStep::Blocked(Obstacle::WrongBase { base: pull.base.clone(), default: pull.default_branch.clone() })
            }
            _ => NextStep::Apply { approvals: policy.rules(&self.docket.pull.repo, root).approvals },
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
                self.docket.cover.search = Search::Done;
                for root in &survey.affected {
                    self.docket.entries.entry(root.id.clone()).or_insert_with(|| Entry::new(root.clone()));
                }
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
        self.board.withdraw(&self.docket.pull, &Withdrawal::Replaced, |run| !entries.contains_key(&run.root.id));
    }

    pub(super) fn start_round(&mut self, pull: &PullRequest, by: Option<&Login>, roots: Vec<Root>, args: &PlanArgs) {
        let ids: BTreeSet<&RootId> = roots.iter().map(|root| &root.id).collect();
        self.board.withdraw(&pull.id, &Withdrawal::Replaced, |run| ids.contains(&run.root.id));
        let request = self.new_request(pull, by);
        let reports = self.open_reports(&Heading::Plans { head: pull.head.clone() }, roots.iter().map(|root| &root.id));
        for (root, report) in roots.into_iter().zip(reports) {
            let run = self.enqueue(&request, report, root.clone(), Job::Plan(args.clone()));
            let entry = self.docket.entries.entry(root.id.clone()).or_insert_with(|| Entry::new(root.clone()));
            entry.standing = Standing::Planning(run);
            entry.root = root;
        }
    }
}

fn choose(survey: &Survey, asked: &Selector) -> Vec<Root> {
    survey.affected.iter().chain(&survey.named).filter(|root| asked.matches(&root.id)).cloned().collect()
}
