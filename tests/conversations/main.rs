//! Conversations with the real binary, which runs a real engine. `scripts/test` provides the tools and servers.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod api;
mod applying;
mod approval;
mod arguments;
mod audit;
mod automerge;
mod backends;
mod cli;
mod commands;
mod crashes;
mod edits;
mod environments;
mod flags;
mod gitea;
mod holds;
mod layers;
mod merging;
mod notifications;
mod planning;
mod projects;
mod providers;
mod queues;
mod recovery;
mod removed;
mod secrets;
mod staleness;
mod teams;
mod terragrunt;
mod validate;
mod versions;
mod walk;
mod webhooks;
mod workflows;
