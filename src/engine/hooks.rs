//! The server's pre-workflow hooks.

use std::io;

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
    for hook in hooks {
        let (dir, log) = (workdir.checkout(), workdir.scratch("hook.log"));
        let (capture, pipe) = Capture::start(&log)?;
        let mut command = env.command(&hook.script.shell);
        command
            .args(custom::arguments(&hook.script))
            .current_dir(&dir)
            .envs(variables)
            .env("DIR", &dir)
            .env("PWD", &dir);
        command.env("OUTPUT_STATUS_FILE", workdir.scratch("hook.status")).stdout(pipe.try_clone()?).stderr(pipe);
        let code = ProcessGroup::run(command).await?.code();
        let excerpt = blocking(move || capture.finish().and_then(|()| Excerpt::of_file(&log, &[]))).await?;
        if code != Some(0) {
            return Ok(Err(format!("{}\n{}", excerpt.text, custom::ending(code))));
        }
    }
    Ok(Ok(()))
}
