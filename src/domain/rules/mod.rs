//! The server's settings, and the rules that follow from them for one root.

mod calendar;
mod checks;
mod credentials;
mod drift_schedule;
mod environment;
mod guards;
mod notifications;
mod policy_sets;
mod root_rules;
mod server_config;
mod worker_role;

pub use self::{
    calendar::*, checks::*, credentials::*, drift_schedule::*, environment::*, guards::*, notifications::*,
    policy_sets::*, root_rules::*, server_config::*, worker_role::*,
};
