//! An apply's turn, from the front of the queue to its result.

use super::{Desk, PlanFailure};
use crate::domain::{
    approval::Evidence,
    board::{Effect, Retry},
    docket::Standing,
    freshness::Staleness,
    gate::Obstacle,
    plan::{MadePlan, Plan},
    pull::PullRequest,
    queue::{Claim, Job, Lease, Phase, Run},
    report::{Line, Setback},
    root::Root,
};

/// A plan made within an apply's turn, because the one that `/apply` named was stale.
#[derive(Clone, Debug, PartialEq)]
pub struct Renewal {
    pub stale: Staleness,
    pub root: Root,
    pub made: MadePlan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Go,
    Halted,
}

/// Why a turn ends before the apply starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Again(Retry),
    Refused(Vec<Obstacle>),
    SetBack(Setback),
    /// The new plan is shown in place of the stale one.
    Renewed(Box<Renewal>),
    RenewalFailed(PlanFailure),
}

impl From<Setback> for Halt {
    fn from(setback: Setback) -> Self {
        Self::SetBack(setback)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApplyOutcome {
    pub ending: Ending,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// The engine would not begin, because someone else has written the state.
    Stale,
    /// Nobody saw it end.
    Interrupted,
}

impl Desk {
    /// Asks the gate for the last time and uses the plan up. The engine may start only once a `Go` is stored.
    pub fn begin_apply(
        &mut self,
        claim: &Claim,
        pull: &PullRequest,
        evidence: &Evidence,
        renewal: Option<&Renewal>,
    ) -> Start {
        let (lease, named) = match (self.board.queue.held_by(claim).map(|run| &run.phase), &claim.run.job) {
            (Some(Phase::Working(lease)), Job::Apply(named)) => (lease.clone(), &**named),
            // The worker did not hear that this was stored, and asks again.
            (Some(Phase::Applying { .. }), _) => return Start::Go,
            _ => {
                self.board.end_turn(claim);
                return Start::Halted;
            }
        };
        let plan = renewal.map_or(named, |renewal| &renewal.made.plan);
        let entry = self.docket.entries.get(&claim.run.root.id).filter(|entry| entry.plan() == Some(named));
        let verdict =
            entry.map_or(Err(vec![Obstacle::NotPlanned]), |entry| self.gate(pull, evidence).clear(entry, plan));
        if let Err(obstacles) = verdict {
            let renewal = renewal.filter(|_| self.docket.describes(pull)).cloned().map(Box::new);
            self.halt_apply(claim, &renewal.map_or(Halt::Refused(obstacles), Halt::Renewed));
            return Start::Halted;
        }
        if let Some(renewal) = renewal {
            self.record(&renewal.made);
        }
        self.use_up(&claim.run, lease, plan);
        Start::Go
    }

    fn use_up(&mut self, run: &Run, lease: Lease, plan: &Plan) {
        self.board.emit(Effect::UsePlan { plan: plan.id, run: run.id });
        self.board.move_to(run.id, Phase::Applying { lease, plan: Box::new(plan.clone()) }, Line::Running);
        if let Some(entry) = self.docket.entries.get_mut(&run.root.id) {
            entry.standing = Standing::Applying(run.id);
            entry.applied = Some(plan.source.clone());
        }
    }

    /// Ends a turn in which the apply did not start.
    pub fn halt_apply(&mut self, claim: &Claim, halt: &Halt) {
        let root = &claim.run.root.id;
        let line = match halt {
            Halt::Again(retry) => return self.board.give_back(claim, retry.clone()),
            _ if !self.board.end_turn(claim) => return,
            Halt::Refused(obstacles) => {
                if obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Moved | Obstacle::Closed)) {
                    self.board.emit(Effect::Revisit(self.docket.pull.clone()));
                }
                Line::Refused(obstacles.clone())
            }
            Halt::SetBack(setback) => {
                if matches!(setback, Setback::Artifact { .. }) {
                    self.set_standing(root, Standing::Unplanned);
                }
                Line::NotStarted(setback.clone())
            }
            Halt::Renewed(renewal) => {
                Line::Replanned { stale: renewal.stale, shown: self.adopt(renewal.root.clone(), &renewal.made) }
            }
            Halt::RenewalFailed(failure) => {
                self.set_standing(root, Standing::PlanFailed);
                Line::PlanFailed { text: failure.text.clone() }
            }
        };
        self.board.write(claim.run.report, root, line);
    }

    /// Records how the apply of `plan` ended. A worker that has lost its lease may do so too: it knows best.
    pub fn finish_apply(&mut self, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) {
        let run = &claim.run;
        let standing = self.docket.entries.get(&run.root.id).map(|entry| entry.standing.clone());
        if self.board.queue.held_by(claim).is_some() {
            self.board.queue.runs.remove(&run.id);
        } else if matches!(outcome.ending, Ending::Interrupted | Ending::Stale) {
            return;
        }
        if let Some(state) = plan.state.key() {
            let at = self.board.next_id();
            self.board.emit(Effect::StateWritten { state: state.clone(), at });
        }
        let (text, replanned) = (outcome.text.clone(), !matches!(&run.job, Job::Apply(named) if named.id == plan.id));
        let (next, line) = match outcome.ending {
            // Nothing ran. The write is now on record, so the next turn finds the plan stale and makes a new one.
            Ending::Stale if !replanned && standing == Some(Standing::Applying(run.id)) => {
                self.board.queue.runs.insert(run.id, Run { phase: Phase::Queued(None), ..run.clone() });
                (Standing::Planned(Box::new(plan.clone())), Line::Queued(None))
            }
            Ending::Succeeded => {
                let next = if plan.args.is_partial() { Standing::PartlyApplied } else { Standing::Applied };
                (next, Line::Applied { tally: plan.tally.clone(), replanned, text })
            }
            Ending::Failed | Ending::Stale => (Standing::ApplyFailed, Line::ApplyFailed { text }),
            Ending::Interrupted => (Standing::Interrupted(run.id), Line::Interrupted { text }),
        };
        // After a push or a new plan, the entry is about something newer than this apply.
        if [Standing::Applying(run.id), Standing::Interrupted(run.id)].map(Some).contains(&standing) {
            self.set_standing(&run.root.id, next);
        }
        self.board.write(run.report, &run.root.id, line);
    }

    /// Takes a run from a server that is gone. What can be done again is queued again, and an apply never is.
    pub fn reclaim(&mut self, claim: &Claim) {
        match self.board.queue.held_by(claim).map(|run| run.phase.clone()) {
            Some(Phase::Applying { plan, .. }) => {
                self.finish_apply(claim, &plan, &ApplyOutcome { ending: Ending::Interrupted, text: String::new() });
            }
            _ => self.board.give_back(claim, Retry::Now),
        }
    }
}
