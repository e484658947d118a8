//! Rescued states: those that an apply could not write to its backend. They never expire, as each may be the only copy.

use std::{
    fs::File,
    io::{self, Seek, Write},
};

use futures_util::TryStreamExt;
use object_store::path::Path as Name;

use super::ArtifactStore;
use crate::{domain::base::PlanId, fault::Fault};

pub(super) const FOLDER: &str = "states";

impl ArtifactStore {
    pub async fn rescue_state(&self, plan: PlanId, state: &File) -> Result<(), Fault> {
        let mut state = state.try_clone()?;
        self.put(name_of(plan), move |encryptor| {
            state.rewind().and_then(|()| io::copy(&mut state, encryptor)).map(drop)
        })
        .await
    }

    pub async fn export_state(&self, plan: PlanId, into: &mut impl Write) -> Result<(), Fault> {
        io::copy(&mut self.get(&name_of(plan)).await?, into)?;
        Ok(())
    }

    /// Encrypts every rescued state with the current key, since a state would outlive any old key.
    pub async fn reencrypt_states(&self) -> Result<(), Fault> {
        let states: Vec<_> = self.bucket.list(Some(&FOLDER.into())).try_collect().await?;
        let mut result = Ok(());
        for state in states.into_iter().filter(|state| super::is_ours(&state.location)) {
            result = result.and(self.reencrypt(state.location).await);
        }
        result
    }

    async fn reencrypt(&self, name: Name) -> Result<(), Fault> {
        let mut decryptor = self.get(&name).await?;
        if decryptor.key_id == self.keys.current().id() {
            return Ok(());
        }
        self.put(name, move |encryptor| io::copy(&mut decryptor, encryptor).map(drop)).await
    }
}

fn name_of(plan: PlanId) -> Name {
    format!("{FOLDER}/{plan}").into()
}
