//! Plans a root, and stores the plan's artifact.

use super::states::ComparedRoot;
use std::{path::Path, time::Instant};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Runner, context::RunContext};
use crate::{
    artifacts::PlanFiles,
    domain::{
        base::Stage,
        decide::{PlanFailure, PlanOutput, forbidden_workflow, new_plan},
        records::{Claim, Job, RootEntry, Run, SubjectState},
        rules::Check,
        terraform::{NewPlan, PlanArgs, PlanFile},
    },
    fault::{Failure, Fault, split},
    git::Checkout,
};

impl Runner {
    pub async fn plan(&self, claim: &Claim, args: &PlanArgs, stop: &CancellationToken) -> Result<(), Fault> {
        let root = &claim.run.root;
        let workdir = self.workdirs.of_root(&claim.run.subject().repo, &root.id);
        let Some(folder) = self.reserve_or_requeue(claim, workdir, stop).await? else { return Ok(()) };
        let context = self.sessions.context(claim, root, Stage::Plan, &folder.workdir);
        let work = async { split(self.make_plan(&context, args).await) };
        let recorded = self.run_and_record(&context, stop, work, |tx, made| tx.finish_plan(claim, made.as_ref())).await;
        let lacks_spare = self.sessions.checkouts.pool.lacks_spare_for(&folder.workdir.checkout());
        folder.release().await;
        if lacks_spare && let Ok(subject) = self.store.subject(claim.run.subject()).await {
            self.prepare_spare(&subject, &claim.run);
        }
        recorded
    }

    /// Starts to write a checkout for the apply, if the run's root has a plan that this server may be asked to apply.
    fn prepare_spare(&self, subject: &SubjectState, run: &Run) {
        let rules = self.config.current().rules(&subject.id.repo, &run.root);
        let plan = subject.entries.get(&run.root.id).and_then(RootEntry::plan).filter(|plan| plan.has_changes());
        if let (Some(plan), Some(pull)) = (plan, subject.pull_for_run(run))
            && self.role.handles(Stage::Apply, rules.environment())
        {
            let (checkouts, source) = (self.sessions.checkouts.clone(), plan.source.clone());
            tokio::spawn(async move {
                if let Err(fault) = checkouts.prepare_spare(&pull, &source).await {
                    tracing::warn!(%fault, "cannot prepare a checkout, so the apply will write its own");
                }
            });
        }
    }

    /// Plans the context's root within the time limit, and stores the artifact. A fault is always an outage.
    pub(super) async fn make_plan(
        &self,
        context: &RunContext<'_>,
        args: &PlanArgs,
    ) -> Result<NewPlan, Failure<PlanFailure>> {
        let started = Instant::now();
        let work = context.credentials.renew_during(Box::pin(self.plan_and_store(context, args)));
        let made = split(self.with_timeout(context.workdir, "plan", work).await)?;
        let rules = self.config.current().rules(&context.claim.run.subject().repo, context.root);
        let result = if made.is_ok() { "succeeded" } else { "failed" };
        self.metrics.count_run(&rules, Stage::Plan, result, started.elapsed());
        match made {
            Ok(Some(made)) => Ok(made),
            Ok(None) => Err(Failure::User(PlanFailure::UnusedWorkspace)),
            Err(text) => {
                context.workdir.append_to_log(&text);
                Err(Failure::User(PlanFailure::from_text(text)))
            }
        }
    }

    /// Returns `None` if the root's workspace is not in use.
    async fn plan_and_store(&self, context: &RunContext<'_>, args: &PlanArgs) -> Result<Option<NewPlan>, Failure> {
        let RunContext { claim, workdir, .. } = *context;
        let started_at = Timestamp::now();
        let (checkout, mut session) = context.set_up().await?;
        let Some(planned) = session.plan(args, &self.artifacts.keys.current().for_digests()).await? else {
            return Ok(None);
        };
        let compared = Box::pin(self.compare_states(context, &planned.report, planned.counts.is_some()));
        let ComparedRoot { root, base_state, owed } = compared.await?;
        let checks = self.config.current().checks(&claim.run.subject().repo, &root);
        // A plan without changes is never applied, but the checks of its code need its values and its modules.
        if planned.counts.is_some() || (claim.run.job != Job::Scan && checks.iter().any(Check::needs_values)) {
            self.store_artifact(context, &checkout, &planned.data_dir).await?;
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
            state: planned.report.location,
            summary: planned.counts.into(),
            changes: planned.changes,
            has_unknown_parts: planned.has_unknown_parts,
            file: if has_plan_file { PlanFile::Saved(workdir.digest_of_plan().await?) } else { PlanFile::Absent },
            outline: planned.outline,
            hints: planned.hints,
            base_state,
            owed,
        };
        Ok(Some(new_plan(claim, root, args, output)))
    }

    /// Stores the plan file, and every file that the run has written into its checkout or its data directory.
    async fn store_artifact(
        &self,
        context: &RunContext<'_>,
        checkout: &Checkout,
        data_dir: &Path,
    ) -> Result<(), Fault> {
        let workdir = context.workdir;
        let mut paths = checkout.changes().await?.written;
        paths.push(workdir.saved());
        // A step can put the data directory into the run's home or its temporary folder, which the apply gets anew.
        let in_workdir = data_dir.canonicalize().ok().filter(|dir| dir.starts_with(workdir.path()));
        if let Some(dir) = &in_workdir
            && !dir.starts_with(workdir.checkout())
        {
            paths.push(dir.clone());
        }
        let providers = in_workdir.as_deref().unwrap_or(data_dir).join("providers");
        let files = PlanFiles { base: workdir.path().to_owned(), paths, providers };
        self.artifacts.store(context.claim.attempt.plan_id(), workdir.sandbox().clone(), files).await
    }
}
