//! The work that is not a run: timers, and background jobs.

mod drift_schedules;
mod jobs;
mod timers;

pub use self::{
    jobs::{JobRunner, run_background_jobs},
    timers::run_timers,
};
