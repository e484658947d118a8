//! Running the steps of a workflow's plan stage. Most files here add methods to [`super::Session`].
//!
//! [`plan`] runs the stage, after [`setup`] has prepared the checkout and [`providers`] the provider cache. [`init`],
//! [`workspaces`], [`state_edits`], [`custom`] and [`terragrunt`] each handle one kind of step. [`process`] runs a
//! single command. [`state_report`] says where the state is, and [`outputs_read`] what the plan has taken from other
//! roots.

pub mod custom;
pub mod init;
pub mod init_cache;
pub mod outputs_read;
pub mod plan;
pub mod process;
pub mod providers;
pub mod setup;
pub mod state_edits;
pub mod state_report;
pub mod terragrunt;
pub mod variables;
pub mod workspaces;
