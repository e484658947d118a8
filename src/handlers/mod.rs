//! The forge's side of the work: visits to pull requests, which handle their events and send their comments.

mod evidence;
pub mod hooks;
mod inbox;
mod outbox;
pub mod survey;
mod visits;

pub use self::{evidence::gather_evidence, visits::visit_pulls};
