//! One subject and the queue during a transaction, with the steps that many decisions share.

use super::{Gate, QueueTx};
use crate::domain::{
    base::{Login, ReportId, RunId},
    command::{ApplyMode, Selector},
    pull::{PullRequest, ReviewFacts},
    records::{Effect, Job, Reply, ReportHeading, RootEntry, RootLine, RootStatus, Run, RunRequest, SubjectState},
    rules::Rules,
    terraform::{Concurrency, Root, RootId},
};

/// The decisions in `decide/` are methods of this type. The store commits whatever they change in it.
pub struct SubjectTx {
    pub subject: SubjectState,
    pub queue_tx: QueueTx,
}

impl SubjectTx {
    pub(super) fn reply(&mut self, reply: Reply) {
        self.subject.header.apply_comment = None;
        self.queue_tx.open_report(&self.subject.id, ReportHeading::Reply(reply));
    }

    /// Has the subject read from the forge again, once this transaction is committed.
    pub(super) fn request_resync(&mut self) {
        self.queue_tx.emit(Effect::Resync(self.subject.id.clone()));
    }

    pub(super) fn rules(&self, root: &Root) -> Rules {
        self.queue_tx.config.rules(&self.subject.id.repo, root)
    }

    pub(super) fn gate<'a>(&'a self, pull: &'a PullRequest, review_facts: &'a ReviewFacts) -> Gate<'a> {
        Gate::new(&self.queue_tx.config, &self.subject, pull, review_facts, self.queue_tx.now)
    }

    pub(super) fn selected(&self, asked: &Selector) -> Vec<&RootEntry> {
        self.subject
            .entries
            .values()
            .filter(|entry| asked.matches(&entry.root.id, self.rules(&entry.root).environment()))
            .collect()
    }

    /// The selected entries, or the reply to give if the command names roots and none of them exists.
    pub(super) fn require_selected(&self, asked: &Selector) -> Result<Vec<&RootEntry>, Reply> {
        let selected = self.selected(asked);
        if selected.is_empty() && !asked.is_everything() { Err(self.no_such_root(asked)) } else { Ok(selected) }
    }

    pub(super) fn no_such_root(&self, asked: &Selector) -> Reply {
        Reply::NoSuchRoot { asked: asked.to_string(), known: self.subject.entries.keys().cloned().collect() }
    }

    pub(super) fn new_request(
        &mut self,
        pull: &PullRequest,
        by: Option<&Login>,
        concurrency: Concurrency,
    ) -> RunRequest {
        RunRequest {
            id: self.queue_tx.next_id(),
            subject: pull.id.clone(),
            head: pull.head.clone(),
            by: by.cloned(),
            holder: self.subject.kind().holder(pull),
            concurrency,
            is_recheck: false,
            mode: ApplyMode::Once,
            at: self.queue_tx.now,
        }
    }

    pub(super) fn enqueue(&mut self, request: &RunRequest, report: ReportId, root: Root, job: Job) -> RunId {
        let id = self.queue_tx.next_id();
        self.queue_tx.write_line(report, &root.id, RootLine::Queued(None));
        let run = Run::new(id, request.clone(), report, root, job);
        if run.job != Job::Scan
            && let Some(entry) = self.subject.entries.get_mut(&run.root.id)
        {
            entry.last_run = Some(id);
        }
        self.queue_tx.insert_run(run);
        id
    }

    /// The root's entry, which is made if the subject has none.
    pub(super) fn entry_for(&mut self, root: &Root) -> &mut RootEntry {
        self.subject.entries.get_or_insert_with(root.id.clone(), || RootEntry::new(root.clone()))
    }

    pub(super) fn set_status(&mut self, root: &RootId, status: RootStatus) {
        if let Some(entry) = self.subject.entries.get_mut(root) {
            entry.status = status;
        }
    }
}

pub(super) fn keep_last<T>(list: &mut Vec<T>, count: usize) {
    list.drain(..list.len().saturating_sub(count));
}
