//! How the engine is called: in which directory, and with which workspace, variables and backend.
//!
//! Scripts and Terragrunt can change all of these. So the [`shim`] writes a [`record`] of each call with its
//! [`context`], and [`replay`] gives the plan's context to its checks and its apply.

pub mod backend;
pub mod context;
pub mod record;
pub mod replay;
pub mod shim;
