//! Finding the processes that outlive their run, such as a daemon that has left its process group with `setsid`.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, getpid, getppid, getuid, kill_process};

/// A killed process can take a while to end if it is waiting for a disk.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A time as `/proc` gives it for the start of a process: in hundredths of a second since boot.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Uptime(u64);

struct Process {
    id: Pid,
    parent: Option<Pid>,
    started: Uptime,
    has_ended: bool,
}

impl Uptime {
    /// Returns the time of boot if the clock cannot be read, so that no process is overlooked.
    pub fn now() -> Self {
        let read = || fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.replace('.', "").parse::<u64>().ok();
        Self(read().unwrap_or(0).saturating_sub(1))
    }
}

/// Kills every process that has inherited `tmpdir` as its `TMPDIR`, which only one run's children do. This function
/// blocks.
pub fn kill_with_tmpdir(tmpdir: &Path, since: Uptime) {
    let entry = [b"TMPDIR=", tmpdir.as_os_str().as_bytes()].concat();
    // Another server on this machine can have the same path in a mount namespace of its own.
    let our_mounts = fs::read_link("/proc/self/ns/mnt").ok();
    let is_marked = |process: &Process| {
        fs::read(process.file("environ")).is_ok_and(|all| all.split(|byte| *byte == 0).any(|found| found == entry))
            && fs::read_link(process.file("ns/mnt")).ok() == our_mounts
    };
    let began = Instant::now();
    let mut killed = Vec::new();
    while began.elapsed() < KILL_TIMEOUT {
        let living = living_since(since).unwrap_or_default();
        for process in living.iter().filter(|process| is_marked(process)) {
            if kill_process(process.id, Signal::KILL).is_ok() {
                killed.push(process.id);
            }
        }
        if !living.iter().any(|process| killed.contains(&process.id)) {
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Whether a process of the run that has worked in `dir` since `since` may still be alive. In doubt the answer is yes.
/// This function blocks.
///
/// A process can change its environment and its session, but not its parent: when the parent ends, the kernel hands the
/// process to one of the server's ancestors. In a sandbox, a process cannot clear its `no_new_privs` flag either.
pub fn may_remain(dir: &Path, since: Uptime, was_sandboxed: bool) -> bool {
    let Some(living) = living_since(since) else { return true };
    let ancestors: Vec<_> = std::iter::successors(getppid(), |id| Process::read(*id)?.parent).collect();
    living.iter().any(|process| {
        let is_orphan = process.parent.is_some_and(|parent| parent == Pid::INIT || ancestors.contains(&parent));
        (is_orphan && process.could_belong_to_a_run(was_sandboxed)) || process.uses(dir)
    })
}

/// Lists the live processes that have started since `since`. Returns `None` if there is no `/proc`.
fn living_since(since: Uptime) -> Option<Vec<Process>> {
    Process::read(getpid())?;
    let names = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.file_name());
    let ids = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?)).filter(|id| *id != getpid());
    Some(ids.filter_map(Process::read).filter(|process| process.started >= since && !process.has_ended).collect())
}

impl Process {
    /// `/proc/ID/stat` has the process's name in brackets, and then the fields that proc(5) numbers from 3.
    fn read(id: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", id.as_raw_nonzero())).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            id,
            parent: Pid::from_raw(field(4)?.parse().ok()?),
            started: Uptime(field(22)?.parse().ok()?),
            // A process whose first thread has ended shows as a zombie while its other threads go on.
            has_ended: matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1"),
        })
    }

    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id.as_raw_nonzero()).into()
    }

    fn could_belong_to_a_run(&self, was_sandboxed: bool) -> bool {
        let status = fs::read(self.file("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let value = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        let is_of_another_user = !getuid().is_root()
            && value("Uid:").and_then(|uid| uid.parse::<u32>().ok()).is_some_and(|uid| uid != getuid().as_raw());
        !(is_of_another_user || was_sandboxed && value("NoNewPrivs:") == Some("0"))
    }

    fn uses(&self, dir: &Path) -> bool {
        let open_files = fs::read_dir(self.file("fd")).into_iter().flatten().flatten().map(|entry| entry.path());
        open_files.chain([self.file("cwd")]).any(|link| fs::read_link(link).is_ok_and(|path| path.starts_with(dir)))
    }
}
