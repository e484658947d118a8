//! Roots, their states and workflows, and plans with their changes.

mod atlantis_yaml;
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
mod plan;
mod plan_args;
mod requirements;
mod root;
mod root_setup;
mod state;
mod state_edit;
mod step_args;
mod unclaimed;
mod workflow;

pub use self::{
    atlantis_yaml::*, changes::*, cloud::*, engine::*, file_kinds::*, highlights::*, hooks::*, inputs::*,
    missing_paths::*, mocks::*, outline::*, plan::*, plan_args::*, requirements::*, root::*, root_setup::*, state::*,
    state_edit::*, step_args::*, unclaimed::*, workflow::*,
};
