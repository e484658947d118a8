//! The order of a pull request's roots, from their code and from what the engine has reported.

use std::collections::BTreeSet;

use super::Trees;
use crate::{
    domain::{
        pull::PullRequest,
        records::{RootEntry, RootStatus, SubjectState},
        terraform::{KnownStates, Root, RootChange, RootId},
    },
    roots::layers::Layers,
};

pub(super) struct Order<'a> {
    pub by_code: Layers<'a>,
    with_reports: Layers<'a>,
}

impl<'a> Order<'a> {
    /// `others` are the roots to order beside those of the planned tree.
    pub fn of(trees: &'a Trees, others: &BTreeSet<RootId>, known: &'a KnownStates) -> Self {
        let others = others.iter().chain(trees.workspace_roots()).cloned().collect();
        Self {
            by_code: Layers::new(&trees.planned, &others),
            with_reports: Layers::with_known(&trees.planned, &others, known),
        }
    }

    /// A report can be of older code than the pull request has, so a report that closes a cycle is not believed.
    pub fn below(&self, root: &RootId) -> BTreeSet<RootId> {
        let layers = if self.with_reports.cycle(root).is_some() { &self.by_code } else { &self.with_reports };
        layers.below(root)
    }

    /// Like [`Self::below`], with the subject's deleted roots that `reader` reads, which the planned tree lacks.
    pub fn below_with(&self, reader: &RootId, subject: &SubjectState) -> BTreeSet<RootId> {
        let deleted =
            subject.entries.values().map(|entry| &entry.root).filter(|root| root.change == RootChange::Removed);
        let read = deleted.filter(|root| self.with_reports.readers(root).contains_key(reader));
        self.below(reader).into_iter().chain(read.map(|root| root.id.clone())).collect()
    }

    /// The roots that read anything of `root`, each with the outputs that its code names.
    pub fn readers(&self, root: &Root) -> Vec<(RootId, BTreeSet<String>)> {
        self.with_reports.readers(root).into_iter().map(|(reader, outputs)| (reader, outputs.named)).collect()
    }

    /// The roots that read what the subject's plans for the head of `pull` change. A root that is also below the one
    /// that it reads is left out, because neither of the two could go first.
    pub fn affected_readers(&self, subject: &SubjectState, pull: &PullRequest) -> BTreeSet<RootId> {
        let counts = |entry: &&RootEntry| {
            subject.is_current_for(pull)
                && !matches!(entry.status, RootStatus::Moved | RootStatus::Skipped | RootStatus::Unplanned)
        };
        let readers_of = |entry: &RootEntry| &self.with_reports.affected_readers(&entry.root) - &entry.root.below;
        subject.entries.values().filter(counts).flat_map(readers_of).collect()
    }
}
