//! An in-memory stand-in for the store.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use super::code::ModelRoot;
use crate::domain::{
    base::{ReportId, Serial, SubjectId},
    decide::{QueueTx, SubjectTx},
    records::{
        AuditEvent, Effect, Event, Interest, InventoryEntry, InventoryKey, InventoryTarget, Queue, Report, StateWrite,
        SubjectState,
    },
    rules::ServerConfig,
    samples::{self, at},
    terraform::{RootId, StateKey},
};

pub struct Store {
    pub config: Arc<ServerConfig>,
    pub clock: i64,
    pub queue: Queue,
    serial: Serial,
    subjects: BTreeMap<u64, SubjectState>,
    /// The number is 0 for a push to the default branch.
    pub inbox: VecDeque<(u64, Event)>,
    /// Each report, with its pull request's number.
    pub reports: BTreeMap<ReportId, (u64, Report)>,
    pub unsent: BTreeSet<ReportId>,
    pub writes: BTreeMap<StateKey, StateWrite>,
    pub inventory: BTreeMap<RootId, InventoryEntry>,
    /// The position of the last commit of the default branch that the inventory has.
    pub mark: usize,
    /// The roots whose skips have been audited, until the handler tells the world.
    pub audited_skips: Vec<&'static ModelRoot>,
}

impl Store {
    pub fn new(config: ServerConfig) -> Self {
        Self {
            config: Arc::new(config),
            clock: 0,
            queue: Queue::default(),
            serial: Serial::default(),
            subjects: BTreeMap::new(),
            inbox: VecDeque::new(),
            reports: BTreeMap::new(),
            unsent: BTreeSet::new(),
            writes: BTreeMap::new(),
            inventory: BTreeMap::new(),
            mark: 0,
            audited_skips: Vec::new(),
        }
    }

    pub fn subject(&self, number: u64) -> SubjectState {
        self.subjects.get(&number).cloned().unwrap_or_else(|| SubjectState::new(samples::pull_id(number)))
    }

    pub fn with_subject<T>(&mut self, number: u64, change: impl FnOnce(&mut SubjectTx) -> T) -> T {
        let queue_tx = QueueTx::new(self.config.clone(), at(self.clock), std::mem::take(&mut self.queue), self.serial);
        let subject = self.subjects.remove(&number).unwrap_or_else(|| SubjectState::new(samples::pull_id(number)));
        let mut tx = SubjectTx { subject, queue_tx };
        let result = change(&mut tx);
        let changes = tx.queue_tx.finish();
        self.subjects.insert(number, tx.subject);
        (self.queue, self.serial) = (changes.queue, changes.serial);
        changes.effects.into_iter().for_each(|effect| self.store(effect));
        result
    }

    pub fn announce(&mut self, interest: &Interest, by: Option<&SubjectId>) {
        let others = self.subjects.values().filter(|subject| Some(&subject.id) != by);
        let interested: Vec<_> = others
            .filter(|subject| subject.interests().contains(interest))
            .map(|subject| number_of(&subject.id))
            .collect();
        interested.into_iter().for_each(|number| self.resync(number));
    }

    pub fn resync(&mut self, number: u64) {
        if !self.inbox.contains(&(number, Event::Resync)) {
            self.inbox.push_back((number, Event::Resync));
        }
    }

    pub fn roots_with(&self, key: &InventoryKey) -> impl Iterator<Item = &InventoryEntry> {
        self.inventory.values().filter(|entry| entry.keys().contains(key))
    }

    fn report(&mut self, id: ReportId) -> &mut Report {
        &mut self.reports.get_mut(&id).unwrap().1
    }

    fn store(&mut self, effect: Effect) {
        match effect {
            Effect::OpenReport { report, subject, heading } => {
                let (runs, lines, checks) = Default::default();
                self.reports.insert(
                    report,
                    (
                        number_of(&subject),
                        Report { heading, is_outdated: false, progress: None, witness: None, runs, lines, checks },
                    ),
                );
            }
            Effect::SetHeading { report, heading } => self.report(report).heading = heading,
            Effect::WriteLine { report, root, line } => _ = self.report(report).lines.insert(root, *line),
            Effect::WithdrawPlan { report, root, why } => {
                let lines = &mut self.report(report).lines;
                let line = lines.remove(&root).unwrap();
                lines.insert(root, line.withdrawn(why));
            }
            Effect::SendReport { report, .. } => _ = self.unsent.insert(report),
            Effect::Resync(subject) => self.resync(number_of(&subject)),
            Effect::Announce { interest, by } => self.announce(&interest, Some(&by)),
            Effect::ChangeInventory { repo, entries, change } => {
                let roots = match entries {
                    InventoryTarget::Root(root) => vec![root],
                    InventoryTarget::WithKey(key) => self.roots_with(&key).map(|entry| entry.root.clone()).collect(),
                };
                roots.iter().for_each(|root| change.apply_to(&mut self.inventory, &repo, root));
            }
            Effect::StateWritten { state, at, by, .. } => {
                _ = self.writes.insert(state, StateWrite { at, outputs_changed: Serial::default(), by: Some(by) })
            }
            Effect::Audit(record) => {
                let skipped = record.root.as_ref().filter(|_| matches!(record.event, AuditEvent::Skipped { .. }));
                self.audited_skips.extend(skipped.map(ModelRoot::of));
            }
            Effect::RecordPlan { .. }
            | Effect::UsePlan { .. }
            | Effect::ReturnPlan { .. }
            | Effect::BackgroundJob(_) => {}
            Effect::WriteChecks { .. } | Effect::RequestScan(..) | Effect::MarkOutdated(_) | Effect::RecordRun(_) => {}
        }
    }
}

pub fn number_of(pull: &SubjectId) -> u64 {
    pull.number.pull_number().unwrap()
}
