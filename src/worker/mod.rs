//! The engine's side of the work: claiming runs, carrying them out, and recording their results.

mod apply;
mod badge;
mod checks;
mod dispatch;
mod errands;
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

pub use self::{dispatch::run_workers, errands::run_errands, leases::report_for_duty, upkeep::keep_up};
use crate::{
    app::App,
    domain::{desk::Desk, queue::Claim},
    fault::{Fault, persist},
    store::Receipt,
};

/// Stores a change to the claim's pull request, however long the database is away.
async fn record<T>(app: &App, claim: &Claim, change: impl Fn(&mut Desk) -> T) -> Result<T, Fault> {
    persist(|| app.store.with_desk(claim.run.pull(), Receipt::None, &change)).await
}
