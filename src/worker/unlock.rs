//! The turn of a `/force-unlock`.

use super::{badge::Badge, plan::session, record};
use crate::{
    app::App,
    domain::{board::Retry, command::LockId, queue::Claim},
    engine::StepError,
    fault::Fault,
};

pub async fn take_turn(app: &App, claim: &Claim, lock: &LockId) -> Result<(), Fault> {
    let (root, workdir) = (&claim.run.root, app.workdir(&claim.run.pull().repo, claim.turn.plan()));
    let badge = Badge::new(app, &claim.run, root, claim.run.job.phase(), &workdir);
    let unlock = async {
        app.check_out(&claim.run.pull().repo, &root.source, None, &workdir).await?;
        let mut session = session(app, claim, &badge, root).await?;
        session.set_up()?;
        session.force_unlock(lock).await
    };
    let timed_out =
        |_| Err(StepError::Failed("The engine did not answer in the time that a plan may take.".to_owned()));
    let outcome = tokio::time::timeout(app.server.plan_timeout, unlock).await.unwrap_or_else(timed_out);
    workdir.remove().await;
    record(app, claim, |desk| match &outcome {
        Ok(()) => desk.finish_force_unlock(claim, lock, Ok(())),
        Err(StepError::Failed(text) | StepError::Fault(Fault::Broken(text))) => {
            desk.finish_force_unlock(claim, lock, Err(text))
        }
        Err(StepError::Fault(outage)) => desk.board.give_back(claim, Retry::AfterOutage(outage.to_string())),
    })
    .await
}
