//! Flags and files, resolved into domain types.

mod calendar;
mod checks;
mod drift;
mod environments;
mod extra_args;
mod flags;
mod guards;
mod layers;
mod manifest;
mod policies;
mod repos;
mod schema;
mod shared;
mod text_or;
mod workflows;
mod yaml;

use std::path::Path;

pub use self::{
    flags::{EngineFlags, HttpFlags, LogFormat, ServerFlags, StorageFlags, TrustFlags},
    layers::{add_sources, without_secrets},
    manifest::{Judge, bare as bare_manifest, parse as parse_manifest},
    repos::{ServerConfig, parse as parse_repos},
    schema::FileKind,
    yaml::read as read_file,
};
use crate::domain::{
    allowlist::Allowlist,
    automerge::Merging,
    manifest::Manifest,
    permission::Commands,
    policy::{Planning, Policy},
    status::Statuses,
};

impl ServerConfig {
    /// For judging files with no server running.
    pub fn into_offline_policy(self) -> Policy {
        Policy {
            allowlist: Allowlist::nothing(),
            repos: self.repos,
            workflows: self.workflows,
            planning: Planning::default(),
            commands: Commands::default(),
            merging: Merging::default(),
            statuses: Statuses::default(),
            subscriptions: Vec::new(),
            policies: self.policies,
        }
    }
}

pub fn load_repos(path: &Path) -> anyhow::Result<ServerConfig> {
    parse_repos(&path.display().to_string(), &read_file(path)?)
}

pub fn load_manifest(path: &Path, judge: Judge<'_>) -> anyhow::Result<Manifest> {
    parse_manifest(&path.display().to_string(), &read_file(path)?, judge)
}

#[cfg(test)]
mod compat_tests;
