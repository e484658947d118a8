//! A plan's turn.

use std::time::Instant;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{badge::Badge, reading};
use crate::{
    app::App,
    artifacts::Contents,
    domain::{
        args::PlanArgs,
        checks::Check,
        desk::PlanFailure,
        gap,
        plan::{Digest, MadePlan, Plan, fingerprint, gist},
        pull::PullRequest,
        queue::{Claim, Job},
        root::{Root, Source},
        status::Stage,
    },
    engine::{Brief, Session, StepError, Workdir, variables},
    fault::Fault,
    git::{Checkout, Reuse},
    handlers::{hooks, survey::govern},
};

pub async fn take_turn(app: &App, claim: &Claim, args: &PlanArgs, stop: &CancellationToken) -> Result<(), Fault> {
    let (root, workdir) = (&claim.run.root, app.workdirs.of_root(&claim.run.pull().repo, &claim.run.root.id));
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let badge = Badge::new(app, &claim.run, root, Stage::Plan, &folder.workdir);
    let work = make(app, claim, root, args, &badge);
    let recorded =
        reading::take_turn(app, claim, &badge, stop, work, |desk, made| desk.finish_plan(claim, made.as_ref())).await;
    folder.release().await;
    recorded
}

/// Plans `root` in the badge's work directory, and stores the artifact. The outer error is an outage.
pub async fn make(
    app: &App,
    claim: &Claim,
    root: &Root,
    args: &PlanArgs,
    badge: &Badge<'_>,
) -> Result<Result<MadePlan, PlanFailure>, Fault> {
    let started = Instant::now();
    let made =
        reading::in_time(app, "plan", badge.during(Box::pin(plan_and_store(app, claim, root, args, badge)))).await?;
    let (rules, result) =
        (app.policy.rules(&claim.run.pull().repo, root), if made.is_ok() { "succeeded" } else { "failed" });
    app.metrics.count_run(&rules, Stage::Plan, result, started.elapsed());
    let made = made.inspect_err(|text| badge.workdir.tell(text)).map_err(PlanFailure::from_text);
    Ok(made.and_then(|made| made.ok_or(PlanFailure::UnusedWorkspace)))
}

/// `None` if the root's workspace is not in use.
async fn plan_and_store(
    app: &App,
    claim: &Claim,
    root: &Root,
    args: &PlanArgs,
    badge: &Badge<'_>,
) -> Result<Option<MadePlan>, StepError> {
    let (id, head, made_at) = (claim.turn.plan(), &claim.run.request.head, Timestamp::now());
    let workdir = badge.workdir;
    let (checkout, mut session) = set_up(app, claim, root, badge).await?;
    let Some(planned) = session.plan(args, &app.vault.keys.current().for_digests()).await? else { return Ok(None) };
    let found = root.planned_at(planned.state.clone(), &planned.workspace);
    let root = if found.state == root.state { found } else { govern(app, claim.run.pull(), found).await? };
    let checks = app.policy.checks(&claim.run.pull().repo, &root);
    // A plan without changes is never applied, but the checks of its code need its values and its modules.
    if planned.tally.is_some() || (claim.run.job != Job::Scan && checks.iter().any(Check::needs_values)) {
        let mut paths = [checkout.changes().await?.written, vec![workdir.saved()]].concat();
        // A step can put the data directory into the run's home or its temporary folder, which the apply gets anew.
        let data_dir = planned.data_dir.canonicalize().ok().filter(|dir| dir.starts_with(workdir.path()));
        paths.extend(data_dir.clone().filter(|dir| !dir.starts_with(workdir.checkout())));
        let providers = data_dir.unwrap_or_else(|| planned.data_dir.clone()).join("providers");
        let contents = Contents { base: workdir.path().to_owned(), paths, providers };
        app.vault.store(id, workdir.fence().clone(), contents).await?;
    }
    if let Some(name) = root.recipe.own_workflow.as_ref().filter(|_| root.twin.is_some()) {
        return Err(StepError::Failed(format!(
            "The state is a protected root's, so the pull request's own workflow {name} cannot be used. Use one of \
             the server's."
        )));
    }
    let (engine, plan_file) = (session.engine_version().clone(), workdir.plan_file());
    let is_passed_over = args.edit().is_none() && root.recipe.workflow.passes_over_the_plan_file();
    let binds_the_apply = plan_file.metadata().is_ok_and(|file| file.len() > 0) && !is_passed_over;
    let gist = planned.changes.as_ref().map(|changes| match planned.has_unknown_parts {
        // Nobody can tell that another plan does the same, so this one equals only itself.
        true => Digest::of([id.to_string()]),
        false => gist(args, &engine, &planned.dependencies, &planned.state, changes),
    });
    let destroyed =
        planned.changes.iter().flatten().filter(|change| change.destroys()).map(|change| change.address.clone());
    let plan = Plan {
        id,
        fingerprint: gist.as_ref().map(|gist| fingerprint(head, gist)),
        gist,
        digest: if binds_the_apply { Some(workdir.digest_of_plan().await?) } else { None },
        head: head.clone(),
        source: root.source.clone(),
        inputs: root.inputs.clone(),
        args: args.clone(),
        engine,
        state: planned.state,
        tally: planned.tally,
        destroyed: destroyed.chain(planned.clues.former_addresses.clone()).collect(),
        workdir: workdir.path().to_owned(),
        made_at,
    };
    let changes = planned.changes.unwrap_or_default();
    Ok(Some(MadePlan { root, plan, outline: planned.outline.told_apart_by(&changes), changes, clues: planned.clues }))
}

