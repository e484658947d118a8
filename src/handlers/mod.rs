//! The forge's side of the work: visits to pull requests, which handle their events and send their comments.

mod automerge;
pub mod calls;
mod drift;
mod evidence;
pub mod freshness;
pub mod hooks;
mod inbox;
mod outbox;
mod restore;
mod statuses;
pub mod survey;
mod teams;
mod untouched;
mod visits;

pub use self::{
    calls::current_pull,
    evidence::{await_mergeability, gather_evidence, read_verdicts},
    restore::skip_used_ids,
    visits::visit_pulls,
};
