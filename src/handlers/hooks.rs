//! Running the server's pre-workflow hooks on a tree, which may write its configuration.

use crate::{
    app::App,
    config,
    domain::{args::PlanArgs, names::Sha, pull::PullRequest, report::Unplannable, workflow::Hook},
    engine::{Workdir, run_hooks, variables},
    fault::Fault,
    git::{Checkout, Repository},
};

/// What the hooks have left of the tree.
pub struct Hooked {
    pub file: Option<Vec<u8>>,
    pub made_other_files: bool,
}

/// A hook that only plans get still runs before an apply, which needs the same configuration.
pub fn due<'a>(app: &'a App, pull: &'a PullRequest, command: &str) -> Vec<&'a Hook> {
    app.policy.of(&pull.id.repo).hooks(&["plan", command])
}

/// In a checkout of its own.
pub async fn try_out(
    app: &App,
    pull: &PullRequest,
    command: &str,
    mirror: &Repository,
    commit: &Sha,
) -> Result<Result<Hooked, Unplannable>, Fault> {
    let (_removed_when_dropped, workdir) = app.workdirs.temporary()?;
    let checkout = Checkout::create(mirror, commit, workdir.checkout()).await?;
    if let Err(text) = run(app, pull, command, &workdir).await? {
        return Ok(Err(Unplannable::HookFailed { text }));
    }
    let path = workdir.checkout().join(app.policy.of(&pull.id.repo).file().segments().collect::<std::path::PathBuf>());
    let file = path.symlink_metadata().is_ok_and(|found| found.is_file()).then(|| config::read_file(&path)).transpose();
    let made_other_files = checkout.additions().await?.iter().any(|added| *added != path);
    Ok(Ok(Hooked { file: file.map_err(Fault::broken)?, made_other_files }))
}

/// The error is a failed hook's output, on a server that does not go on after one.
pub async fn run(app: &App, pull: &PullRequest, command: &str, workdir: &Workdir) -> Result<Result<(), String>, Fault> {
    let mut variables = variables::of_the_pull(pull, None, &PlanArgs::default());
    variables.insert("COMMAND_NAME".to_owned(), command.to_owned());
    let hooks = due(app, pull, command);
    let ran =
        tokio::time::timeout(app.server.plan_timeout, run_hooks(&app.engines.env, &hooks, workdir, &variables)).await;
    Ok(match ran.unwrap_or_else(|_| Ok(Err("The hook took longer than a plan may.".to_owned())))? {
        Err(output) if !app.policy.planning.hooks_must_pass => {
            tracing::warn!(output, "a pre-workflow hook failed, and the command goes on");
            Ok(())
        }
        result => result,
    })
}
