//! States that their backend did not take. They never expire: each may be the only copy.

use std::{
    fs::File,
    io::{self, Seek, Write},
};

use futures_util::TryStreamExt;
use object_store::path::Path as Name;

use super::Vault;
use crate::{domain::base::PlanId, fault::Fault};

pub(super) const FOLDER: &str = "states";

impl Vault {
    pub async fn rescue_state(&self, plan: PlanId, state: &File) -> Result<(), Fault> {
        let mut state = state.try_clone()?;
        self.put(name_of(plan), move |sealer| state.rewind().and_then(|()| io::copy(&mut state, sealer)).map(drop))
            .await
    }

    pub async fn export_state(&self, plan: PlanId, into: &mut impl Write) -> Result<(), Fault> {
        io::copy(&mut self.get(&name_of(plan)).await?, into)?;
        Ok(())
    }

    /// Moves them to the current key, since they would outlive any old one.
    pub async fn reseal_states(&self) -> Result<(), Fault> {
        let states: Vec<_> = self.bucket.list(Some(&FOLDER.into())).try_collect().await?;
        let mut result = Ok(());
        for state in states.into_iter().filter(|state| super::is_ours(&state.location)) {
            result = result.and(self.reseal(state.location).await);
        }
        result
    }

    async fn reseal(&self, name: Name) -> Result<(), Fault> {
        let mut opener = self.get(&name).await?;
        if opener.key_id == self.keys.current().id() {
            return Ok(());
        }
        self.put(name, move |sealer| io::copy(&mut opener, sealer).map(drop)).await
    }
}

fn name_of(plan: PlanId) -> Name {
    format!("{FOLDER}/{plan}").into()
}
