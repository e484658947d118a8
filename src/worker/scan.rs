//! The turn of a scan for drift. It stores no plan, so nothing can be applied from it.

use tokio_util::sync::CancellationToken;

use super::{badge::Badge, plan::set_up, reading, reading::in_time};
use crate::{
    app::App,
    domain::{args::PlanArgs, desk::Sighting, drift::Drift, queue::Claim, status::Stage, text::clip},
    engine::StepError,
    fault::Fault,
};

const LONGEST_CAUSE: usize = 2000;

pub async fn take_turn(app: &App, claim: &Claim, stop: &CancellationToken) -> Result<(), Fault> {
    let (run, workdir) = (&claim.run, app.workdirs.of_root(&claim.run.pull().repo, &claim.run.root.id));
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let badge = Badge::new(app, run, &run.root, Stage::Plan, &folder.workdir);
    let failed = |cause: String| {
        folder.workdir.tell(&cause);
        Sighting::Seen {
            state: run.root.state.clone(),
            drift: Some(Drift::Unknown { cause: clip(&cause, LONGEST_CAUSE).into_owned() }),
        }
    };
    let work = async {
        Ok(in_time(app, "plan", badge.during(Box::pin(look(app, claim, &badge)))).await?.unwrap_or_else(failed))
    };
    let recorded =
        reading::take_turn(app, claim, &badge, stop, work, |desk, sighting| desk.finish_scan(claim, sighting)).await;
    folder.release().await;
    recorded
}

async fn look(app: &App, claim: &Claim, badge: &Badge<'_>) -> Result<Sighting, StepError> {
    let (_, mut session) = set_up(app, claim, &claim.run.root, badge).await?;
    let key = app.vault.keys.current().for_digests();
    let Some(plain) = session.plan(&PlanArgs::default(), &key).await? else {
        return Ok(Sighting::Seen { state: None, drift: None });
    };
    if app.store.last_write(plain.state.key()).await?.is_some_and(|written| written.0 > claim.run.request.id.0) {
        return Ok(Sighting::Overtaken);
    }
    let (Some(tally), changes) = (plain.tally, plain.changes.unwrap_or_default()) else {
        return Ok(Sighting::Seen { state: Some(plain.state), drift: None });
    };
    let by_the_code = match plain.refreshed.is_empty() {
        true => changes.clone(),
        false => {
            session.plan(&PlanArgs::without_refresh(), &key).await?.and_then(|plan| plan.changes).unwrap_or_default()
        }
    };
    Ok(Sighting::Seen {
        state: Some(plain.state),
        drift: Some(Drift::of(tally, &changes, &plain.refreshed, &by_the_code)),
    })
}