/// A new checkout, ready for the engine.
pub async fn set_up<'a>(
    app: &'a App,
    claim: &Claim,
    root: &'a Root,
    badge: &Badge<'a>,
) -> Result<(Checkout, Session<'a>), StepError> {
    let (checkout, mut session) = set_up_without_the_stack(app, claim, root, badge).await?;
    session.generate_stack().await?;
    Ok((checkout, session))
}

/// Generating a stack runs the pull request's code, which must wait until the scanners are done.
pub async fn set_up_without_the_stack<'a>(
    app: &'a App,
    claim: &Claim,
    root: &'a Root,
    badge: &Badge<'a>,
) -> Result<(Checkout, Session<'a>), StepError> {
    let checkout = check_out(app, claim, root, &root.source, badge.workdir).await?;
    let session = session(app, claim, badge, root).await?;
    session.set_up()?;
    if root.recipe.needs_hooks {
        hooks::run_before(app, &seen(app, claim).await?, &claim.run.invocation(), badge.workdir)
            .await?
            .map_err(StepError::Failed)?;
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
) -> Result<Checkout, StepError> {
    // Code that nobody has approved may have run in any checkout of the pool.
    let reuse = if claim.run.writes() { Reuse::Never } else { Reuse::Allowed };
    let checkout = app.check_out(&seen(app, claim).await?, source, workdir, &workdir.checkout(), reuse).await?;
    gap::failure_of(root, &checkout.gaps).map_or(Ok(checkout), |text| Err(StepError::Failed(text)))
}

pub async fn seen(app: &App, claim: &Claim) -> Result<PullRequest, Fault> {
    let seen = app.store.docket(claim.run.pull()).await?.as_of(&claim.run);
    seen.ok_or_else(|| Fault::broken("the pull request has a run, and was never read"))
}

pub async fn session<'a>(
    app: &'a App,
    claim: &Claim,
    badge: &Badge<'a>,
    root: &'a Root,
) -> Result<Session<'a>, StepError> {
    let brief = Brief {
        run: claim.run.id,
        variables: variables::of_the_pull(&seen(app, claim).await?, &claim.run.invocation()),
        module_login: app.module_credentials(&claim.run.pull().repo).await?,
        env: badge.put_on()?,
        secrets: badge.secrets(),
    };
    Session::new(&app.toolbox, badge.workdir, root, brief).await
}
