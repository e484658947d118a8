//! Caches the summaries and analyses of one repository, whose trees share nearly all of their files.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::{
    analysis::{Analysis, Target},
    modules::Summary,
    reader::{Reader, Syntax},
};
use crate::{
    domain::{
        base::{BlobId, RepoPath},
        terraform::{RootId, Variables},
    },
    system::sync::lock,
};

/// The cache is cleared when it has this many entries more than twice the tree's files, which drops the entries of
/// deleted files and roots.
const SPARE_ENTRIES: usize = 10_000;

#[derive(Default)]
pub struct Cache {
    summaries: Mutex<HashMap<(BlobId, Syntax), Arc<Summary>>>,
    /// Most files have an empty summary, and share this allocation.
    empty_summary: Arc<Summary>,
    /// The latest analysis of each root. The flag marks an analysis for any workspace.
    analyses: Mutex<HashMap<(RootId, bool), Arc<Analysis>>>,
}

impl Cache {
    pub(super) fn summary(&self, file: &RepoPath, reader: &Reader<'_>) -> Arc<Summary> {
        let Some(found) = reader.links.open(reader.tree, file) else { return self.empty_summary.clone() };
        let key = (found.blob.clone(), Syntax::of_code(file.as_str()));
        let known = lock(&self.summaries).get(&key).cloned();
        known.unwrap_or_else(|| {
            let summary = Summary::of(&reader.document(file, key.1));
            let summary = if summary == *self.empty_summary { self.empty_summary.clone() } else { summary.into() };
            if reader.has_read_all() {
                lock(&self.summaries).insert(key, summary.clone());
            }
            summary
        })
    }

    /// Evaluates the root's code only if a file or folder that the last evaluation looked at has changed.
    pub(super) fn analysis(&self, target: Target, server: &Variables, reader: &Reader<'_>) -> Arc<Analysis> {
        let key = (target.root.clone(), target.is_for_any_workspace);
        let known = lock(&self.analyses).get(&key).cloned();
        known.filter(|analysis| analysis.is_valid_for(&target, reader)).unwrap_or_else(|| {
            let analysis = Arc::new(Analysis::of(target, server, reader));
            if reader.has_read_all() {
                lock(&self.analyses).insert(key, analysis.clone());
            }
            analysis
        })
    }

    pub(super) fn clear_if_too_large(&self, files: usize) {
        let mut summaries = lock(&self.summaries);
        let mut analyses = lock(&self.analyses);
        if summaries.len().max(analyses.len()) > 2 * files + SPARE_ENTRIES {
            summaries.clear();
            analyses.clear();
        }
    }
}
