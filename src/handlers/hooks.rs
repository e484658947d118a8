//! Running the server's hooks on a tree. Those that come before a command may write its configuration.

use crate::{
    app::App,
    config,
    domain::{
        command::{CommandName, Invocation},
        pull::PullRequest,
        records::{PostHookInput, Unplannable},
        terraform::{Hook, HookResult, HookTime, Source, Variables},
    },
    engine::{Workdir, run_hooks, variables},
    fault::{Failure, Fault},
    git::Reuse,
};

/// What the hooks have left of the tree.
pub struct Hooked {
    pub file: Option<Vec<u8>>,
    pub made_other_files: bool,
    pub hooks: HookResult,
}

/// A hook that only plans get still runs before an apply, which needs the same configuration.
pub fn due_before<'a>(app: &'a App, pull: &'a PullRequest, invocation: &Invocation) -> Vec<&'a Hook> {
    app.config.for_repo(&pull.id.repo).hooks(HookTime::Before, &[CommandName::Plan, invocation.command])
}

/// In a checkout of its own.
pub async fn try_out(
    app: &App,
    pull: &PullRequest,
    invocation: &Invocation,
    source: &Source,
) -> Result<Result<Hooked, Unplannable>, Fault> {
    let folder = app.temporary_folder().await?;
    let workdir = &folder.workdir;
    let checkout = app.check_out(pull, source, workdir, &workdir.checkout(), Reuse::Allowed).await?;
    let hooks = match run_before(app, pull, invocation, workdir).await? {
        Ok(result) => result,
        Err(text) => return Ok(Err(Unplannable::HookFailed { text })),
    };
    let path =
        workdir.checkout().join(app.config.for_repo(&pull.id.repo).file().segments().collect::<std::path::PathBuf>());
    let read = || workdir.sandbox().inside(|| config::read_file(&path).map_err(std::io::Error::other));
    let file = workdir.is_checked_out_file(&path).then(read).transpose();
    let changes = checkout.changes().await?;
    let made_other_files = changes.has_deletions || changes.written.iter().any(|written| *written != path);
    folder.release().await;
    Ok(Ok(Hooked { file: file.map_err(Fault::broken)?, made_other_files, hooks }))
}

/// The error is the text for the pull request, on a server that does not go on after a failed hook. It leaves out the
/// hook's output, in which nothing tells a secret from the rest.
pub async fn run_before(
    app: &App,
    pull: &PullRequest,
    invocation: &Invocation,
    workdir: &Workdir,
) -> Result<Result<HookResult, String>, Fault> {
    let variables = variables::for_pull(pull, invocation);
    let Err(output) = run(app, pull, &due_before(app, pull, invocation), workdir, variables).await? else {
        return Ok(Ok(HookResult::Passed));
    };
    tracing::warn!(output, "a pre-workflow hook failed");
    Ok(match app.config.planning.hooks_must_pass {
        true => Err("A pre-workflow hook has failed, and its output is in the server's log.".to_owned()),
        false => Ok(HookResult::Failed),
    })
}

pub async fn run_after(app: &App, input: &PostHookInput, workdir: &Workdir) -> Result<Result<(), String>, Fault> {
    let PostHookInput { pull, invocation, has_errors, .. } = input;
    let mut variables = variables::for_pull(pull, invocation);
    variables.insert("COMMAND_HAS_ERRORS".to_owned(), has_errors.to_string());
    run(
        app,
        pull,
        &app.config.for_repo(&pull.id.repo).hooks(HookTime::After, &[invocation.command]),
        workdir,
        variables,
    )
    .await
}

async fn run(
    app: &App,
    pull: &PullRequest,
    hooks: &[&Hook],
    workdir: &Workdir,
    mut variables: Variables,
) -> Result<Result<(), String>, Fault> {
    variables.extend(app.module_credentials(&pull.id.repo).await?);
    let ran =
        tokio::time::timeout(app.server.plan_timeout, run_hooks(&app.engine_tools.env, hooks, workdir, &variables))
            .await;
    match ran.unwrap_or_else(|_| Err(Failure::User("The hook took longer than a plan may.".to_owned()))) {
        Ok(()) => Ok(Ok(())),
        Err(Failure::User(output)) => Ok(Err(output)),
        Err(Failure::Fault(fault)) => Err(fault),
    }
}
