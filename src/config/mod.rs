//! Flags and files, resolved into domain types.

mod accounts;
mod flags;
mod layers;
mod repos;
mod yaml;

use anyhow::Context;

pub use self::{
    accounts::ForgeKind,
    flags::{LogFormat, ServerFlags},
    layers::{add_sources, without_secrets},
};
use crate::domain::policy::{Planning, Policy};

impl ServerFlags {
    pub fn policy(&self) -> anyhow::Result<Policy> {
        let allowlist = self.repo_allowlist.clone();
        Ok(Policy {
            allowlist: allowlist
                .context("name the repositories to serve, as in --repo-allowlist='github.com/acme/*'")?,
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
