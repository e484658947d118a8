//! Lets one fetch into a mirror run at a time, so that the others find their commits there, unless that fetch hangs.

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, Semaphore, SemaphorePermit};

/// A fetch waits this long for its turn, and then runs beside the others.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// A first fetch can take minutes without hanging, and must not be repeated for every pull request that waits.
const MAX_OUT_OF_TURN: usize = 2;

pub(super) struct FetchTurns {
    in_turn: Semaphore,
    out_of_turn: Semaphore,
    /// Fetches share this lock.
    fetching: RwLock<()>,
}

pub(super) struct FetchTurn<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    _fetching: RwLockReadGuard<'a, ()>,
}

impl Default for FetchTurns {
    fn default() -> Self {
        Self { in_turn: Semaphore::new(1), out_of_turn: Semaphore::new(MAX_OUT_OF_TURN), fetching: RwLock::default() }
    }
}

impl FetchTurns {
    pub async fn wait(&self) -> FetchTurn<'_> {
        let out_of_turn = async {
            tokio::time::sleep(MAX_WAIT).await;
            self.out_of_turn.acquire().await
        };
        let permit = tokio::select! {
            permit = self.in_turn.acquire() => permit,
            permit = out_of_turn => permit,
        };
        FetchTurn { _permit: permit.ok(), _fetching: self.fetching.read().await }
    }

    /// Keeps all fetches out until the result is dropped. Returns `None` if one is running.
    pub fn exclude(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        self.fetching.try_write().ok()
    }
}
