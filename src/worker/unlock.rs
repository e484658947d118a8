//! The turn of a `/force-unlock`.

use tokio_util::sync::CancellationToken;

use super::{
    credentials::RunCredentials,
    plan::{check_out, session},
    reading, record,
};
use crate::{
    app::App,
    domain::{command::LockId, decide::Retry, records::Claim},
    fault::{Failure, Fault},
};

pub async fn execute(app: &App, claim: &Claim, lock: &LockId, stop: &CancellationToken) -> Result<(), Fault> {
    let (root, workdir) = (&claim.run.root, app.workdirs.of_root(&claim.run.subject().repo, &claim.run.root.id));
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let credentials = RunCredentials::new(app, &claim.run, root, claim.run.job.stage(), &folder.workdir);
    let unlock = async {
        check_out(app, claim, root, &root.source, &folder.workdir).await?;
        let mut session = session(app, claim, &credentials, root).await?;
        session.set_up()?;
        session.force_unlock(lock).await
    };
    let timed_out = |_| Err(Failure::User("The engine did not answer in the time that a plan may take.".to_owned()));
    let outcome = tokio::time::timeout(app.server.plan_timeout, unlock).await.unwrap_or_else(timed_out);
    folder.release().await;
    record(app, claim, |tx| match &outcome {
        Ok(()) => tx.finish_force_unlock(claim, lock, Ok(())),
        Err(Failure::User(text) | Failure::Fault(Fault::Broken(text))) => {
            tx.finish_force_unlock(claim, lock, Err(text))
        }
        Err(Failure::Fault(outage)) => tx.queue_tx.requeue(claim, Retry::AfterOutage(outage.to_string())),
    })
    .await
}
