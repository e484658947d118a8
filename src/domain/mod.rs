//! Types and pure decisions. Nothing here does I/O or reads a clock.
//!
//! A [`docket::Docket`] is what plangate knows of one pull request, and the [`queue::Queue`] is all unfinished work.
//! Every change to either is a method of [`desk::Desk`] or [`board::Board`], which the store runs in one transaction.

// Words
pub mod ids;
pub mod lfs;
pub mod mocks;
pub mod names;
pub mod path;
pub mod text;
pub mod tree;
pub mod version;

// What the forge tells, and who may do what
pub mod account;
pub mod allowlist;
pub mod approval;
pub mod args;
pub mod call;
pub mod cloud;
pub mod command;
pub mod edit;
pub mod event;
pub mod permission;
pub mod pull;
pub mod selector;
pub mod submodule;
pub mod viewer;

// Rules, from the server and from the repository
pub mod automerge;
pub mod calendar;
pub mod checks;
pub mod credentials;
pub mod environment;
pub mod guards;
pub mod manifest;
pub mod policy;
pub mod rules;
pub mod waivers;
pub mod workflow;

// Roots and their plans
pub mod drift;
pub mod freshness;
pub mod gap;
pub mod highlights;
pub mod inputs;
pub mod outline;
pub mod plan;
pub mod root;
pub mod state;
pub mod unclaimed;

// What is stored, and the decisions that change it
pub mod board;
pub mod desk;
pub mod docket;
pub mod duty;
pub mod gate;
pub mod holds;
pub mod queue;
pub mod schedule;

// What comes of those
pub mod audit;
pub mod errand;
pub mod report;
pub mod status;

#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod simulation;
