//! The trees that were read last, and their indexes. A pull request's trees are nearly those of the one before.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::Semaphore;

use super::{Cache, Index, SIZE_LIMIT};
use crate::{
    domain::{
        base::{BlobId, Digest, RepoPath, Sha, Tree, TreeId},
        terraform::{AtlantisYaml, Variables},
    },
    fault::{Fault, blocking},
    git::Repository,
    system::sync::lock,
};

/// Past either, the oldest trees go. Two always stay: a base, and a head merged into it.
const MOST_FILES: usize = 50_000;
const MOST_TREES: usize = 32;

pub struct TreeCache {
    /// The server's, which every run gets.
    variables: Arc<Variables>,
    /// By the repository's folder.
    caches: Mutex<HashMap<PathBuf, Arc<Cache>>>,
    /// The directories that a repository's history is known to have had.
    former_dirs: Mutex<HashSet<(PathBuf, RepoPath)>>,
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

impl TreeCache {
    pub fn new(variables: Variables) -> Self {
        Self {
            variables: variables.into(),
            caches: Mutex::default(),
            former_dirs: Mutex::default(),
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
        atlantis_yaml: AtlantisYaml,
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
        let cache = lock(&self.caches).entry(repository.dir.clone()).or_default().clone();
        let (mut blobs, variables) = (repository.blobs()?, self.variables.clone());
        let built = blocking(move || {
            let mut read = |blob: &BlobId| blobs.read(blob, SIZE_LIMIT);
            Index::build(tree, atlantis_yaml, variables, &cache, &mut read).map(Arc::new)
        });
        let index = built.await?;
        self.amend(repository, id, |entry| entry.index = Some((key, index.clone())));
        Ok(index)
    }

    /// Those of `dirs` that neither of the commits, nor any before them, has had.
    pub async fn never_had(
        &self,
        repository: &Repository,
        commits: [&Sha; 2],
        mut dirs: BTreeSet<RepoPath>,
    ) -> Result<BTreeSet<RepoPath>, Fault> {
        dirs.retain(|dir| !lock(&self.former_dirs).contains(&(repository.dir.clone(), dir.clone())));
        if !dirs.is_empty() {
            let found = repository.former_dirs(commits, &dirs).await?;
            dirs.retain(|dir| !found.contains(dir));
            lock(&self.former_dirs).extend(found.into_iter().map(|dir| (repository.dir.clone(), dir)));
        }
        Ok(dirs)
    }

    /// A mirror may lose them in time, and could then not compare a new tree with one. This also drops the cache of each
    /// repository that has not been read lately.
    pub fn forget_trees(&self) {
        let recent = std::mem::take(&mut *self.entries());
        lock(&self.caches).retain(|repository, _| recent.iter().any(|entry| entry.repository == *repository));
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
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        lock(&self.entries)
    }
}
