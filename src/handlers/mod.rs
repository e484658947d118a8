//! The forge's side of the work: visits to pull requests, which handle their events and send their comments.

pub mod api_requests;
mod automerge;
mod drift;
pub mod freshness;
pub mod hooks;
mod inbox;
mod outbox;
mod restore;
mod review_facts;
mod statuses;
pub mod survey;
mod sync;
mod teams;
mod untouched;

pub use self::{
    api_requests::current_pull,
    restore::skip_used_ids,
    review_facts::{await_mergeability, fetch_review_facts, read_verdicts},
    sync::sync_subjects,
};
