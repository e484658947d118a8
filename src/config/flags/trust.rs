//! The flags for the sandbox around each run, and for the OIDC tokens that a run gets instead of the server's
//! credentials.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;

use super::{duration, expand_home};
use crate::{domain::pull::Allowlist, system::sandbox::SandboxMode};

#[derive(clap::Args)]
#[command(next_help_heading = "Least privilege")]
pub struct TrustFlags {
    /// Whether Linux's Landlock keeps plans, applies and scripts away from the server's files
    #[arg(long, value_name = "MODE", default_value = "auto", ignore_case = true)]
    pub sandbox: SandboxMode,
    /// Folders that all runs share and may write to before any approval, even in the home directory or on PATH
    #[arg(long, value_name = "DIRS", value_delimiter = ',')]
    pub writable_dirs: Vec<PathBuf>,
    /// Repositories on the forge that any pull request may use as submodules, fetched with the bot's token, as in
    /// github.com/acme/modules-* [default: only those in the default branch's .gitmodules]
    #[arg(long, value_name = "PATTERNS")]
    pub submodule_allowlist: Option<Allowlist>,
    /// Give each run OIDC tokens. The first of these RSA keys signs the tokens, and all the public keys are published
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    pub oidc_key_files: Vec<PathBuf>,
    /// The URL at which clouds find the public keys [default: --atlantis-url]
    #[arg(long, value_name = "URL")]
    pub oidc_issuer: Option<url::Url>,
    /// How long an OIDC token is valid. A run that takes longer gets new tokens
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    pub oidc_token_lifetime: Duration,
}

impl TrustFlags {
    /// The canonical paths of `--writable-dirs`. Missing folders are created here, because a sandboxed run may be
    /// unable to create them.
    pub fn create_writable_dirs(&self) -> anyhow::Result<Vec<PathBuf>> {
        let create = |given: &PathBuf| {
            let dir = expand_home(given).context("there is no home directory")?;
            if !dir.exists() {
                std::fs::create_dir_all(&dir)?;
            }
            anyhow::Ok(dir.canonicalize()?)
        };
        let remedy =
            |given: &PathBuf| format!("cannot use {}: create it, or remove it from --writable-dirs", given.display());
        self.writable_dirs.iter().map(|given| create(given).with_context(|| remedy(given))).collect()
    }
}
