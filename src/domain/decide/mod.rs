//! The decisions.

mod api_request;
mod approval;
mod autoplan;
mod background_jobs;
mod commands;
mod deferred;
mod drift;
mod event_context;
mod freshness;
mod gate;
mod handle_event;
mod new_plan;
mod on_merge;
mod queue_applies;
mod queue_tx;
mod results;
mod rounds;
mod schedule;
mod show_plan;
mod standing_plans;
mod start_apply;
mod statuses;
mod subject_tx;

pub use self::{
    approval::*, autoplan::*, event_context::*, freshness::*, gate::*, new_plan::*, queue_tx::*, results::*,
    schedule::*, standing_plans::*, start_apply::*, statuses::*, subject_tx::*,
};
