//! The turn of a scan for drift. It stores no plan, so nothing can be applied from it.

use tokio_util::sync::CancellationToken;

use super::{
    credentials::RunCredentials,
    plan::set_up,
    reading::{self, in_time},
};
use crate::{
    app::App,
    domain::{
        base::{Stage, truncate_middle},
        decide::{ScanResult, is_scan_overtaken},
        records::{Claim, Drift},
        terraform::PlanArgs,
    },
    fault::{Failure, Fault},
};

const LONGEST_CAUSE: usize = 2000;

pub async fn execute(app: &App, claim: &Claim, stop: &CancellationToken) -> Result<(), Fault> {
    let (run, workdir) = (&claim.run, app.workdirs.of_root(&claim.run.subject().repo, &claim.run.root.id));
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let credentials = RunCredentials::new(app, run, &run.root, Stage::Plan, &folder.workdir);
    let failed = |cause: String| {
        folder.workdir.append_to_log(&cause);
        ScanResult::Seen {
            state: run.root.state.clone(),
            drift: Some(Drift::Unknown { cause: truncate_middle(&cause, LONGEST_CAUSE).into_owned() }),
        }
    };
    let work = async {
        Ok(in_time(app, "plan", credentials.during(Box::pin(look(app, claim, &credentials))))
            .await?
            .unwrap_or_else(failed))
    };
    let recorded =
        reading::execute(app, claim, &credentials, stop, work, |tx, scan_result| tx.finish_scan(claim, scan_result))
            .await;
    folder.release().await;
    recorded
}

async fn look(app: &App, claim: &Claim, credentials: &RunCredentials<'_>) -> Result<ScanResult, Failure> {
    let (_, mut session) = set_up(app, claim, &claim.run.root, credentials).await?;
    let key = app.artifacts.keys.current().for_digests();
    let Some(plain) = session.plan(&PlanArgs::default(), &key).await? else {
        return Ok(ScanResult::Seen { state: None, drift: None });
    };
    if is_scan_overtaken(&claim.run, app.store.last_write(plain.state.key()).await?) {
        return Ok(ScanResult::Overtaken);
    }
    let (Some(counts), changes) = (plain.counts, plain.changes.unwrap_or_default()) else {
        return Ok(ScanResult::Seen { state: Some(plain.state), drift: None });
    };
    let by_the_code = match plain.refreshed.is_empty() {
        true => changes.clone(),
        false => {
            session.plan(&PlanArgs::without_refresh(), &key).await?.and_then(|plan| plan.changes).unwrap_or_default()
        }
    };
    Ok(ScanResult::Seen {
        state: Some(plain.state),
        drift: Some(Drift::of(counts, &changes, &plain.refreshed, &by_the_code)),
    })
}
