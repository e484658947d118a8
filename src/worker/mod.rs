//! The engine's side of the work: claiming runs, carrying them out, and recording their results.

mod apply;
mod background_jobs;
mod checks;
mod credentials;
mod dispatch;
mod format_1;
mod leases;
mod log;
mod plan;
mod prepare;
mod reading;
mod restore;
mod scan;
mod schedules;
mod unlock;
mod upkeep;

pub use self::{background_jobs::run_background_jobs, dispatch::run_workers, leases::report_for_duty, upkeep::keep_up};
use crate::{
    app::App,
    domain::{decide::SubjectTx, records::Claim},
    fault::{Fault, persist},
    store::Acknowledgement,
};

/// Stores a change to the claim's pull request, however long the database is away.
async fn record<T>(app: &App, claim: &Claim, change: impl Fn(&mut SubjectTx) -> T) -> Result<T, Fault> {
    persist(|| app.store.with_subject(claim.run.subject(), Acknowledgement::None, &change)).await
}
