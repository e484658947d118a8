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
mod backups;
mod bench;
mod checkout;
mod checks;
mod cli;
mod commands;
mod crashes;
mod credentials;
mod doctor;
mod drift;
mod edits;
mod environments;
mod fault_run;
mod flags;
mod gitea;
mod github_app;
mod guards;
mod holds;
mod layers;
mod lfs;
mod merging;
mod metrics;
mod notifications;
mod pages;
mod planning;
mod policies;
mod projects;
mod providers;
mod queues;
mod recovery;
mod removed;
mod replicas;
mod review;
mod sandbox;
mod secrets;
mod shortcuts;
mod staleness;
mod submodules;
mod teams;
mod terragrunt;
mod validate;
mod versions;
mod walk;
mod webhooks;
mod workflows;
