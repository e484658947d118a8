//! Keeping child processes away from the server's files, and unapproved code from changing what later runs use.
//!
//! Landlock restricts a thread and every process that the thread starts. So sandboxed work runs on a new thread, which
//! enters the sandbox first. The server reads and writes a run's folder in the same way: a child can leave a symlink
//! there to anywhere, and a sandboxed thread cannot follow it.

#[cfg(target_os = "linux")]
mod grants;
#[cfg(target_os = "linux")]
mod landlock;
pub mod leftovers;
mod links;
mod read_only;
mod short_link;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::ensure;
use tokio_util::task::TaskTracker;

use super::sync::lock;

#[cfg(target_os = "linux")]
use self::landlock::{RulesetCache, enter, is_available};
pub use self::{read_only::ReadOnly, short_link::ShortLink};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SandboxMode {
    /// Where the kernel has Landlock
    Auto,
    /// Do not start without it
    Required,
    Off,
}

/// The paths that a thread and its children may not read or write. The default sandbox restricts nothing.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    is_enabled: bool,
    denied: Arc<[PathBuf]>,
    /// Paths that are denied to one run only. All clones of the run's sandbox share this list.
    withheld: Arc<Mutex<Vec<PathBuf>>>,
    /// `None` for the server's own programs and for approved code.
    read_only: Option<Arc<ReadOnly>>,
    writable: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    rules: Arc<RulesetCache>,
    run: Arc<RunAccess>,
}

/// The state that changes during a run, and that all clones of the run's sandbox share.
#[derive(Debug, Default)]
struct RunAccess {
    readable: Mutex<Vec<PathBuf>>,
    /// Tracks the server's threads that are inside the sandbox. The tracker is closed once the run has ended.
    threads: TaskTracker,
}

impl Sandbox {
    pub fn new(denied: Vec<PathBuf>, mode: SandboxMode) -> anyhow::Result<Self> {
        let is_enabled = mode != SandboxMode::Off && is_available();
        ensure!(
            is_enabled || mode != SandboxMode::Required,
            "--sandbox=required needs Landlock: run on Linux 5.19 or later with it enabled, and let its system calls \
             through seccomp"
        );
        // The current target of each path is denied too, so that it stays denied if a link on the way is changed.
        let targets: Vec<_> = denied.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Ok(Self { is_enabled, denied: [denied, targets].concat().into(), ..Self::default() })
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Returns the resolved paths of the server's own files and of the withheld files, even if the sandbox is disabled.
    pub fn denied_paths(&self) -> Vec<PathBuf> {
        self.all_denied().iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    fn all_denied(&self) -> Vec<PathBuf> {
        [&self.denied[..], &lock(&self.withheld)].concat()
    }

    pub fn for_unapproved_code(self, read_only: ReadOnly) -> Self {
        Self { read_only: Some(Arc::new(read_only)), rules: Arc::default(), ..self }
    }

    pub fn for_approved_code(&self) -> Self {
        Self { read_only: None, rules: Arc::default(), ..self.clone() }
    }

    pub fn with_writable(mut self, dir: PathBuf) -> Self {
        self.writable.push(dir);
        Self { rules: Arc::default(), ..self }
    }

    pub fn with_readable(mut self, dir: PathBuf) -> Self {
        self.readable.push(dir);
        Self { rules: Arc::default(), ..self }
    }

    /// Derives the sandbox of one run, which may write in `dir`. [`Self::allow_reading`], [`Self::withhold`] and
    /// [`Self::revoke`] affect only the result and its clones.
    pub fn for_run_in(&self, dir: PathBuf) -> Self {
        Self { run: Arc::default(), withheld: Arc::default(), ..self.clone() }.with_writable(dir)
    }

    /// Lets the run read `dir` from now on.
    pub fn allow_reading(&self, dir: PathBuf) {
        lock(&self.run.readable).push(dir);
    }

    /// Denies `paths` to every process that the run starts from now on. They replace the paths that were withheld
    /// before.
    pub fn withhold(&self, paths: Vec<PathBuf>) {
        *lock(&self.withheld) = paths;
    }

    /// Returns the same run's sandbox without the withheld paths, or `None` if no path is withheld.
    pub fn without_withholding(&self) -> Option<Self> {
        let withholds = !lock(&self.withheld).is_empty();
        withholds.then(|| Self { withheld: Arc::default(), rules: Arc::default(), ..self.clone() })
    }

    /// Waits for all work inside the run's sandbox to end, and refuses any more.
    pub async fn revoke(&self) {
        self.run.threads.close();
        self.run.threads.wait().await;
    }

    #[cfg(target_os = "linux")]
    fn all_readable(&self) -> Vec<PathBuf> {
        [&self.readable[..], &lock(&self.run.readable)].concat()
    }

    /// Runs `work` inside the sandbox, and blocks until it has ended.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let _inside = self.run.threads.token();
        if self.run.threads.is_closed() {
            return Err(io::Error::other("the run has ended, and another run may be using its folder"));
        }
        if !self.is_enabled() {
            return work();
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || enter(self).and_then(|()| work()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

#[cfg(not(target_os = "linux"))]
fn is_available() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &Sandbox) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
type RulesetCache = ();
