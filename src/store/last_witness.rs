//! The last audit record that this server has written. It is kept outside the database, because a trail whose end has
//! been deleted there would otherwise go on as if it were whole.

use std::{path::PathBuf, sync::Mutex};

use crate::{domain::records::Witness, system::sync::lock};

#[derive(Default)]
pub(super) struct LastWitness {
    known: Mutex<Option<Witness>>,
    /// The file that keeps it across restarts. Only a server has one.
    file: Option<PathBuf>,
}

impl LastWitness {
    pub fn kept_in(file: PathBuf) -> Self {
        let known = std::fs::read_to_string(&file).ok().and_then(|text| text.parse().ok());
        Self { known: Mutex::new(known), file: Some(file) }
    }

    pub fn get(&self) -> Option<Witness> {
        lock(&self.known).clone()
    }

    /// Call this only once the record is committed. A file that is lost or cut short costs only one check.
    pub fn set(&self, witness: Witness) {
        if let Some(Err(error)) = self.file.as_ref().map(|file| std::fs::write(file, format!("{witness}\n"))) {
            tracing::warn!(%error, "cannot note the end of the audit trail in the data directory");
        }
        *lock(&self.known) = Some(witness);
    }
}
