//! One attempt at a run. Each kind of run has its file: `plan.rs`, `apply/`, `checks.rs`, `scan.rs` and
//! `force_unlock.rs`. The other files are what they share.

mod apply;
mod checks;
mod context;
mod credentials;
mod force_unlock;
mod log;
mod plan;
mod read_only;
mod restore;
mod scan;
mod states;

use std::{sync::Arc, time::Duration};

use crate::{
    app::metrics::Metrics,
    artifacts::ArtifactStore,
    config::LiveConfig,
    domain::{decide::SubjectTx, records::Claim, rules::WorkerRole},
    engine::Workdirs,
    fault::{Fault, retry_outages},
    lookup::{Reservations, TreeFetcher},
    store::{Acknowledgement, Store},
};

pub use self::{
    apply::{Applier, Preflight},
    context::SessionFactory,
};

/// Carries out every kind of run but applies, which [`Applier`] builds on top of it. An error from one of its runs
/// means that the result could not be recorded.
pub struct Runner {
    pub config: LiveConfig,
    pub store: Arc<Store>,
    pub artifacts: ArtifactStore,
    pub metrics: Arc<Metrics>,
    pub workdirs: Arc<Workdirs>,
    pub reservations: Arc<Reservations>,
    pub fetcher: Arc<TreeFetcher>,
    pub sessions: SessionFactory,
    pub role: WorkerRole,
    /// `--plan-timeout`, which limits everything but an apply.
    pub timeout: Duration,
}

impl Runner {
    /// Stores a change to the run's subject, however long the database is down.
    async fn record<T>(&self, claim: &Claim, change: impl Fn(&mut SubjectTx) -> T) -> Result<T, Fault> {
        retry_outages(|| self.store.with_subject(claim.run.subject(), Acknowledgement::None, &change)).await
    }
}
