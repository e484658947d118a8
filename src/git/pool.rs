//! Checkouts that runs have finished with. The next run gets one of them, so that git writes only what differs.
//!
//! A checkout moves between the pool and a run's folder by `rename`. Its record is only in memory, so the pool starts
//! empty.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{Checkout, CheckoutRepo, CheckoutSpec, checkout::CheckoutRecord};
use crate::{
    domain::{
        base::{EnvName, RequestId},
        terraform::MissingReason,
    },
    fault::{Fault, blocking},
    system::{disk::remove, sandbox::Sandbox, sync::lock},
};

const MAX_IDLE_TIME: Duration = Duration::from_secs(24 * 3600);
/// If the idle checkouts have more files than this, only the newest stays.
const MAX_FILES: usize = 700_000;
/// A smaller checkout is written while its apply waits for the forge anyway. The spare of a larger one would push the
/// plans' checkout out of the pool.
const FILES_FOR_A_SPARE: Range<usize> = 1000..MAX_FILES / 2;

pub struct Pool {
    dir: PathBuf,
    capacity: usize,
    /// The idle checkouts, with the most recently returned at the back.
    idle: Mutex<VecDeque<Idle>>,
    /// The checkouts that runs are working in, by their paths.
    in_use: Mutex<HashMap<PathBuf, (Arc<CheckoutRecord>, Reuse)>>,
}

struct Idle {
    /// The folder that holds the checkout as `repo`.
    folder: PathBuf,
    record: Arc<CheckoutRecord>,
    /// What the last run in the checkout has asked for, and so what kind of code has run there.
    last_use: Reuse,
    since: Instant,
}

/// Which of the checkouts that other runs have worked in a run may get.
#[derive(Clone, PartialEq)]
pub enum Reuse {
    /// The run may get any checkout but a spare one, which is kept for an apply.
    Any,
    /// The run may get a spare checkout, or one in which only this request's applies in this environment have worked,
    /// since the same gate has passed all of them.
    AppliesOf(RequestId, Option<EnvName>),
    /// The caller may get only a spare checkout, in which nothing has ever run, and must run nothing there either.
    Spare,
    Never,
}

impl Pool {
    /// Removes what an earlier start of the server has left in `dir`. This function blocks.
    pub fn new(dir: PathBuf, capacity: usize) -> Self {
        discard(&dir);
        Self { dir, capacity, idle: Mutex::default(), in_use: Mutex::default() }
    }

    /// Writes all of `spec` at `dir`, and lets the sandbox's processes read the mirrors whose objects the checkout
    /// uses.
    pub async fn check_out(
        &self,
        spec: &CheckoutSpec,
        dir: &Path,
        sandbox: &Sandbox,
        reuse: Reuse,
    ) -> Result<Checkout, Fault> {
        for repo in &spec.repos {
            sandbox.allow_reading(repo.mirror.repository.dir.join("objects"));
            sandbox.allow_reading(repo.mirror.lfs.dir.clone());
        }
        let earlier = spec.repos.first().and_then(|top| self.take(top, dir, &reuse));
        let is_reused = earlier.is_some();
        let checkout = match Checkout::write(spec, dir, sandbox, earlier).await {
            Err(fault) if is_reused => {
                tracing::warn!(%fault, "cannot reuse a checkout, so a new one is written");
                Checkout::write(spec, dir, sandbox, None).await?
            }
            written => written?,
        };
        // The record does not say which files a half-written submodule has left, so they could reach another run.
        if !checkout.missing_paths.iter().any(|missing| matches!(missing.cause, MissingReason::Unwritable { .. })) {
            lock(&self.in_use).insert(dir.to_owned(), (checkout.record.clone(), reuse));
        }
        Ok(checkout)
    }

    fn take(&self, top: &CheckoutRepo, dir: &Path, reuse: &Reuse) -> Option<Arc<CheckoutRecord>> {
        let Idle { folder, record, .. } = {
            let mut idle = lock(&self.idle);
            let is_allowed = |idle: &Idle| match reuse {
                Reuse::Any => idle.last_use != Reuse::Spare,
                Reuse::AppliesOf(..) | Reuse::Spare => idle.last_use == *reuse || idle.last_use == Reuse::Spare,
                Reuse::Never => false,
            };
            let newest = idle.iter().rposition(|idle| is_allowed(idle) && idle.record.can_update_to(top))?;
            idle.remove(newest)?
        };
        let moved = fs::rename(folder.join("repo"), dir);
        tokio::task::spawn_blocking(move || discard(&folder));
        moved.ok().map(|()| record)
    }

