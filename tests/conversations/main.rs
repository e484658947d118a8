//! Conversations with the real binary, which runs a real engine. `scripts/test` provides the tools and servers.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod applying;
mod approval;
mod arguments;
mod audit;
mod automerge;
mod backends;
mod cli;
mod commands;
mod crashes;
mod environments;
mod gitea;
mod holds;
mod layers;
mod merging;
mod planning;
mod projects;
mod queues;
mod recovery;
mod removed;
mod secrets;
mod staleness;
mod validate;
mod walk;
mod webhooks;
mod workflows;
