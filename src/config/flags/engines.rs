//! The flags that say which engine runs, where it is downloaded from, and which tokens it gets.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::nonempty_secret;
use crate::{
    config::shared::Version,
    domain::terraform::{Distribution, EngineRequirement},
};

#[derive(Args)]
#[command(next_help_heading = "Engines")]
pub struct EngineFlags {
    /// terraform or opentofu [default: whichever is on PATH, and terraform if both are]
    #[arg(long, value_name = "ENGINE", value_parser = distribution)]
    default_tf_distribution: Option<Distribution>,
    #[arg(long, value_parser = distribution, hide = true)]
    tf_distribution: Option<Distribution>,
    /// The engine version for each root whose constraints allow it [default: the version on PATH]
    #[arg(long, value_name = "VERSION", value_parser = version)]
    default_tf_version: Option<semver::Version>,
    /// Download a version that is not installed [default: true]
    #[arg(long, default_value = "true")]
    pub tf_download: bool,
    /// A mirror of Terraform's releases
    #[arg(long, value_name = "URL")]
    pub tf_download_url: Option<Url>,
    /// A mirror of OpenTofu's releases
    #[arg(long, value_name = "URL")]
    pub tofu_download_url: Option<Url>,
    /// Public OpenPGP keys that may sign a downloaded engine, besides HashiCorp's and OpenTofu's own
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    pub tf_download_key_files: Vec<PathBuf>,
    /// Cache providers for later runs [default: true]
    #[arg(long, default_value = "true")]
    pub use_tf_plugin_cache: bool,
    /// Let init, scripts and hooks fetch private modules with the bot's token, which a pull request can then read
    #[arg(long)]
    pub write_git_creds: bool,
    /// The host that --tfe-token is for
    #[arg(long, value_name = "HOST", default_value = "app.terraform.io")]
    tfe_hostname: String,
    /// The engine's token for HCP Terraform or Terraform Enterprise
    #[arg(long, value_name = "TOKEN")]
    tfe_token: Option<SecretString>,
}

impl EngineFlags {
    pub fn default_engine(&self) -> EngineRequirement {
        EngineRequirement::new(self.default_tf_distribution.or(self.tf_distribution), self.default_tf_version.clone())
    }

    /// The name and value of the environment variable that passes `--tfe-token` to the engine.
    pub fn registry_token(&self) -> Option<(OsString, OsString)> {
        let name = format!("TF_TOKEN_{}", self.tfe_hostname.replace('-', "__").replace('.', "_"));
        Some((name.into(), nonempty_secret(&self.tfe_token)?.expose_secret().into()))
    }
}

fn version(text: &str) -> Result<semver::Version, String> {
    Version::try_from(text.to_owned()).map(|version| version.0)
}

fn distribution(text: &str) -> Result<Distribution, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "terraform" => Ok(Distribution::Terraform),
        "opentofu" | "tofu" => Ok(Distribution::OpenTofu),
        _ => Err("write terraform or opentofu"),
    }
}
