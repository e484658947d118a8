//! The apply journal: one file for each apply that has started on this server. The file lies beside the apply's folder,
//! where the apply cannot change it.
//!
//! A server that comes back after the other servers have given it up no longer finds the run in the queue. With the
//! journal it still reports how the apply ended, and keeps a state that the backend did not accept.

use std::{fs, io, path::PathBuf};

use crate::{
    domain::{base::PlanId, records::Claim},
    engine::Workdirs,
};

pub const EXTENSION: &str = "begun";

impl Workdirs {
    pub fn add_to_apply_journal(&self, plan: PlanId, claim: &Claim) -> io::Result<()> {
        fs::write(self.journal_file(plan), serde_json::to_vec(claim)?)
    }

    /// Call this once the apply's result is stored.
    pub fn remove_from_apply_journal(&self, plan: PlanId) {
        _ = fs::remove_file(self.journal_file(plan));
    }

    /// Returns the claim of each apply in the journal. A file that a crash has cut short is skipped, because its apply
    /// never started.
    pub fn journaled_applies(&self) -> io::Result<Vec<Claim>> {
        let files = fs::read_dir(&self.dir)?
            .flatten()
            .map(|found| found.path())
            .filter(|path| path.extension().is_some_and(|end| end == EXTENSION));
        Ok(files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect())
    }

    fn journal_file(&self, plan: PlanId) -> PathBuf {
        self.dir.join(format!("{plan}.{EXTENSION}"))
    }
}
