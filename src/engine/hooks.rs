//! Running the server's own scripts: workflow hooks, and the `team_authz` script.

use std::{io, path::Path, process::Stdio};

use super::{
    Secrets, Workdir,
    inputs::values,
    output::{capture::Capture, excerpt::Excerpt},
    secrets::SecretMatcher,
    steps::custom,
};
use crate::{
    domain::{
        base::truncate_middle,
        terraform::{Hook, Variables},
    },
    fault::{Failure, blocking},
    system::child::{ChildEnv, ProcessGroup},
};

const MAX_OUTPUT_BYTES: usize = 60_000;

/// Runs `hooks` at the top of the checkout, until one fails. The failure holds the output of that hook.
///
/// Hooks get no role, so they keep the server's own credentials even in the folder of a run that has a role.
pub async fn run_hooks(
    env: &ChildEnv,
    hooks: &[Hook],
    workdir: &Workdir,
    variables: &Variables,
) -> Result<(), Failure> {
    let Some(hook_dir) = workdir.with_the_servers_credentials()? else {
        return run_in(&workdir.checkout(), &workdir.environment(env)?, hooks, workdir, variables).await;
    };
    let _removal = Removal(&hook_dir);
    // The hooks keep the run's `TMPDIR`, because leftover processes are found by that variable.
    let env = hook_dir.environment(env)?.changed([("TMPDIR", workdir.create_tmpdir()?.to_str())]);
    let result = run_in(&workdir.checkout(), &env, hooks, &hook_dir, variables).await;
    hook_dir.remove().await;
    if hook_dir.path().try_exists()? {
        return Err(io::Error::other("cannot remove the hooks' home, which holds the server's credentials").into());
    }
    result
}

/// Removes the hooks' folder even if the hooks time out, because the plan can continue after a timeout.
struct Removal<'a>(&'a Workdir);

impl Drop for Removal<'_> {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(self.0.path());
    }
}

async fn run_in(
    dir: &Path,
    env: &ChildEnv,
    hooks: &[Hook],
    workdir: &Workdir,
    variables: &Variables,
) -> Result<(), Failure> {
    for hook in hooks {
        let log = workdir.scratch("hook.log");
        let (capture, pipe) = Capture::start(workdir.create(&log)?)?;
        let mut command = env.command(&hook.script.shell);
        command.args(custom::arguments(&hook.script)).current_dir(dir).envs(variables).env("DIR", dir).env("PWD", dir);
        command.env("OUTPUT_STATUS_FILE", workdir.scratch("hook.status")).stdout(pipe.try_clone()?).stderr(pipe);
        let code = ProcessGroup::run(command, workdir.sandbox()).await?.code();
        let log = workdir.open(&log)?;
        blocking(move || capture.finish()).await?;
        if code != Some(0) {
            // A hook belongs to no root, so no code says which variables are sensitive. Therefore all are redacted.
            let secrets: Secrets = values::in_environment(&env.variables()).map(|(_, text)| text).collect();
            let matcher = SecretMatcher::new(&secrets)?;
            let output = blocking(move || Excerpt::unredacted(io::BufReader::new(log))).await?.text;
            let redacted = matcher.redact(&output);
            let shown = truncate_middle(&redacted, MAX_OUTPUT_BYTES);
            return Err(Failure::User(format!("{shown}\n{}", custom::describe_exit(code))));
        }
    }
    Ok(())
}

/// Returns whether the `team_authz` script succeeds and prints `pass` as its last line. No shell expands `args`.
pub async fn run_authz_script(
    env: &ChildEnv,
    script: &str,
    args: &[String],
    variables: &Variables,
    workdir: &Workdir,
) -> io::Result<bool> {
    let log = workdir.scratch("verdict");
    let (capture, pipe) = Capture::start(workdir.create(&log)?)?;
    let mut command = workdir.environment(env)?.command("sh");
    command
        .args(["-c", &format!("{} \"$@\"", script.trim_end()), "sh"])
        .args(args)
        .envs(variables)
        .stdout(pipe)
        .stderr(Stdio::null());
    let status = ProcessGroup::run(command, workdir.sandbox()).await?;
    let log = workdir.open(&log)?;
    let output = blocking(move || capture.finish().and_then(|()| custom::read_output(log))).await?;
    Ok(status.success()
        && output.trim_end().lines().last().is_some_and(|last| last.trim().eq_ignore_ascii_case("pass")))
}
