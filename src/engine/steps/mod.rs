//! Running the steps of a workflow's plan stage. Most files here add methods to [`super::Session`].
//!
//! [`plan`] runs the stage, after [`setup`] has prepared the checkout. [`init`], [`workspaces`], [`state_edits`],
//! [`custom`] and [`terragrunt`] each handle one kind of step. [`process`] runs a single command.

pub mod custom;
pub mod init;
pub mod init_cache;
pub mod plan;
pub mod process;
pub mod setup;
pub mod state_edits;
pub mod terragrunt;
pub mod variables;
pub mod workspaces;
