//! Starting child processes. They get the server's environment without the bot's own settings and secrets.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use rustix::process::{Pid, Signal, kill_process_group, setpriority_pgrp};
use secrecy::{ExposeSecret, SecretString};
use tokio::process::{Child, Command};

use super::sandbox::Sandbox;
use crate::domain::terraform::Variables;

/// Variables with these prefixes are the bot's settings, in order of precedence.
pub const SETTING_PREFIXES: [&str; 2] = ["PLANGATE_", "ATLANTIS_"];
/// A secret shorter than this turns up inside other values by chance, so only an equal value counts as a copy.
const MIN_DISTINCTIVE_BYTES: usize = 12;
const NICENESS: i32 = 10;
/// The highest score, so that a machine out of memory kills a plan, which can be made again, and not an apply or the
/// server.
const OOM_SCORE_ADJUSTMENT: &str = "1000";

#[derive(Clone)]
pub struct ChildEnv(Arc<BTreeMap<OsString, OsString>>);

impl ChildEnv {
    /// A variable that repeats one of `secrets`, as `GITHUB_TOKEN` often does, is withheld too.
    pub fn new(server: impl IntoIterator<Item = (OsString, OsString)>, secrets: &[SecretString]) -> Self {
        let is_inherited = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            if SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                return false;
            }
            let leaks =
                |secret: &str| value == secret || (secret.len() >= MIN_DISTINCTIVE_BYTES && value.contains(secret));
            let leaks = secrets.iter().map(ExposeSecret::expose_secret).any(leaks);
            if leaks {
                tracing::warn!(variable = %name, "this variable is withheld from git and the engine, because it holds one of the bot's secrets");
            }
            !leaks
        };
        Self(Arc::new(server.into_iter().filter(is_inherited).collect()))
    }

    /// Returns a copy with each of `changes` set, or removed if its value is `None`.
    pub fn changed<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let mut variables = (*self.0).clone();
        for (name, value) in changes {
            match value {
                Some(value) => variables.insert(name.into(), value.into()),
                None => variables.remove(OsStr::new(name)),
            };
        }
        Self(Arc::new(variables))
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn path(&self) -> impl Iterator<Item = PathBuf> {
        self.get("PATH").into_iter().flat_map(std::env::split_paths)
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH"), "/").ok()
    }

    pub fn variables(&self) -> Variables {
        self.0.iter().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())).collect()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.0.iter()).stdin(Stdio::null());
        command
    }
}

pub fn spawn(command: &mut Command, sandbox: &Sandbox) -> std::io::Result<Child> {
    let runtime = tokio::runtime::Handle::current();
    sandbox.inside(|| {
        let _entered = runtime.enter();
        command.spawn()
    })
}

/// Kills a child and all that it started when dropped, so that dropping a future stops its work.
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// Runs `command` to its end, and kills what it leaves running. The child has a lower priority than the server,
    /// which must answer webhooks on a busy machine too.
    pub async fn run(command: Command, sandbox: &Sandbox) -> std::io::Result<ExitStatus> {
        let (mut child, group) = Self::spawn(command, sandbox)?;
        // This fails only if the child has ended, or if the server's priority is even lower.
        _ = group.0.map(|leader| setpriority_pgrp(Some(leader), NICENESS));
        child.wait().await
    }

    pub fn spawn(mut command: Command, sandbox: &Sandbox) -> std::io::Result<(Child, Self)> {
        let child = spawn(command.process_group(0), sandbox)?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        child.id().inspect(|id| raise_oom_score(*id));
        Ok((child, Self(leader)))
    }
}

/// Does nothing if the child has ended, or if there is no `/proc`.
fn raise_oom_score(child: u32) {
    // The file belongs to root until the child's `exec` is complete, which can be a moment after `spawn` has returned.
    for _ in 0..5 {
        match std::fs::write(format!("/proc/{child}/oom_score_adj"), OOM_SCORE_ADJUSTMENT) {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            _ => return,
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Usually the group is empty by now, and the call fails.
        let _ = self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_get_neither_settings_nor_copies_of_secrets() {
        let server = [
            ("AWS_REGION", "eu-west-1"),
            ("TF_VAR_x", "hook"),
            ("WEBHOOK_NAME", "webhook"),
            ("PLANGATE_PORT", "1"),
            ("ATLANTIS_GH_TOKEN", "a-long-forge-token"),
            ("CLONE_URL", "https://bot:a-long-forge-token@host/"),
        ];
        let env = ChildEnv::new(
            server.map(|(name, value)| (name.into(), value.into())),
            &["a-long-forge-token".into(), "hook".into()],
        );
        assert_eq!(env.variables().into_keys().collect::<Vec<_>>(), ["AWS_REGION", "WEBHOOK_NAME"]);
    }
}
