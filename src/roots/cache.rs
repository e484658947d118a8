//! What has been made of one repository's files so far. Its trees share nearly all of them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::{
    analysis::{Analysis, Subject},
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

/// What deleted files and roots have left in the cache goes once it has this many entries beyond twice the tree's files.
const SPARE_ENTRIES: usize = 10_000;

#[derive(Default)]
pub struct Cache {
    summaries: Mutex<HashMap<(BlobId, Syntax), Arc<Summary>>>,
    /// Most files have an empty summary, and share this one.
    empty_summary: Arc<Summary>,
    /// The latest of each root, and whether it is the one for any workspace.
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
    pub(super) fn analysis(&self, subject: Subject, server: &Variables, reader: &Reader<'_>) -> Arc<Analysis> {
        let key = (subject.root.clone(), subject.is_for_any_workspace);
        let known = lock(&self.analyses).get(&key).cloned();
        known.filter(|analysis| analysis.holds_for(&subject, reader)).unwrap_or_else(|| {
            let analysis = Arc::new(Analysis::of(subject, server, reader));
            if reader.has_read_all() {
                lock(&self.analyses).insert(key, analysis.clone());
            }
            analysis
        })
    }

    pub(super) fn make_room_for(&self, files: usize) {
        let (mut summaries, mut analyses) = (lock(&self.summaries), lock(&self.analyses));
        if summaries.len().max(analyses.len()) > 2 * files + SPARE_ENTRIES {
            summaries.clear();
            analyses.clear();
        }
    }
}
