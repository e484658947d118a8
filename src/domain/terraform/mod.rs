//! Roots, their states and workflows, and plans with their changes.

mod atlantis_yaml;
mod cloud;
mod engine;
mod highlights;
mod inputs;
mod missing_paths;
mod mocks;
mod outline;
mod plan;
mod plan_args;
mod requirements;
mod root;
mod state;
mod state_edit;
mod unclaimed;
mod workflow;

pub use self::{
    atlantis_yaml::*, cloud::*, engine::*, highlights::*, inputs::*, missing_paths::*, mocks::*, outline::*, plan::*,
    plan_args::*, requirements::*, root::*, state::*, state_edit::*, unclaimed::*, workflow::*,
};
