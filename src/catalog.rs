//! The trees that were read last, and their indexes. A pull request's trees are nearly those of the one before.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Semaphore;

use crate::{
    domain::{
        manifest::Manifest,
        plan::Digest,
        tree::{BlobId, Tree, TreeId},
    },
    fault::{Fault, blocking},
    git::Repository,
    roots::{Index, Parsed, Reader, SIZE_LIMIT, Surroundings},
};

/// Past either, the oldest trees go. Two always stay: a base, and a head merged into it.
const MOST_FILES: usize = 50_000;
const MOST_TREES: usize = 32;

pub struct Catalog {
    surroundings: Arc<Surroundings>,
    parsed: Arc<Parsed>,
    /// The one that was used last is at the back.
    entries: Mutex<VecDeque<Entry>>,
    /// So that a burst of events does not hold an index each.
    builders: Semaphore,
}

#[derive(Clone)]
struct Entry {
    repository: PathBuf,
    id: TreeId,
    tree: Arc<Tree>,
    /// The default branch has had it. Only such a tree is built on, since a malformed one could spoil the next.
    is_trusted: bool,
    /// With the key of the manifest that it was built with.
    index: Option<(Digest, Arc<Index>)>,
}

impl Catalog {
    pub fn new(surroundings: Surroundings) -> Self {
        Self {
            surroundings: surroundings.into(),
            parsed: Arc::default(),
            entries: Mutex::default(),
            builders: Semaphore::new(2),
        }
    }

    pub async fn tree(&self, repository: &Repository, id: &TreeId) -> Result<Arc<Tree>, Fault> {
        if let Some(known) = self.find(repository, id) {
            return Ok(known.tree);
        }
        let latest = self
            .entries()
            .iter()
            .rfind(|entry| entry.is_trusted && entry.repository == repository.dir)
            .map(|entry| (entry.id.clone(), entry.tree.clone()));
        let tree = Arc::new(match &latest {
            Some((known, tree)) => repository.tree_from(id, (known, tree)).await?,
            None => repository.tree(id).await?,
        });
        self.keep(Entry {
            repository: repository.dir.clone(),
            id: id.clone(),
            tree: tree.clone(),
            is_trusted: false,
            index: None,
        });
        Ok(tree)
    }

    /// For the default branch's.
    pub async fn trust(&self, repository: &Repository, id: &TreeId) -> Result<(), Fault> {
        self.tree(repository, id).await?;
        self.amend(repository, id, |entry| entry.is_trusted = true);
        Ok(())
    }

    /// `key` is equal for equal manifests.
    pub async fn index(
        &self,
        repository: &Repository,
        id: &TreeId,
        manifest: Manifest,
        key: Digest,
    ) -> Result<Arc<Index>, Fault> {
        let known = || self.find(repository, id)?.index.filter(|(own, _)| *own == key).map(|(_, index)| index);
        if let Some(index) = known() {
            return Ok(index);
        }
        let _turn = self.builders.acquire().await;
        if let Some(index) = known() {
            return Ok(index);
        }
        let tree = self.tree(repository, id).await?;
        let (mut blobs, files, parsed, surroundings) =
            (repository.blobs()?, tree, self.parsed.clone(), self.surroundings.clone());
        let built = blocking(move || {
            let mut read = |blob: &BlobId| blobs.read(blob, SIZE_LIMIT);
            Index::build(files, manifest, surroundings, &mut Reader::new(&mut read, &parsed)).map(Arc::new)
        });
        let index = built.await?;
        self.amend(repository, id, |entry| entry.index = Some((key, index.clone())));
        Ok(index)
    }

    /// A mirror may lose them in time, and could then not compare a new tree with one.
    pub fn forget_trees(&self) {
        self.entries().clear();
        self.parsed.forget_values();
    }

    fn find(&self, repository: &Repository, id: &TreeId) -> Option<Entry> {
        let mut entries = self.entries();
        let place = entries.iter().position(|entry| entry.id == *id && entry.repository == repository.dir)?;
        entries.remove(place).inspect(|entry| entries.push_back(entry.clone()))
    }

    fn amend(&self, repository: &Repository, id: &TreeId, change: impl FnOnce(&mut Entry)) {
        self.entries().iter_mut().find(|entry| entry.id == *id && entry.repository == repository.dir).map(change);
    }

    fn keep(&self, new: Entry) {
        let mut entries = self.entries();
        entries.retain(|entry| entry.id != new.id || entry.repository != new.repository);
        entries.push_back(new);
        let files = |entries: &VecDeque<Entry>| entries.iter().map(|entry| entry.tree.0.len()).sum::<usize>();
        while entries.len() > MOST_TREES || (entries.len() > 2 && files(&entries) > MOST_FILES) {
            entries.pop_front();
        }
        self.parsed.forget_if_more_than(2 * files(&entries).max(MOST_FILES));
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
