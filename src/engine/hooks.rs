//! The server's own scripts: hooks, and the check of a person's teams.

use std::{io, process::Stdio};

use super::{Workdir, capture::Capture, custom, excerpt::Excerpt, secrets::Masks};
use crate::{
    child::{ChildEnv, ProcessGroup},
    domain::{state::Variables, text::clip, workflow::Hook},
    fault::blocking,
};

const LONGEST_OUTPUT: usize = 60_000;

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
        blocking(move || capture.finish()).await?;
        if code != Some(0) {
            // A hook belongs to no root, whose code would tell which variables are sensitive. So all of them count.
            let values = env.variables().into_iter().filter(|(name, _)| name.starts_with("TF_VAR_"));
            let masks = Masks::new(&values.map(|(_, value)| value).collect())?;
            let output = blocking(move || Excerpt::unmasked(io::BufReader::new(log))).await?.text;
            return Ok(Err(format!("{}\n{}", clip(&masks.mask(&output), LONGEST_OUTPUT), custom::ending(code))));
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
