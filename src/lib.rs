//! A pull-request bot for Terraform and OpenTofu: what was reviewed is what gets applied, once and in order.
//!
//! The library exists for the binary. `docs/architecture.md` is the map of its modules.

mod app;
mod artifacts;
mod audit;
mod cli;
mod config;
mod credentials;
mod domain;
mod engine;
mod fault;
mod forge;
#[cfg(test)]
mod format_1;
mod git;
mod handlers;
mod hcl;
mod http;
mod lookup;
mod notify;
mod render;
mod roots;
mod store;
mod system;
mod web;
mod worker;

pub use cli::main;
