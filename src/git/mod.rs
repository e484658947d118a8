//! The `git` program: a mirror of each repository, merges without a work tree, and checkouts.

mod checkout;
mod contents;
mod fetch_turns;
mod file_index;
mod git_dir;
mod git_index;
mod history;
mod integrity;
mod lfs;
mod login;
mod mirror;
mod pins;
mod pool;
mod repository;
mod spec;
mod upload_pack;
mod walk;

use std::{
    ffi::OsStr,
    io::{self, Seek, Write},
    path::Path,
    process::{Output, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::process::Command;

use self::integrity::Integrity;
use crate::{
    fault::Fault,
    system::{
        child::{ChildEnv, ProcessGroup},
        sandbox::Sandbox,
    },
};

pub use self::{
    checkout::Checkout,
    contents::{ExternalContent, LfsFile},
    history::ChangedCommit,
    login::Upstream,
    mirror::{Mirror, Mirrors, Tips},
    pool::{Pool, Reuse},
    repository::{BadLink, Commit, Conflict, Repository},
    spec::{CheckoutRepo, CheckoutSpec, Origin},
};

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The first version of git with `merge-tree --write-tree`.
const MIN_VERSION: (u32, u32) = (2, 38);
/// Parts of git's error output that put the blame on the network, and so give no reason to check the mirror.
const NETWORK_ERRORS: [&str; 4] =
    ["unable to access 'http", "repository 'http", "RPC failed", "could not read Username"];
/// These settings keep git from leaving a process behind, and from running a program that a repository names.
const SETTINGS: [&str; 4] = ["gc.auto=0", "maintenance.auto=false", "core.fsmonitor=false", "core.hooksPath=/dev/null"];

#[derive(Clone)]
pub struct Git {
    /// The full path. Given only a name, the standard library forks the whole server to start the program.
    program: Arc<Path>,
    env: ChildEnv,
    sandbox: Sandbox,
}

/// One git command, and the sandbox that it runs in.
struct GitCommand {
    command: Command,
    sandbox: Sandbox,
    /// The mirror to check for damage if the command fails.
    mirror: Option<Arc<Integrity>>,
}

impl Git {
    pub async fn find(env: ChildEnv, sandbox: Sandbox) -> Result<Self, Fault> {
        let program =
            env.find("git").ok_or_else(|| Fault::broken("there is no git on the server's PATH: install it"))?;
        let git = Self { program: program.into(), env, sandbox };
        let version = text(git.command(Path::new("/"), ["version"])).await?;
        let mut numbers =
            version.trim_start_matches("git version ").split('.').map(|number| number.parse().unwrap_or(0));
        if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < MIN_VERSION {
            return Err(Fault::Broken(format!(
                "{version} is too old: install {}.{} or later",
                MIN_VERSION.0, MIN_VERSION.1
            )));
        }
        Ok(git)
    }

    fn command(&self, dir: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> GitCommand {
        let mut command = self.env.command(&*self.program);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args).current_dir(dir);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        for inherited in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(inherited);
        }
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        GitCommand { command, sandbox: self.sandbox.clone(), mirror: None }
    }

    fn within(&self, sandbox: Sandbox) -> Self {
        Self { sandbox, ..self.clone() }
    }
}

impl GitCommand {
    /// Hides git's configuration. A tree's `.gitattributes` can name any filter that the configuration defines, and git
    /// would run its program.
    fn without_configuration(mut self) -> Self {
        self.command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_ATTR_NOSYSTEM", "1");
        // The default file of attributes lies in the home directory, where a child could have written.
        self.command.env("HOME", "/dev/null");
        for inherited in ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS", "XDG_CONFIG_HOME"] {
            self.command.env_remove(inherited);
        }
        self
    }

    /// Gives a command with `-z --stdin` its records, through a nameless file in `scratch`.
    fn reading<'a>(self, records: impl Iterator<Item = &'a [u8]>, scratch: &Path) -> io::Result<Self> {
        self.with_input(&records.flat_map(|record| record.iter().copied().chain([0])).collect::<Vec<_>>(), scratch)
    }

    fn with_input(mut self, bytes: &[u8], scratch: &Path) -> io::Result<Self> {
        let mut input = tempfile::tempfile_in(scratch)?;
        input.write_all(bytes)?;
        input.rewind()?;
        self.command.stdin(input);
        Ok(self)
    }
}

async fn run(GitCommand { command, sandbox, mirror }: GitCommand) -> Result<Output, Fault> {
    let (child, _group) =
        ProcessGroup::spawn(command, &sandbox).map_err(|error| Fault::outage(format!("cannot start git: {error}")))?;
    let output = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await;
    let output = output.map_err(|_| Fault::outage(format!("git did not finish in {TIMEOUT:?}")))??;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let is_suspicious = !complaint.is_empty() && !NETWORK_ERRORS.iter().any(|words| complaint.contains(words));
    if let Some(mirror) = mirror.filter(|_| !output.status.success() && is_suspicious) {
        mirror.check().await?;
    }
    Ok(output)
}

async fn bytes(command: GitCommand) -> Result<Vec<u8>, Fault> {
    let output = run(command).await?;
    if output.status.success() { Ok(output.stdout) } else { Err(failure(&output)) }
}

async fn text(command: GitCommand) -> Result<String, Fault> {
    Ok(String::from_utf8_lossy(&bytes(command).await?).trim_end().to_owned())
}

fn error_message(output: &Output) -> String {
    format!("git failed: {:.1000}", String::from_utf8_lossy(&output.stderr).trim())
}

fn failure(output: &Output) -> Fault {
    let cause = error_message(output);
    if output.status.code().is_none() || cause.contains("No space left") {
        Fault::outage(cause)
    } else {
        Fault::Broken(cause)
    }
}

/// The records of a command that was given `-z`.
fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}
