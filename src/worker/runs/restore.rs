//! Rebuilds a plan's folder as it was when the plan was made.

use super::{Runner, context::RunContext, read_only::blame_the_disk};
use crate::{
    domain::terraform::{Plan, PlanFile},
    engine::Session,
    fault::{Failure, Fault},
    git::Checkout,
};

pub enum RestoreError {
    /// The artifact is missing, or is not what was stored.
    Artifact(String),
    /// The checkout or the engine could not be set up.
    Setup(String),
}

impl Runner {
    pub(super) async fn restore<'a>(
        &self,
        context: &RunContext<'a>,
        plan: &Plan,
    ) -> Result<(Checkout, Session<'a>), Failure<RestoreError>> {
        let workdir = context.workdir;
        let setup_failed = |failure| blame_the_disk(workdir, failure).map_user(RestoreError::Setup);
        let bad_artifact = |cause| blame_the_disk(workdir, Failure::User(cause)).map_user(RestoreError::Artifact);
        let (checkout, mut session) = context.check_out(&plan.source).await.map_err(setup_failed)?;
        let restored = async {
            self.artifacts.restore(plan.id, workdir.sandbox().clone(), workdir.path().to_owned()).await?;
            match plan.file {
                PlanFile::Saved(_) => Ok(PlanFile::Saved(workdir.digest_of_plan().await?)),
                PlanFile::Absent => Ok(PlanFile::Absent),
            }
        };
        match restored.await {
            Ok(file) if file == plan.file => session.adopt_stored_plan().await.map_err(setup_failed)?,
            Ok(_) => return Err(bad_artifact("its digest is not the one on record".to_owned())),
            Err(Fault::Broken(cause)) => return Err(bad_artifact(cause)),
            Err(outage) => return Err(outage.into()),
        }
        Ok((checkout, session))
    }
}
