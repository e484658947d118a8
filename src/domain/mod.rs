//! Types and pure decisions. Nothing here does I/O or reads a clock.
//!
//! A [`docket::Docket`] is what plangate knows of one pull request, and the [`queue::Queue`] is all unfinished work.
//! Every change to either is a method of [`desk::Desk`] or [`board::Board`], which the store runs in one transaction.

pub mod account;
pub mod allowlist;
pub mod approval;
pub mod args;
pub mod audit;
pub mod automerge;
pub mod board;
pub mod calendar;
pub mod call;
pub mod checks;
pub mod command;
pub mod credentials;
pub mod desk;
pub mod docket;
pub mod drift;
pub mod duty;
pub mod edit;
pub mod environment;
pub mod errand;
pub mod event;
pub mod freshness;
pub mod gate;
pub mod guards;
pub mod highlights;
pub mod holds;
pub mod ids;
pub mod manifest;
pub mod names;
pub mod outline;
pub mod path;
pub mod permission;
pub mod plan;
pub mod policy;
pub mod pull;
pub mod queue;
pub mod report;
pub mod root;
pub mod rules;
pub mod schedule;
pub mod selector;
pub mod state;
pub mod status;
pub mod text;
pub mod tree;
pub mod version;
pub mod viewer;
pub mod waivers;
pub mod workflow;

#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod simulation;
