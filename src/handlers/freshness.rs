//! Looking up what a plan's freshness depends on.

use jiff::Timestamp;

use crate::{
    app::App,
    domain::{
        base::Repo,
        decide::FreshnessInputs,
        terraform::{EngineVersion, Plan, Root},
    },
    fault::Fault,
};

/// `current_root` and `engine` are as they would be for a plan made now.
pub async fn freshness_inputs<'a>(
    app: &App,
    repo: &Repo,
    plan: &Plan,
    planned_root: &'a Root,
    current_root: &'a Root,
    engine: &'a EngineVersion,
) -> Result<FreshnessInputs<'a>, Fault> {
    Ok(FreshnessInputs {
        state_written: app.store.last_write(plan.state.key()).await?,
        outputs_changed: app.store.last_output_change(&current_root.upstream_states(repo)).await?,
        now: Timestamp::now(),
        workdir: app.workdirs.of_plan(plan).path().to_owned(),
        planned_root,
        current_root,
        engine,
    })
}
