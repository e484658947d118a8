//! Everything that is stored in the database.
//!
//! The names of fields and variants here are a stored format. To rename one, keep its old name with `#[serde(rename)]`.

mod api_request;
mod audit;
mod background_job;
mod drift;
mod effect;
mod event;
mod holds;
mod interest;
mod inventory;
mod inventory_change;
mod obstacle;
mod queue;
mod report;
mod root_entry;
mod staleness;
mod stall;
mod subject_kind;
mod subject_state;
mod wait;

pub use self::{
    api_request::*, audit::*, background_job::*, drift::*, effect::*, event::*, holds::*, interest::*, inventory::*,
    inventory_change::*, obstacle::*, queue::*, report::*, root_entry::*, staleness::*, stall::*, subject_kind::*,
    subject_state::*, wait::*,
};
