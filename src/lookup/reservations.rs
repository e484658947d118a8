//! Gives each folder under `work/` to one task at a time. A root always runs at the same path, so its runs wait for
//! each other there.
//!
//! No task holds one reservation while it waits for another, so reservations cannot deadlock.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::OwnedMutexGuard;
use tokio_util::task::TaskTracker;

use crate::{
    domain::base::PlanId,
    engine::{Workdir, Workdirs},
    fault::{Fault, blocking},
    git::Pool,
    system::{
        sandbox::leftovers::{self, Uptime},
        sync::lock,
    },
};

pub struct Reservations {
    workdirs: Arc<Workdirs>,
    pool: Arc<Pool>,
    locks: Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>,
    /// An apply keeps its folder until its result is stored, whatever becomes of the task that waits for it.
    applies: Mutex<HashMap<PlanId, FolderLock>>,
    cleanups: TaskTracker,
}

/// The sole use of a folder. When this is dropped the folder is cleaned up, and only then does the next run get it.
pub struct Reservation {
    pub workdir: Workdir,
    folder_lock: Option<FolderLock>,
    cleanups: TaskTracker,
}

/// Dropping this unlocks the folder without cleaning it up, which a server needs when it stops during an apply.
struct FolderLock {
    workdir: Workdir,
    since: Uptime,
    pool: Arc<Pool>,
    _guard: OwnedMutexGuard<()>,
}

/// What becomes of the processes that a run leaves behind.
#[derive(PartialEq)]
enum Leftovers {
    Kill,
    /// What an apply has started may be part of what it deploys.
    Keep,
}

impl Reservations {
    pub fn new(workdirs: Arc<Workdirs>, pool: Arc<Pool>) -> Self {
        Self { workdirs, pool, locks: Mutex::default(), applies: Mutex::default(), cleanups: TaskTracker::new() }
    }

    /// Waits until a run's folder is free, and empties it. To stop waiting, drop the future. The error is an outage.
    pub async fn reserve(&self, workdir: Workdir) -> Result<Reservation, Fault> {
        let reserved = self.lock_and_empty(workdir).await;
        reserved.map_err(|error| Fault::outage(format!("cannot make the run's folder: {error}")))
    }

    /// Reserves an empty folder with a new name, and so never waits.
    pub async fn reserve_temporary(&self) -> Result<Reservation, Fault> {
        Ok(self.lock_and_empty(self.workdirs.temporary()?).await?)
    }

    /// Keeps the folder until [`Self::release_apply`].
    pub fn keep_for_apply(&self, plan: PlanId, mut reservation: Reservation) -> Workdir {
        if let Some(folder_lock) = reservation.folder_lock.take() {
            lock(&self.applies).insert(plan, folder_lock);
        }
        reservation.workdir.clone()
    }

    /// Takes the folder of an apply that began before a restart, as it is. Call this before any run starts.
    pub fn adopt_apply(&self, plan: PlanId, workdir: Workdir) {
        if let Ok(guard) = self.lock_of(&workdir).try_lock_owned() {
            lock(&self.applies).insert(plan, self.folder_lock(workdir, guard));
        }
    }

    /// Whether any apply has begun whose result is not stored yet.
    pub fn has_applies(&self) -> bool {
        !lock(&self.applies).is_empty()
    }

    pub fn apply_folder(&self, plan: PlanId) -> Option<Workdir> {
        lock(&self.applies).get(&plan).map(|folder_lock| folder_lock.workdir.clone())
    }

    pub async fn release_apply(&self, plan: PlanId) {
        let folder_lock = lock(&self.applies).remove(&plan);
        if let Some(folder_lock) = folder_lock {
            _ = self.cleanups.spawn(folder_lock.clean_up(Leftovers::Keep)).await;
        }
    }

    /// Waits for the cleanups that are under way, so that a server that stops leaves no plan in plain text.
    pub async fn finish_cleanups(&self) {
        self.cleanups.close();
        self.cleanups.wait().await;
    }

    async fn lock_and_empty(&self, workdir: Workdir) -> io::Result<Reservation> {
        let guard = self.lock_of(&workdir).lock_owned().await;
        workdir.make_empty()?;
        let folder_lock = Some(self.folder_lock(workdir.clone(), guard));
        Ok(Reservation { workdir, folder_lock, cleanups: self.cleanups.clone() })
    }

    fn folder_lock(&self, workdir: Workdir, guard: OwnedMutexGuard<()>) -> FolderLock {
        FolderLock { workdir, since: Uptime::now(), pool: self.pool.clone(), _guard: guard }
    }

    fn lock_of(&self, workdir: &Workdir) -> Arc<tokio::sync::Mutex<()>> {
        let mut all = lock(&self.locks);
        all.retain(|_, mutex| mutex.strong_count() > 0);
        let mutex = all.get(workdir.path()).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(workdir.path().to_owned(), Arc::downgrade(&mutex));
        mutex
    }
}

impl Reservation {
    /// Unlike a drop, this waits for the cleanup, so that the next run finds the checkout in the pool.
    pub async fn release(mut self) {
        if let Some(folder_lock) = self.folder_lock.take() {
            _ = self.cleanups.spawn(folder_lock.clean_up(Leftovers::Kill)).await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(folder_lock) = self.folder_lock.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.cleanups.spawn_on(folder_lock.clean_up(Leftovers::Kill), &runtime);
        }
    }
}

impl FolderLock {
    async fn clean_up(self, leftovers: Leftovers) {
        // A run that was stopped can have left a thread of the server at work in the folder.
        self.workdir.sandbox().revoke().await;
        let (workdir, since, pool) = (self.workdir.clone(), self.since, self.pool.clone());
        let returned = blocking(move || {
            if leftovers == Leftovers::Kill {
                workdir.kill_leftovers(since);
            }
            pool.take_back(workdir.path(), || {
                !leftovers::may_remain(workdir.path(), since, workdir.sandbox().is_enabled())
            });
            io::Result::Ok(())
        });
        if let Err(error) = returned.await {
            tracing::warn!(%error, "cannot return a checkout to the pool");
        }
        self.workdir.remove().await;
    }
}
