//! Flags and files, resolved into domain types.

mod accounts;
mod calendar;
mod environments;
mod flags;
mod layers;
mod repos;
mod storage;
mod yaml;

use anyhow::{Context, ensure};

#[cfg(test)]
pub use self::repos::parse as parse_repos;
pub use self::{
    accounts::ForgeKind,
    flags::{LogFormat, ServerFlags},
    layers::{add_sources, without_secrets},
    storage::StorageFlags,
};
use crate::domain::policy::{Planning, Policy};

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
        Ok(Policy {
            allowlist,
            repos: self.repo_config.as_deref().map(repos::load).transpose()?.unwrap_or_default(),
            planning: Planning {
                drafts: self.allow_draft_prs,
                forks: self.allow_fork_prs,
                checkout: self.checkout_strategy,
                max_roots: self.max_roots.get(),
            },
        })
    }
}
