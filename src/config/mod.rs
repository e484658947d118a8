//! Flags and files, resolved into domain types.

mod accounts;
mod calendar;
mod environments;
mod flags;
mod layers;
mod manifest;
mod repos;
mod shared;
mod storage;
mod workflows;
mod yaml;

use std::path::Path;

use anyhow::{Context, bail, ensure};

pub use self::{
    accounts::ForgeKind,
    flags::{LogFormat, ServerFlags},
    layers::{add_sources, without_secrets},
    manifest::{Judge, bare as bare_manifest, parse as parse_manifest},
    repos::{Gap, ServerConfig, parse as parse_repos},
    storage::StorageFlags,
    yaml::read as read_file,
};
use crate::domain::{
    allowlist::Allowlist,
    manifest::{Discovery, Manifest},
    policy::{Planning, Policy},
};

impl ServerFlags {
    pub fn policy(&self) -> anyhow::Result<Policy> {
        let allowlist = self
            .repo_allowlist
            .clone()
            .context("name the repositories to serve, as in --repo-allowlist='github.com/acme/*'")?;
        let hosts: Vec<_> = self.accounts()?.into_iter().map(|(_, account)| account.host().to_owned()).collect();
        ensure!(
            hosts.iter().any(|host| allowlist.may_match_on(host)),
            "--repo-allowlist matches nothing on {}: start its entries with the host",
            hosts.join(" or ")
        );
        let ServerConfig { repos, workflows, gaps } = match (&self.repo_config, &self.repo_config_json) {
            (Some(_), Some(_)) => bail!("give --repo-config or --repo-config-json, not both"),
            (Some(path), None) => load_repos(path)?,
            (None, Some(json)) => parse_repos("--repo-config-json", json.as_bytes())?,
            (None, None) => ServerConfig::default(),
        };
        for gap in gaps {
            match gap {
                Gap::Harmless(key) => tracing::warn!("{key} in repos.yaml is not supported yet, and has no effect"),
                Gap::Unsafe(key) => {
                    bail!("{key} in repos.yaml is not supported yet: remove it, if you can do without what it guards")
                }
            }
        }
        Ok(Policy { allowlist, repos, workflows, planning: self.planning() })
    }

    fn planning(&self) -> Planning {
        Planning {
            autoplan: !self.disable_autoplan,
            drafts: self.allow_draft_prs,
            forks: self.allow_fork_prs,
            checkout: self.checkout_strategy,
            max_roots: self.max_roots.get(),
            discovery: Discovery { mode: self.autodiscover_mode, ..Discovery::default() },
            hooks_must_pass: self.fail_on_pre_workflow_hook_error,
            automerge: self.automerge,
            merge_method: self.automerge_method,
        }
    }
}

impl ServerConfig {
    /// For judging files with no server running.
    pub fn into_offline_policy(self) -> Policy {
        Policy {
            allowlist: Allowlist::nothing(),
            repos: self.repos,
            workflows: self.workflows,
            planning: Planning::default(),
        }
    }
}

pub fn load_repos(path: &Path) -> anyhow::Result<ServerConfig> {
    parse_repos(&path.display().to_string(), &read_file(path)?)
}

pub fn load_manifest(path: &Path, judge: Judge<'_>) -> anyhow::Result<Manifest> {
    parse_manifest(&path.display().to_string(), &read_file(path)?, judge)
}
