//! Reads the changes of plans, and when each state was last written.

use std::collections::{BTreeMap, BTreeSet};

use super::{Store, from_json};
use crate::{
    domain::{
        base::{PlanId, Serial},
        records::StateWrite,
        terraform::{Change, StateKey},
    },
    fault::Fault,
};

impl Store {
    pub async fn changes(&self, plan: PlanId) -> Result<Vec<Change>, Fault> {
        let select = sqlx::query_scalar::<_, String>("SELECT changes FROM plans WHERE id = $1");
        select.bind(plan.0).fetch_optional(&self.reader).await?.map_or(Ok(Vec::new()), |changes| from_json(&changes))
    }

    pub async fn last_write(&self, states: impl IntoIterator<Item = &StateKey>) -> Result<Option<Serial>, Fault> {
        self.latest("SELECT written FROM states WHERE id = $1", states).await
    }

    /// Returns the last write of each of `states` that has had one.
    pub async fn state_writes(&self, states: &BTreeSet<StateKey>) -> Result<BTreeMap<StateKey, StateWrite>, Fault> {
        let mut writes = BTreeMap::new();
        for state in states {
            let select = sqlx::query_as::<_, (i64, i64, String)>(
                "SELECT written, outputs_changed, COALESCE(writer, '') FROM states WHERE id = $1",
            );
            if let Some((at, outputs, by)) = select.bind(state.0.as_str()).fetch_optional(&self.reader).await? {
                writes.insert(
                    state.clone(),
                    StateWrite { at: Serial(at), outputs_changed: Serial(outputs), by: by.parse().ok() },
                );
            }
        }
        Ok(writes)
    }

    pub async fn last_output_change(&self, states: &[StateKey]) -> Result<Option<Serial>, Fault> {
        self.latest("SELECT outputs_changed FROM states WHERE id = $1", states).await
    }

    async fn latest<'a>(
        &self,
        select: &'static str,
        states: impl IntoIterator<Item = &'a StateKey>,
    ) -> Result<Option<Serial>, Fault> {
        let mut latest = None;
        for state in states {
            latest = latest
                .max(sqlx::query_scalar(select).bind(state.0.as_str()).fetch_optional(&self.reader).await?.map(Serial));
        }
        Ok(latest)
    }
}
