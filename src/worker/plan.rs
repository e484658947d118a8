//! A plan's turn.

use std::time::Instant;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{credentials::RunCredentials, reading};
use crate::{
    app::App,
    artifacts::PlanFiles,
    domain::{
        base::Stage,
        decide::{PlanFailure, PlanOutput, forbidden_workflow, new_plan},
        pull::PullRequest,
        records::{Claim, Job},
        rules::Check,
        terraform::{NewPlan, PlanArgs, PlanFile, Root, Source, missing_inputs_message},
    },
    engine::{Session, SessionInput, Workdir, variables},
    fault::{Failure, Fault},
    git::{Checkout, Reuse},
    handlers::{hooks, survey::govern},
};

pub async fn execute(app: &App, claim: &Claim, args: &PlanArgs, stop: &CancellationToken) -> Result<(), Fault> {
    let (root, workdir) = (&claim.run.root, app.workdirs.of_root(&claim.run.subject().repo, &claim.run.root.id));
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let credentials = RunCredentials::new(app, &claim.run, root, Stage::Plan, &folder.workdir);
    let work = make(app, claim, root, args, &credentials);
    let recorded =
        reading::execute(app, claim, &credentials, stop, work, |tx, made| tx.finish_plan(claim, made.as_ref())).await;
    folder.release().await;
    recorded
}

/// Plans `root` in the badge's work directory, and stores the artifact. The outer error is an outage.
pub async fn make(
    app: &App,
    claim: &Claim,
    root: &Root,
    args: &PlanArgs,
    credentials: &RunCredentials<'_>,
) -> Result<Result<NewPlan, PlanFailure>, Fault> {
    let started = Instant::now();
    let made = reading::in_time(
        app,
        "plan",
        credentials.during(Box::pin(plan_and_store(app, claim, root, args, credentials))),
    )
    .await?;
    let (rules, result) =
        (app.config.rules(&claim.run.subject().repo, root), if made.is_ok() { "succeeded" } else { "failed" });
    app.metrics.count_run(&rules, Stage::Plan, result, started.elapsed());
    let made = made.inspect_err(|text| credentials.workdir.append_to_log(text)).map_err(PlanFailure::from_text);
    Ok(made.and_then(|made| made.ok_or(PlanFailure::UnusedWorkspace)))
}

/// `None` if the root's workspace is not in use.
async fn plan_and_store(
    app: &App,
    claim: &Claim,
    root: &Root,
    args: &PlanArgs,
    credentials: &RunCredentials<'_>,
) -> Result<Option<NewPlan>, Failure> {
    let started_at = Timestamp::now();
    let workdir = credentials.workdir;
    let (checkout, mut session) = set_up(app, claim, root, credentials).await?;
    let Some(planned) = session.plan(args, &app.artifacts.keys.current().for_digests()).await? else { return Ok(None) };
    let found = root.planned_at(planned.state.clone(), &planned.workspace);
    let root = if found.state == root.state { found } else { govern(app, claim.run.subject(), found).await? };
    let checks = app.config.checks(&claim.run.subject().repo, &root);
    // A plan without changes is never applied, but the checks of its code need its values and its modules.
    if planned.counts.is_some() || (claim.run.job != Job::Scan && checks.iter().any(Check::needs_values)) {
        let mut paths = [checkout.changes().await?.written, vec![workdir.saved()]].concat();
        // A step can put the data directory into the run's home or its temporary folder, which the apply gets anew.
        let data_dir = planned.data_dir.canonicalize().ok().filter(|dir| dir.starts_with(workdir.path()));
        paths.extend(data_dir.clone().filter(|dir| !dir.starts_with(workdir.checkout())));
        let providers = data_dir.unwrap_or_else(|| planned.data_dir.clone()).join("providers");
        let contents = PlanFiles { base: workdir.path().to_owned(), paths, providers };
        app.artifacts.store(claim.attempt.plan_id(), workdir.sandbox().clone(), contents).await?;
    }
    if let Some(name) = forbidden_workflow(&root) {
        return Err(Failure::User(format!(
            "The state is a protected root's, so the pull request's own workflow {name} cannot be used. Use one of \
             the server's."
        )));
    }
    let has_plan_file = workdir.plan_file().metadata().is_ok_and(|file| file.len() > 0);
    let output = PlanOutput {
        started_at,
        workdir: workdir.path().to_owned(),
        engine: session.engine_version().clone(),
        external_code: planned.external_code,
        state: planned.state,
        summary: planned.counts.into(),
        changes: planned.changes,
        has_unknown_parts: planned.has_unknown_parts,
        file: if has_plan_file { PlanFile::Saved(workdir.digest_of_plan().await?) } else { PlanFile::Absent },
        outline: planned.outline,
        hints: planned.hints,
    };
    Ok(Some(new_plan(claim, root, args, output)))
}

/// A new checkout, ready for the engine.
pub async fn set_up<'a>(
    app: &'a App,
    claim: &Claim,
    root: &'a Root,
    credentials: &RunCredentials<'a>,
) -> Result<(Checkout, Session<'a>), Failure> {
    let (checkout, mut session) = set_up_without_the_stack(app, claim, root, credentials).await?;
    session.generate_stack().await?;
    Ok((checkout, session))
}

/// Generating a stack runs the pull request's code, which must wait until the scanners are done.
pub async fn set_up_without_the_stack<'a>(
    app: &'a App,
    claim: &Claim,
    root: &'a Root,
    credentials: &RunCredentials<'a>,
) -> Result<(Checkout, Session<'a>), Failure> {
    let checkout = check_out(app, claim, root, &root.source, credentials.workdir).await?;
    let session = session(app, claim, credentials, root).await?;
    session.set_up()?;
    if root.setup.needs_hooks {
        hooks::run_before(app, &seen(app, claim).await?, &claim.run.invocation(), credentials.workdir)
            .await?
            .map_err(Failure::User)?;
    }
    Ok((checkout, session))
}

/// Fails if the checkout lacks a submodule or an LFS file that `root` may read.
pub async fn check_out(
    app: &App,
    claim: &Claim,
    root: &Root,
    source: &Source,
    workdir: &Workdir,
) -> Result<Checkout, Failure> {
    // Code that nobody has approved may have run in any checkout of the pool.
    let reuse = if claim.run.writes() { Reuse::Never } else { Reuse::Allowed };
    let checkout = app.check_out(&seen(app, claim).await?, source, workdir, &workdir.checkout(), reuse).await?;
    missing_inputs_message(root, &checkout.missing_paths).map_or(Ok(checkout), |text| Err(Failure::User(text)))
}

pub async fn seen(app: &App, claim: &Claim) -> Result<PullRequest, Fault> {
    let seen = app.store.subject(claim.run.subject()).await?.pull_for_run(&claim.run);
    seen.ok_or_else(|| Fault::broken("the pull request has a run, and was never read"))
}

pub async fn session<'a>(
    app: &'a App,
    claim: &Claim,
    credentials: &RunCredentials<'a>,
    root: &'a Root,
) -> Result<Session<'a>, Failure> {
    let input = SessionInput {
        run: claim.run.id,
        variables: variables::for_pull(&seen(app, claim).await?, &claim.run.invocation()),
        module_login: app.module_credentials(&claim.run.subject().repo).await?,
        env: credentials.install()?,
        secrets: credentials.secrets(),
    };
    Session::new(&app.engine_tools, credentials.workdir, root, input).await
}
