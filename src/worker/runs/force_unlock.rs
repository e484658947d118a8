//! Removes a state's lock, for `/force-unlock`.

use tokio_util::sync::CancellationToken;

use super::Runner;
use crate::{
    domain::{command::LockId, decide::Retry, records::Claim},
    fault::{Failure, Fault},
};

impl Runner {
    pub async fn force_unlock(&self, claim: &Claim, lock: &LockId, stop: &CancellationToken) -> Result<(), Fault> {
        let root = &claim.run.root;
        let workdir = self.workdirs.of_root(&claim.run.subject().repo, &root.id);
        let Some(folder) = self.reserve_or_requeue(claim, workdir, stop).await? else { return Ok(()) };
        let context = self.sessions.context(claim, root, claim.run.job.stage(), &folder.workdir);
        let unlock = async {
            let (_, mut session) = context.check_out(&root.source).await?;
            session.force_unlock(lock).await
        };
        let timed_out = |_| Err(Failure::User("The engine did not answer within --plan-timeout.".to_owned()));
        let outcome = tokio::time::timeout(self.timeout, unlock).await.unwrap_or_else(timed_out);
        let outcome = outcome.map_err(Failure::show_if_broken);
        folder.release().await;
        self.record(claim, |tx| match &outcome {
            Ok(()) => tx.finish_force_unlock(claim, lock, Ok(())),
            Err(Failure::User(text)) => tx.finish_force_unlock(claim, lock, Err(text)),
            Err(Failure::Fault(outage)) => tx.queue_tx.requeue(claim, Retry::AfterOutage(outage.to_string())),
        })
        .await
    }
}
