//! Scans a root for drift. A scan stores no plan, so nothing can be applied from it.

use tokio_util::sync::CancellationToken;

use super::{Runner, context::RunContext};
use crate::{
    domain::{
        base::{Stage, truncate_middle},
        decide::{ScanResult, is_scan_overtaken},
        records::{Claim, Drift},
        terraform::PlanArgs,
    },
    fault::{Failure, Fault, split},
};

const MAX_CAUSE_LENGTH: usize = 2000;

impl Runner {
    pub async fn scan(&self, claim: &Claim, stop: &CancellationToken) -> Result<(), Fault> {
        let root = &claim.run.root;
        let workdir = self.workdirs.of_root(&claim.run.subject().repo, &root.id);
        let Some(folder) = self.reserve_or_requeue(claim, workdir, stop).await? else { return Ok(()) };
        let context = self.sessions.context(claim, root, Stage::Plan, &folder.workdir);
        let failed = |cause: String| {
            folder.workdir.append_to_log(&cause);
            ScanResult::Seen {
                state: root.state.clone(),
                drift: Some(Drift::Unknown { cause: truncate_middle(&cause, MAX_CAUSE_LENGTH).into_owned() }),
            }
        };
        let work = async {
            let scan = context.credentials.renew_during(Box::pin(self.find_drift(&context)));
            Ok(split(self.with_timeout(context.workdir, "plan", scan).await)?.unwrap_or_else(failed))
        };
        let recorded = self.run_and_record(&context, stop, work, |tx, result| tx.finish_scan(claim, result)).await;
        folder.release().await;
        recorded
    }

    async fn find_drift(&self, context: &RunContext<'_>) -> Result<ScanResult, Failure> {
        let claim = context.claim;
        let (_, mut session) = context.set_up().await?;
        let key = self.artifacts.keys.current().for_digests();
        let Some(plain) = session.plan(&PlanArgs::default(), &key).await? else {
            return Ok(ScanResult::Seen { state: None, drift: None });
        };
        let state = plain.report.location.clone();
        if is_scan_overtaken(&claim.run, self.store.last_write(state.key()).await?) {
            return Ok(ScanResult::Overtaken);
        }
        let Some(counts) = plain.counts else {
            return Ok(ScanResult::Clean(Box::new(context.root.planned_at(plain.report))));
        };
        let changes = plain.changes.unwrap_or_default();
        // A second plan without a refresh tells the changes of the code from the changes that were made outside it.
        let code_changes = if plain.refreshed.is_empty() {
            changes.clone()
        } else {
            session.plan(&PlanArgs::without_refresh(), &key).await?.and_then(|plan| plan.changes).unwrap_or_default()
        };
        let drift = Drift::of(counts, &changes, &plain.refreshed, &code_changes);
        Ok(ScanResult::Seen { state: Some(state), drift: Some(drift) })
    }
}
