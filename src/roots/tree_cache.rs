//! Caches the trees that were read last, and their indexes. Pull requests have nearly the same trees.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use tokio::sync::Semaphore;

use super::{Cache, Index, SIZE_LIMIT};
use crate::{
    domain::{
        base::{BlobId, Digest, RepoPath, Sha, Tree, TreeId},
        terraform::{AtlantisYaml, Variables},
    },
    fault::{Fault, blocking},
    forge::Forges,
    git::Repository,
    system::sync::lock,
};

/// Above either limit, the oldest trees are dropped. The file limit always leaves two: a base, and a head merged into
/// it.
const MAX_FILES: usize = 50_000;
const MAX_TREES: usize = 32;

pub struct TreeCache {
    /// The server's environment variables, which every run gets.
    variables: Arc<Variables>,
    forges: Arc<Forges>,
    /// The cache of each repository, by its folder.
    caches: Mutex<HashMap<PathBuf, Arc<Cache>>>,
    /// The directories that a repository's history is known to have had.
    former_dirs: Mutex<HashSet<(PathBuf, RepoPath)>>,
    /// The cached trees, with the most recently used at the back.
    entries: Mutex<VecDeque<Entry>>,
    /// Limits how many indexes are built at once, so that a burst of events does not take memory for an index each.
    builders: Semaphore,
}

#[derive(Clone)]
struct Entry {
    repository: PathBuf,
    id: TreeId,
    tree: Arc<Tree>,
    /// Set if the default branch has had this tree, to the `opened_at` of the mirror that has it. Other trees are read as
    /// differences only from such a tree, since a malformed one could corrupt them.
    trusted_in: Option<Instant>,
    /// The tree's index, with the key of the `atlantis.yaml` that it was built with.
    index: Option<(Digest, Arc<Index>)>,
}

impl TreeCache {
    pub fn new(variables: Variables, forges: Arc<Forges>) -> Self {
        Self {
            forges,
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
            .rfind(|entry| entry.trusted_in == Some(repository.opened_at) && entry.repository == repository.dir)
            .map(|entry| (entry.id.clone(), entry.tree.clone()));
        let tree = Arc::new(match &latest {
            Some((known, tree)) => repository.tree_from(id, (known, tree)).await?,
            None => repository.tree(id).await?,
        });
        self.insert(Entry {
            repository: repository.dir.clone(),
            id: id.clone(),
            tree: tree.clone(),
            trusted_in: None,
            index: None,
        });
        Ok(tree)
    }

    /// Reads a tree of the default branch, and lets later trees be read as differences from it.
    pub async fn trust(&self, repository: &Repository, id: &TreeId) -> Result<(), Fault> {
        self.tree(repository, id).await?;
        self.update(repository, id, |entry| entry.trusted_in = Some(repository.opened_at));
        Ok(())
    }

    /// The index of a tree. `key` must be equal exactly when `atlantis_yaml` is.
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
        let _permit = self.builders.acquire().await;
        if let Some(index) = known() {
            return Ok(index);
        }
        let tree = self.tree(repository, id).await?;
        let cache = lock(&self.caches).entry(repository.dir.clone()).or_default().clone();
        let mut blobs = repository.blobs()?;
        let variables = self.variables.clone();
        let built = blocking(move || {
            let mut read = |blob: &BlobId| blobs.read(blob, SIZE_LIMIT);
            Index::build(tree, atlantis_yaml, variables, &cache, &mut read)
        });
        let mut index = built.await?;
        // A root whose state is hidden from the bot gets its answer when it is planned.
        index.state_aliases = self.forges.state_aliases(index.http_addresses()).await?.aliases;
        let index = Arc::new(index);
        self.update(repository, id, |entry| entry.index = Some((key, index.clone())));
        Ok(index)
    }

    /// The subset of `dirs` that exists in neither of the commits, nor in any of their ancestors.
    pub async fn dirs_that_never_existed(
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

    /// Drops all trees, because a mirror may lose them in time and could then not compare a new tree with them. Also
    /// drops the cache of each repository that has not been read lately.
    pub fn forget_trees(&self) {
        let recent = std::mem::take(&mut *self.entries());
        lock(&self.caches).retain(|repository, _| recent.iter().any(|entry| entry.repository == *repository));
    }

    fn find(&self, repository: &Repository, id: &TreeId) -> Option<Entry> {
        let mut entries = self.entries();
        let place = entries.iter().position(|entry| entry.id == *id && entry.repository == repository.dir)?;
        entries.remove(place).inspect(|entry| entries.push_back(entry.clone()))
    }

    fn update(&self, repository: &Repository, id: &TreeId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) =
            self.entries().iter_mut().find(|entry| entry.id == *id && entry.repository == repository.dir)
        {
            change(entry);
        }
    }

    fn insert(&self, new: Entry) {
        let mut entries = self.entries();
        entries.retain(|entry| entry.id != new.id || entry.repository != new.repository);
        entries.push_back(new);
        let files = |entries: &VecDeque<Entry>| entries.iter().map(|entry| entry.tree.0.len()).sum::<usize>();
        while entries.len() > MAX_TREES || (entries.len() > 2 && files(&entries) > MAX_FILES) {
            entries.pop_front();
        }
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        lock(&self.entries)
    }
}
