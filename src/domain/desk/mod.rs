//! Everything that can happen to a pull request, as changes to its docket and the queue.

mod applying;
mod asking;
mod events;
mod planning;

use jiff::Timestamp;

pub use self::{
    applying::{ApplyOutcome, Ending, Halt, Renewal, Start},
    events::{Findings, Occasion},
    planning::{PlanFailure, Survey},
};
use super::{
    approval::Showing,
    board::Board,
    docket::{Docket, Search, Standing},
    event::Push,
    ids::{ReportId, RunId},
    names::Login,
    plan::Plan,
    pull::{PullRequest, PullState},
    queue::{Job, Phase, Request, Run},
    report::{Heading, Line, Reply, Withdrawal},
    root::{Root, RootId},
};

/// A comment's table gets this many bytes. More roots than that go on in another comment.
const TABLE_BYTES: usize = 40_000;
/// What a row costs beside its root's name.
const ROW_BYTES: usize = 100;
const REMEMBERED_PUSHES: usize = 100;
const REMEMBERED_SHOWINGS: usize = 50;

pub struct Desk {
    pub docket: Docket,
    pub board: Board,
}

impl Desk {
    fn note_push(&mut self, push: &Push) {
        let pushes = &mut self.docket.cover.pushes;
        if !pushes.contains(push) {
            pushes.push(push.clone());
            keep_last(pushes, REMEMBERED_PUSHES);
        }
    }

    /// Brings the docket up to date with the forge.
    fn follow(&mut self, pull: &PullRequest) {
        if !self.docket.describes(pull) {
            let why = if pull.state == PullState::Closed { Withdrawal::Closed } else { Withdrawal::Moved };
            self.supersede(&why);
        }
        self.docket.cover.seen = Some(pull.clone());
    }

    fn supersede(&mut self, why: &Withdrawal) {
        self.board.withdraw(&self.docket.pull, why, |_| true);
        self.docket.cover.search = Search::NotYet;
        self.docket.cover.approvals.clear();
        self.docket.entries.retain(|_, entry| entry.applied.is_some());
        for entry in self.docket.entries.values_mut() {
            entry.standing = Standing::Unplanned;
            entry.showings.clear();
        }
    }

    /// Records that a comment with these plans was on the forge at `at`, by its clock.
    pub fn mark_shown<'a>(&mut self, plans: impl IntoIterator<Item = (&'a RootId, &'a Plan)>, at: Timestamp) {
        let head = self.docket.cover.seen.as_ref().map(|pull| &pull.head);
        for (root, plan) in plans.into_iter().filter(|(_, plan)| Some(&plan.head) == head) {
            let Some(entry) = self.docket.entries.get_mut(root) else { continue };
            if entry.showings.last().is_none_or(|last| last.plan < plan.id) {
                let (fingerprint, args_by) = (plan.fingerprint.clone(), plan.args.by().cloned());
                entry.showings.push(Showing { plan: plan.id, fingerprint, args_by, at });
                keep_last(&mut entry.showings, REMEMBERED_SHOWINGS);
            }
        }
    }

    fn reply(&mut self, reply: Reply) {
        self.board.open_report(&self.docket.pull, Heading::Reply(reply));
    }

    fn new_request(&mut self, pull: &PullRequest, by: Option<&Login>) -> Request {
        Request { id: self.board.next_id(), pull: pull.id.clone(), head: pull.head.clone(), by: by.cloned() }
    }

    /// Opens as few comments as can name all the roots, and tells which one each root is in.
    fn open_reports<'a>(&mut self, heading: &Heading, roots: impl Iterator<Item = &'a RootId>) -> Vec<ReportId> {
        let mut open: Option<(ReportId, usize)> = None;
        let place = |root: &RootId| {
            let cost = root.to_string().len() + ROW_BYTES;
            let (report, used) = open
                .filter(|(_, used)| used + cost <= TABLE_BYTES)
                .unwrap_or_else(|| (self.board.open_report(&self.docket.pull, heading.clone()), 0));
            open = Some((report, used + cost));
            report
        };
        roots.map(place).collect()
    }

    fn enqueue(&mut self, request: &Request, report: ReportId, root: Root, job: Job) -> RunId {
        let id = self.board.next_id();
        self.board.write(report, &root.id, Line::Queued(None));
        let run = Run { id, request: request.clone(), report, root, job, phase: Phase::Queued(None) };
        self.board.queue.runs.insert(id, run);
        id
    }

    fn set_standing(&mut self, root: &RootId, standing: Standing) {
        if let Some(entry) = self.docket.entries.get_mut(root) {
            entry.standing = standing;
        }
    }
}

fn keep_last<T>(list: &mut Vec<T>, count: usize) {
    list.drain(..list.len().saturating_sub(count));
}
