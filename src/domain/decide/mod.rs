//! Every decision that changes what is stored.
//!
//! A decision is a method of [`SubjectTx`] or [`QueueTx`]. The store takes a lock, loads the subject and the queue,
//! calls the method, and commits the changes together with their effects.
//!
//! An event enters at `handle_event.rs`, and its command runs in `commands/`. `gate/` says whether a plan may be
//! applied, and `schedule/` which run starts next. An apply starts in `start_apply.rs`, and every run ends in
//! `results/`.

mod api_request;
mod approval;
mod autoplan;
mod background_jobs;
mod buttons;
mod commands;
mod default_branch;
mod deferred;
mod drift;
mod event_context;
mod former_states;
mod freshness;
mod gate;
mod handle_event;
mod inventory;
mod new_plan;
mod poll;
mod progress;
mod promotion;
mod protection;
mod push;
mod queue_applies;
mod queue_tx;
mod recall;
mod recheck;
mod record_pushes;
mod results;
mod rounds;
mod schedule;
mod search;
mod show_plan;
mod standing_plans;
mod standing_requests;
mod start_apply;
mod state_findings;
mod statuses;
mod subject_tx;
mod task_limits;

pub use self::{
    approval::*,
    autoplan::*,
    buttons::ButtonPreview,
    default_branch::*,
    event_context::*,
    freshness::*,
    gate::*,
    new_plan::*,
    poll::*,
    progress::{ApplyCommand, ApprovalProgress, EnvironmentProgress, Next, Progress, RootPhase},
    promotion::*,
    protection::*,
    queue_tx::*,
    recall::*,
    recheck::*,
    record_pushes::Pushers,
    results::*,
    schedule::*,
    search::*,
    standing_plans::*,
    start_apply::*,
    state_findings::*,
    statuses::*,
    subject_tx::*,
    task_limits::*,
};
