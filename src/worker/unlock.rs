//! The turn of a `/force-unlock`.

use tokio_util::sync::CancellationToken;

use super::{
    badge::Badge,
    plan::{check_out, session},
    reading, record,
};
use crate::{
    app::App,
    domain::{board::Retry, command::LockId, queue::Claim},
    engine::StepError,
    fault::Fault,
};

pub async fn take_turn(app: &App, claim: &Claim, lock: &LockId, stop: &CancellationToken) -> Result<(), Fault> {
    let (root, workdir) = (&claim.run.root, app.workdirs.of_root(&claim.run.pull().repo, &claim.run.root.id));
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let badge = Badge::new(app, &claim.run, root, claim.run.job.phase(), &folder.workdir);
    let unlock = async {
        check_out(app, claim, root, &root.source, &folder.workdir).await?;
        let mut session = session(app, claim, &badge, root).await?;
        session.set_up()?;
        session.force_unlock(lock).await
    };
    let timed_out =
        |_| Err(StepError::Failed("The engine did not answer in the time that a plan may take.".to_owned()));
    let outcome = tokio::time::timeout(app.server.plan_timeout, unlock).await.unwrap_or_else(timed_out);
    folder.release().await;
    record(app, claim, |desk| match &outcome {
        Ok(()) => desk.finish_force_unlock(claim, lock, Ok(())),
        Err(StepError::Failed(text) | StepError::Fault(Fault::Broken(text))) => {
            desk.finish_force_unlock(claim, lock, Err(text))
        }
        Err(StepError::Fault(outage)) => desk.board.give_back(claim, Retry::AfterOutage(outage.to_string())),
    })
    .await
}
