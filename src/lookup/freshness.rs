//! Gathers what the domain needs to tell whether a plan is stale.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    config::LiveConfig,
    domain::{
        base::Repo,
        decide::FreshnessInputs,
        terraform::{EngineVersion, Plan, Root},
    },
    engine::{EngineTools, Workdirs},
    fault::Fault,
    store::Store,
};

pub struct Freshness {
    pub config: LiveConfig,
    pub store: Arc<Store>,
    pub engine_tools: Arc<EngineTools>,
    pub workdirs: Arc<Workdirs>,
}

impl Freshness {
    /// `current_root` and `engine` are as they would be for a plan made now.
    pub async fn inputs<'a>(
        &self,
        repo: &Repo,
        plan: &Plan,
        planned_root: &'a Root,
        current_root: &'a Root,
        engine: &'a EngineVersion,
    ) -> Result<FreshnessInputs<'a>, Fault> {
        Ok(FreshnessInputs {
            state_written: self.store.last_write(plan.state.key()).await?,
            outputs_changed: self.store.last_output_change(&current_root.upstream_states(repo)).await?,
            now: Timestamp::now(),
            workdir: self.workdirs.of_plan(plan).path().to_owned(),
            planned_root,
            current_root,
            engine,
        })
    }
}