    /// Whether the checkout that is in use at `dir` takes long to write, and has no spare one of the same commit.
    pub fn lacks_spare_for(&self, dir: &Path) -> bool {
        let Some(record) = lock(&self.in_use).get(dir).map(|(record, _)| record.clone()) else { return false };
        let is_its_spare = |idle: &Idle| {
            let has_the_commit = |top: &CheckoutRepo| {
                top.counterpart(&idle.record.repos).is_some_and(|spare| spare.commit == top.commit)
            };
            idle.last_use == Reuse::Spare && record.repos.first().is_some_and(has_the_commit)
        };
        FILES_FOR_A_SPARE.contains(&record.files.count()) && !lock(&self.idle).iter().any(is_its_spare)
    }

    /// Takes back the checkouts in a run's `folder`, without anything that the run has written. The caller removes any
    /// checkout that stays there. `is_safe` tells whether all of the run's processes have ended. This function blocks.
    pub fn take_back(&self, folder: &Path, is_safe: impl FnOnce() -> bool) {
        let returned: Vec<_> = lock(&self.in_use).extract_if(|dir, _| dir.starts_with(folder)).collect();
        if returned.is_empty() || !is_safe() {
            return;
        }
        for (dir, (record, last_use)) in returned {
            if let Err(error) = self.keep(&dir, record, last_use) {
                tracing::debug!(%error, "a checkout is not kept for reuse");
            }
        }
        self.shrink(|idle| {
            idle.len() > self.capacity
                || (idle.len() > 1 && idle.iter().map(|idle| idle.record.files.count()).sum::<usize>() > MAX_FILES)
        });
    }

    fn keep(&self, dir: &Path, record: Arc<CheckoutRecord>, last_use: Reuse) -> std::io::Result<()> {
        // The checkout is cleaned first, so that no plan or secret is ever in the pool.
        record.files.remove_changes(dir)?;
        fs::create_dir_all(&self.dir)?;
        let folder = tempfile::tempdir_in(&self.dir)?;
        fs::rename(dir, folder.path().join("repo"))?;
        lock(&self.idle).push_back(Idle { folder: folder.keep(), record, last_use, since: Instant::now() });
        Ok(())
    }

    pub async fn remove_unused(self: Arc<Self>, now: Instant) -> Result<(), Fault> {
        blocking(move || {
            self.shrink(|idle| idle.front().is_some_and(|oldest| now.duration_since(oldest.since) > MAX_IDLE_TIME));
            Ok(())
        })
        .await
    }

    /// Removes the oldest checkouts for as long as `is_too_much` is true. This function blocks.
    fn shrink(&self, is_too_much: impl Fn(&VecDeque<Idle>) -> bool) {
        let next = || {
            let mut idle = lock(&self.idle);
            if is_too_much(&idle) { idle.pop_front() } else { None }
        };
        std::iter::from_fn(next).for_each(|oldest| discard(&oldest.folder));
    }
}

fn discard(dir: &Path) {
    if let Err(error) = remove(dir) {
        tracing::warn!(dir = %dir.display(), %error, "cannot remove an unused checkout");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::file_index::FileIndex;

    /// Marks a checkout with one file as in use, and takes it back.
    fn run_once(pool: &Pool, work: &Path, is_safe: bool) {
        let dir = work.join("repo");
        fs::create_dir_all(dir.join(".git")).and_then(|()| fs::write(dir.join("main.tf"), "")).unwrap();
        let record = CheckoutRecord { files: FileIndex::record(&dir).unwrap(), ..CheckoutRecord::default() };
        lock(&pool.in_use).insert(dir, (record.into(), Reuse::Any));
        pool.take_back(work, || is_safe);
    }

    #[tokio::test]
    async fn the_pool_is_bounded_and_expires() {
        let data = tempfile::tempdir().unwrap();
        let pool = Arc::new(Pool::new(data.path().join("pool"), 2));
        let work = data.path().join("work");
        let kept = || fs::read_dir(data.path().join("pool")).map_or(0, Iterator::count);
        for (is_safe, expected) in [(false, 0), (true, 1), (true, 2), (true, 2)] {
            run_once(&pool, &work, is_safe);
            assert_eq!(kept(), expected);
        }
        pool.clone().remove_unused(Instant::now()).await.unwrap();
        assert_eq!(kept(), 2);
        pool.clone().remove_unused(Instant::now() + 2 * MAX_IDLE_TIME).await.unwrap();
        assert_eq!(kept(), 0);
    }
}
