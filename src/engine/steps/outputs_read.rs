//! The outputs that a plan has read from other roots. The artifact keeps them, so that an apply can notice a change
//! that was made by hand.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    domain::base::{Digest, RepoPath},
    engine::{Session, secrets::RemoteState},
    fault::Failure,
};

const FILE: &str = "outputs-read.json";

#[derive(Serialize, Deserialize)]
pub struct OutputsRead {
    pub remote_states: Vec<RemoteState>,
    /// The outputs of each Terragrunt dependency, or `null` if they could not be read.
    units: BTreeMap<RepoPath, Value>,
}

impl OutputsRead {
    /// A digest for each state that was read. It is not keyed, and so must not be stored.
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        let values = self.remote_states.iter().map(RemoteState::values).chain(self.units.values().cloned());
        values.map(|mut values| {
            values.sort_all_objects();
            Digest::of([values.to_string()])
        })
    }
}

impl Session<'_> {
    pub(super) async fn save_outputs_read(&self) -> Result<OutputsRead, Failure> {
        let read =
            OutputsRead { remote_states: self.lower_layers.clone(), units: self.outputs_of_dependencies().await };
        self.workdir.write_json(&self.workdir.saved().join(FILE), &read)?;
        Ok(read)
    }

    /// Whether the other roots still have the outputs that the restored plan has read. `false` only means that this
    /// could not be confirmed: a workflow's steps may be needed to reach a state, and a data source can have defaults.
    pub async fn confirm_outputs_read(&self) -> bool {
        let compare = async {
            let read: OutputsRead = self.workdir.read_json(&self.workdir.saved().join(FILE))?;
            let context = self.context()?;
            for state in &read.remote_states {
                if state.current_values(self.workdir, &context).await? != state.values() {
                    return Ok(false);
                }
            }
            let units = self.outputs_of_dependencies().await;
            self.workdir.clear_engine_calls()?;
            Ok::<_, Failure>(units == read.units)
        };
        compare.await.unwrap_or(false)
    }

    async fn outputs_of_dependencies(&self) -> BTreeMap<RepoPath, Value> {
        let mut units = BTreeMap::new();
        for unit in &self.root.dependency_units {
            units.insert(unit.clone(), self.outputs_of(unit).await.map_or(Value::Null, |outputs| outputs.values()));
        }
        units
    }
}
