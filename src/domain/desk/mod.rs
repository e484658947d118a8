//! Everything that can happen to a pull request, as changes to its docket and the queue.

mod applying;
mod asking;
mod calling;
mod checking;
mod errands;
mod events;
mod planning;
mod rounds;
mod showing;
mod steering;
mod unclaimed;
mod watching;

pub use self::{
    applying::{ApplyOutcome, Ending, Halt, Renewal, Start},
    events::{Findings, Occasion, Petition},
    planning::{PlanFailure, Survey},
    watching::Sighting,
};
use super::{
    approval::Evidence,
    automerge::MergeWish,
    board::Board,
    docket::{Docket, Entry, Search, Standing},
    event::{Event, Push},
    gate::Gate,
    holds::Hold,
    ids::{ReportId, RunId},
    manifest::Pace,
    names::Login,
    pull::{PullRequest, PullState},
    queue::{Job, Phase, Request, Run},
    report::{Heading, Line, Reply, Withdrawal},
    root::{Root, RootId},
    rules::Rules,
    selector::Selector,
    unclaimed::Unclaimed,
};

const REMEMBERED_PUSHES: usize = 100;
/// A merge queue has one commit of a pull request at a time, but its webhooks can come out of order or be lost.
const REMEMBERED_QUEUE_COMMITS: usize = 3;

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

    fn note_merge_queue(&mut self, event: &Event) {
        let commits = &mut self.docket.cover.merge_queue_commits;
        match event {
            Event::EnteredMergeQueue(commit) if !commits.contains(commit) => commits.push(commit.clone()),
            Event::LeftMergeQueue(commit) => commits.retain(|known| known != commit),
            _ => {}
        }
        keep_last(commits, REMEMBERED_QUEUE_COMMITS);
    }

    /// Brings the docket up to date with the forge.
    fn follow(&mut self, pull: &PullRequest) {
        let was_closed = self.docket.cover.seen.as_ref().is_some_and(|seen| seen.state == PullState::Closed);
        if pull.state == PullState::Closed && !was_closed {
            self.supersede(&Withdrawal::Closed);
            // Only the roots that it has applied to are left.
            if !self.docket.entries.is_empty() {
                self.reply(Reply::ClosedWithChanges { roots: self.docket.entries.keys().cloned().collect() });
                self.ask_for_scans(self.docket.entries.values().map(|entry| entry.root.clone()).collect());
            }
        } else if pull.state != PullState::Closed && !self.docket.describes(pull) {
            self.supersede(&Withdrawal::Moved);
        }
        if pull.is_merged() || pull.state == PullState::Closed {
            self.let_go(pull);
        }
        self.docket.cover.seen = Some(pull.clone());
    }

    fn let_go(&mut self, pull: &PullRequest) {
        let holds: Vec<Hold> = self.board.queue.holds.values().filter(|hold| hold.pull == pull.id).cloned().collect();
        holds.iter().for_each(|hold| self.board.release(hold, None));
        for run in self.board.queue.runs.values_mut() {
            run.request.holder.take_if(|holder| *holder == pull.id);
        }
    }

    fn supersede(&mut self, why: &Withdrawal) {
        self.board.withdraw(&self.docket.pull, why, |run| run.job != Job::Scan);
        self.docket.cover.search = Search::NotYet;
        self.docket.cover.merge = MergeWish::AsConfigured;
        self.docket.cover.approvals.clear();
        self.docket.cover.unclaimed = Unclaimed::default();
        self.docket.cover.resolutions.clear();
        self.docket.cover.merge_queue_commits.clear();
        let gists: Vec<_> = self
            .docket
            .entries
            .values()
            .filter_map(|entry| Some((entry.root.id.clone(), entry.plan()?.gist.clone())))
            .collect();
        // Of two pushes in a row, the first may not have been planned.
        if !gists.is_empty() {
            self.docket.cover.previous = gists;
        }
        self.docket.entries.values_mut().for_each(|entry| entry.round = None);
        self.docket.entries.retain(|_, entry| entry.applied.is_some());
        self.docket.entries.values_mut().for_each(Entry::forget_plans);
    }

    fn reply(&mut self, reply: Reply) {
        self.board.open_report(&self.docket.pull, Heading::Reply(reply));
    }

    fn rules(&self, root: &Root) -> Rules {
        self.board.policy.rules(&self.docket.pull.repo, root)
    }

    fn gate<'a>(&'a self, pull: &'a PullRequest, evidence: &'a Evidence) -> Gate<'a> {
        Gate::new(&self.board.policy, &self.docket, pull, evidence, self.board.now)
    }

    fn selected(&self, asked: &Selector) -> Vec<&Entry> {
        self.docket.entries.values().filter(|entry| asked.matches(&entry.root.id, &self.rules(&entry.root))).collect()
    }

    fn no_such_root(&self, asked: &Selector) -> Reply {
        Reply::NoSuchRoot { asked: asked.to_string(), known: self.docket.entries.keys().cloned().collect() }
    }

    fn new_request(&mut self, pull: &PullRequest, by: Option<&Login>, pace: Pace) -> Request {
        let author = self.docket.cover.call.as_ref().map_or(Some(pull), |call| call.speaks_for(pull));
        Request {
            id: self.board.next_id(),
            pull: pull.id.clone(),
            head: pull.head.clone(),
            by: by.cloned(),
            holder: author.filter(|pull| !pull.is_merged()).map(|pull| pull.id.clone()),
            pace,
            at: self.board.now,
        }
    }

    fn enqueue(&mut self, request: &Request, report: ReportId, root: Root, job: Job) -> RunId {
        let id = self.board.next_id();
        self.board.write(report, &root.id, Line::Queued(None));
        let run = Run { id, request: request.clone(), report, root, job, phase: Phase::Queued(None) };
        self.docket
            .entries
            .get_mut(&run.root.id)
            .filter(|_| run.job != Job::Scan)
            .into_iter()
            .for_each(|entry| entry.last_run = Some(id));
        self.board.admit(run);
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
