//! Rebuilding a plan's work directory as it was when the plan was made.

use super::{
    credentials::RunCredentials,
    plan::{check_out, session},
};
use crate::{
    app::App,
    domain::{
        records::Claim,
        terraform::{Plan, PlanFile},
    },
    engine::Session,
    fault::{Failure, Fault},
    git::Checkout,
};

pub enum Unrestored {
    /// It is missing, or is not what was stored.
    Artifact(String),
    Step(Failure),
}

impl<E: Into<Failure>> From<E> for Unrestored {
    fn from(error: E) -> Self {
        Self::Step(error.into())
    }
}

pub async fn restore<'a>(
    app: &'a App,
    claim: &'a Claim,
    plan: &Plan,
    credentials: &RunCredentials<'a>,
) -> Result<(Checkout, Session<'a>), Unrestored> {
    let workdir = credentials.workdir;
    let checkout = check_out(app, claim, &claim.run.root, &plan.source, workdir).await?;
    let mut session = session(app, claim, credentials, &claim.run.root).await?;
    session.set_up()?;
    let restored = async {
        app.artifacts.restore(plan.id, workdir.sandbox().clone(), workdir.path().to_owned()).await?;
        match plan.file {
            PlanFile::Saved(_) => Ok(PlanFile::Saved(workdir.digest_of_plan().await?)),
            PlanFile::Absent => Ok(PlanFile::Absent),
        }
    };
    match restored.await {
        Ok(file) if file == plan.file => session.adopt_stored_plan().await?,
        Ok(_) => return Err(Unrestored::Artifact("its digest is not the one on record".to_owned())),
        Err(Fault::Broken(cause)) => return Err(Unrestored::Artifact(cause)),
        Err(outage) => return Err(outage.into()),
    }
    Ok((checkout, session))
}
