//! Roots, their states and workflows, and plans with their changes.

mod atlantis_yaml;
mod base_relation;
mod changes;
mod cloud;
mod engine;
mod file_kinds;
mod highlights;
mod hooks;
mod inputs;
mod missing_paths;
mod mocks;
mod outline;
mod outputs;
mod plan;
mod plan_args;
mod reported_state;
mod requirements;
mod root;
mod root_setup;
mod state;
mod state_edit;
mod step_args;
mod unclaimed;
mod workflow;

pub use self::{
    atlantis_yaml::*, base_relation::*, changes::*, cloud::*, engine::*, file_kinds::*, highlights::*, hooks::*,
    inputs::*, missing_paths::*, mocks::*, outline::*, outputs::*, plan::*, plan_args::*, reported_state::*,
    requirements::*, root::*, root_setup::*, state::*, state_edit::*, step_args::*, unclaimed::*, workflow::*,
};
