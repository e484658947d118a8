//! The engine's side of the work: claiming runs from the queue, carrying them out, and recording their results.
//!
//! `dispatch.rs` starts one task for each claimed run, `runs/` has a file for each kind of run, and `background/` has
//! the timers and the background jobs.

mod background;
mod dispatch;
mod leases;
mod runs;
mod startup;

pub use self::{
    background::{JobRunner, run_background_jobs, run_timers},
    dispatch::run_workers,
    leases::Leases,
    runs::{Applier, Preflight, Runner, SessionFactory},
    startup::{recover_folders, skip_used_ids},
};
