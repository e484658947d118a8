//! The server's own scripts: hooks, and the check of a person's teams.

use std::{io, process::Stdio};

use super::{Workdir, capture::Capture, custom, excerpt::Excerpt};
use crate::{
    child::{ChildEnv, ProcessGroup},
    domain::{state::Variables, workflow::Hook},
    fault::blocking,
};

/// Runs them at the top of the checkout, until one fails. Returns that one's output.
pub async fn run_hooks(
    env: &ChildEnv,
    hooks: &[&Hook],
    workdir: &Workdir,
    variables: &Variables,
) -> io::Result<Result<(), String>> {
    let env = workdir.environment(env)?;
    for hook in hooks {
        let (dir, log) = (workdir.checkout(), workdir.scratch("hook.log"));
        let (capture, pipe) = Capture::start(workdir.create(&log)?)?;
        let mut command = env.command(&hook.script.shell);
        command
            .args(custom::arguments(&hook.script))
            .current_dir(&dir)
            .envs(variables)
            .env("DIR", &dir)
            .env("PWD", &dir);
        command.env("OUTPUT_STATUS_FILE", workdir.scratch("hook.status")).stdout(pipe.try_clone()?).stderr(pipe);
        let code = ProcessGroup::run(command, workdir.fence()).await?.code();
        let log = workdir.open(&log)?;
        let excerpt = blocking(move || capture.finish().and_then(|()| Excerpt::of_file(log, &[]))).await?;
        if code != Some(0) {
            return Ok(Err(format!("{}\n{}", excerpt.text, custom::ending(code))));
        }
    }
    Ok(Ok(()))
}

/// Whether `team_authz` succeeds, with `pass` as its last line. No shell reads `args`.
pub async fn passes(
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
    let status = ProcessGroup::run(command, workdir.fence()).await?;
    let log = workdir.open(&log)?;
    let said = blocking(move || capture.finish().and_then(|()| custom::read_output(log))).await?;
    Ok(status.success() && said.trim_end().lines().last().is_some_and(|last| last.trim().eq_ignore_ascii_case("pass")))
}
