//! The forge's side of the work: visits to pull requests, which handle their events and send their comments.

pub mod calls;
mod drift;
mod evidence;
pub mod hooks;
mod inbox;
mod outbox;
pub mod survey;
mod teams;
mod visits;

pub use self::{calls::current_pull, evidence::gather_evidence, visits::visit_pulls};
