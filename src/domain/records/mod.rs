//! Everything that is stored in the database.
//!
//! The names of fields and variants here are a stored format. To rename one, keep its old name with `#[serde(rename)]`.

mod api_request;
mod audit;
mod audit_filter;
mod background_job;
mod drift;
mod effect;
mod event;
mod follow_up;
mod holds;
mod interest;
mod inventory;
mod inventory_change;
mod obstacle;
mod pushes;
mod queue;
mod report;
mod root_entry;
mod staleness;
mod stall;
mod standing_request;
mod subject_kind;
mod subject_state;
mod wait;

pub use self::{
    api_request::*, audit::*, audit_filter::*, background_job::*, drift::*, effect::*, event::*, follow_up::*,
    holds::*, interest::*, inventory::*, inventory_change::*, obstacle::*, pushes::*, queue::*, report::*,
    root_entry::*, staleness::*, stall::*, standing_request::*, subject_kind::*, subject_state::*, wait::*,
};
