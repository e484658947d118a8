//! Finds out whether a mirror is damaged, and removes it if so. A power loss, for example, can leave its objects empty.
//!
//! A git that fails gives the reason to look. Its message does not decide, because a user's commit can cause the same.

use std::{
    collections::HashSet,
    path::PathBuf,
    process::Stdio,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use super::{Git, run};
use crate::{
    domain::base::Sha,
    fault::{Fault, blocking},
    system::sync::lock,
};

/// Only this many commits are named on a command line. The mirror's refs lead to nearly all of them anyway.
const MAX_NAMED_COMMITS: usize = 1000;

pub(super) struct Integrity {
    git: Git,
    dir: PathBuf,
    /// The commits that have been fetched completely.
    pub fetched: Mutex<HashSet<Sha>>,
    /// When the last check began that found no damage. A check holds this lock while it runs.
    last_passed: tokio::sync::Mutex<Option<Instant>>,
    is_suspect: AtomicBool,
    is_gone: AtomicBool,
}

impl Integrity {
    pub fn new(git: Git, dir: PathBuf) -> Self {
        Self {
            git,
            dir,
            fetched: Mutex::default(),
            last_passed: Default::default(),
            is_suspect: false.into(),
            is_gone: false.into(),
        }
    }

    /// Whether the mirror has been removed, by [`Self::check`] or by anyone else. It then stays gone, even when a new
    /// mirror has been made in its folder.
    pub fn is_gone(&self) -> bool {
        let is_missing = !self.dir.join("HEAD").exists();
        self.is_gone.fetch_or(is_missing, Ordering::Relaxed) || is_missing
    }

    /// Asks for a check before the mirror's next use, on behalf of code that cannot wait for one.
    pub fn suspect(&self) {
        self.is_suspect.store(true, Ordering::Relaxed);
    }

    pub async fn check_if_suspect(&self) -> Result<(), Fault> {
        if self.is_suspect.swap(false, Ordering::Relaxed) { self.check().await } else { Ok(()) }
    }

    /// The error is an outage. It says that the work which has just failed should be repeated with a new mirror.
    pub async fn check(&self) -> Result<(), Fault> {
        let asked_at = Instant::now();
        let mut last_passed = self.last_passed.lock().await;
        if !self.is_gone() {
            let started = Instant::now();
            if last_passed.is_some_and(|passed| passed > asked_at) {
                return Ok(());
            }
            if !self.is_damaged().await? {
                *last_passed = Some(started);
                return Ok(());
            }
            tracing::warn!(dir = %self.dir.display(), "a mirror is damaged, and will be fetched again");
            self.remove().await?;
        }
        Err(Fault::outage("the server's copy of the repository was damaged or deleted, and is being fetched again"))
    }

    /// `git fsck` is not used, because it also objects to harmless flaws in old commits, which a new mirror would have too.
    async fn is_damaged(&self) -> Result<bool, Fault> {
        let fetched: Vec<_> = lock(&self.fetched).iter().take(MAX_NAMED_COMMITS).map(ToString::to_string).collect();
        let find_all =
            ["rev-list", "--objects", "--quiet", "--all"].into_iter().chain(fetched.iter().map(String::as_str));
        for args in [find_all.collect(), vec!["cat-file", "--batch", "--batch-all-objects", "--unordered"]] {
            let mut command = self.git.command(&self.dir, args);
            command.command.env("GIT_DIR", &self.dir).stdout(Stdio::null());
            let output = Box::pin(run(command)).await?;
            let has_error = output.stderr.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"error:"));
            if has_error || output.status.code().is_some_and(|code| code != 0) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The folder is moved away first, so that a new mirror can be made in its place at once.
    pub async fn remove(&self) -> Result<(), Fault> {
        let trash = tempfile::tempdir_in(self.dir.parent().unwrap_or(&self.dir))?;
        std::fs::rename(&self.dir, trash.path())?;
        self.is_gone.store(true, Ordering::Relaxed);
        blocking(move || Ok(trash.close()?)).await
    }
}
