//! Conversations with the real binary, which runs a real engine. `scripts/test` provides the tools and servers.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod applying;
mod approval;
mod arguments;
mod cli;
mod commands;
mod gitea;
mod planning;
mod recovery;
mod secrets;
mod staleness;
mod walk;
mod webhooks;
