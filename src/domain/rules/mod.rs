//! The server's settings, and the rules that follow from them for one root.

mod atlantis_differences;
mod calendar;
mod check_results;
mod checks;
mod credentials;
mod drift_schedule;
mod environment;
mod guards;
mod notifications;
mod policy_sets;
mod promotion_order;
mod proposed_environments;
mod repeating_freeze;
mod repo_settings;
mod root_rules;
mod rules_cache;
mod server_config;
mod worker_role;

pub use self::{
    atlantis_differences::*, calendar::*, check_results::*, checks::*, credentials::*, drift_schedule::*,
    environment::*, guards::*, notifications::*, policy_sets::*, promotion_order::*, proposed_environments::*,
    repo_settings::*, root_rules::*, rules_cache::*, server_config::*, worker_role::*,
};
