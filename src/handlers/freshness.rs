//! Gathering what tells whether a plan is stale.

use jiff::Timestamp;

use crate::{
    app::App,
    domain::{
        base::Repo,
        decide::{self, FreshnessInputs},
        records::Staleness,
        terraform::{EngineVersion, Plan, Root},
    },
    fault::Fault,
};

/// `root` and `engine` are as they would be for a plan made now.
pub async fn staleness(
    app: &App,
    repo: &Repo,
    plan: &Plan,
    root: &Root,
    engine: &EngineVersion,
) -> Result<Option<Staleness>, Fault> {
    let state_written = app.store.last_write(plan.state.key()).await?;
    let outputs_changed = app.store.last_output_change(&root.upstream_states(repo)).await?;
    let (now, workdir) = (Timestamp::now(), app.workdirs.of_plan(plan));
    Ok(decide::staleness(
        plan,
        &FreshnessInputs { now, inputs: &root.inputs, state_written, outputs_changed, engine, workdir: workdir.path() },
    ))
}
