//! Sets up a run's folder: its checkout, its credentials, its pre-workflow hooks and the engine's session.

use std::sync::Arc;

use super::credentials::RunCredentials;
use crate::{
    config::LiveConfig,
    credentials::issuer::Issuer,
    domain::{
        base::Stage,
        pull::PullRequest,
        records::{Claim, Job},
        terraform::{Root, Source, missing_inputs_message},
    },
    engine::{EngineTools, Session, SessionInput, Workdir, variables},
    fault::{Failure, Fault},
    git::{Checkout, Reuse},
    lookup::{Checkouts, Hooks},
    store::Store,
};

/// What it takes to get from a claimed run to a session of the engine.
pub struct SessionFactory {
    pub config: LiveConfig,
    pub store: Arc<Store>,
    pub engine_tools: Arc<EngineTools>,
    pub issuer: Option<Arc<Issuer>>,
    pub checkouts: Arc<Checkouts>,
    pub hooks: Arc<Hooks>,
}

/// One attempt at a run, in its reserved folder and with the credentials of one stage.
pub(super) struct RunContext<'a> {
    factory: &'a SessionFactory,
    pub claim: &'a Claim,
    /// The claim's root, or in a replan that root as it is now.
    pub root: &'a Root,
    pub workdir: &'a Workdir,
    pub credentials: RunCredentials<'a>,
}

impl SessionFactory {
    pub(super) fn context<'a>(
        &'a self,
        claim: &'a Claim,
        root: &'a Root,
        stage: Stage,
        workdir: &'a Workdir,
    ) -> RunContext<'a> {
        let credentials =
            RunCredentials::new(&self.config.current(), self.issuer.as_deref(), &claim.run, root, stage, workdir);
        RunContext { factory: self, claim, root, workdir, credentials }
    }
}

impl<'a> RunContext<'a> {
    /// Makes a new checkout, and a session that is ready to plan in it.
    pub async fn set_up(&self) -> Result<(Checkout, Session<'a>), Failure> {
        let (checkout, mut session) = self.set_up_without_stack().await?;
        session.generate_stack().await?;
        Ok((checkout, session))
    }

    /// Generating a Terragrunt stack runs the pull request's code, which must wait until the scanners are done.
    pub async fn set_up_without_stack(&self) -> Result<(Checkout, Session<'a>), Failure> {
        let (checkout, session) = self.check_out(&self.root.source).await?;
        if self.root.setup.needs_hooks {
            self.factory.hooks.run_pre_hooks(&self.pull().await?, &self.claim.run.invocation(), self.workdir).await?;
        }
        Ok((checkout, session))
    }

    /// Checks out `source`, and opens a session there without running hooks. This fails if the checkout lacks a
    /// submodule or an LFS file that the root may read.
    pub async fn check_out(&self, source: &Source) -> Result<(Checkout, Session<'a>), Failure> {
        let run = &self.claim.run;
        // Code that nobody has approved may have run in any other checkout of the pool.
        let reuse = match run.job {
            Job::Apply(_) => Reuse::AppliesOf(
                run.request.id,
                self.factory.config.current().rules(&run.subject().repo, self.root).environment().cloned(),
            ),
            Job::ForceUnlock(..) => Reuse::Never,
            Job::Plan(_) | Job::CheckCode | Job::CheckPlan(_) | Job::Scan => Reuse::Any,
        };
        let pull = self.pull().await?;
        let checkout =
            self.factory.checkouts.check_out(&pull, source, self.workdir, &self.workdir.checkout(), reuse).await?;
        if let Some(text) = missing_inputs_message(self.root, &checkout.missing_paths) {
            return Err(Failure::User(text));
        }
        let session = self.session().await?;
        session.set_up()?;
        Ok((checkout, session))
    }

    /// Installs the run's credentials, and opens a session in the folder as it is.
    pub async fn session(&self) -> Result<Session<'a>, Failure> {
        let SessionFactory { config, engine_tools, checkouts, .. } = self.factory;
        let run = &self.claim.run;
        let input = SessionInput {
            forges: checkouts.forges.clone(),
            run: run.id,
            repo: run.subject().repo.clone(),
            variables: variables::for_pull(
                &config.current().repo_names.in_current_repo(&self.pull().await?),
                &run.invocation(),
            ),
            module_login: checkouts.module_credentials(&run.subject().repo).await?,
            env: self.credentials.install(&engine_tools.env)?,
            secrets: self.credentials.secrets(),
        };
        Session::new(engine_tools, self.workdir, self.root, input).await
    }

    /// Returns the run's pull request as the database has it.
    pub async fn pull(&self) -> Result<PullRequest, Fault> {
        let run = &self.claim.run;
        let pull = self.factory.store.subject(run.subject()).await?.pull_for_run(run);
        pull.ok_or_else(|| Fault::broken("the run's pull request is not in the database"))
    }
}
