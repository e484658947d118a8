//! The flags that say where a server keeps its data. The subcommands that read that data take these flags too.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{expand_home, nonempty_secret};

#[derive(Args)]
pub struct StorageFlags {
    /// A YAML file whose keys are the names of the server's flags
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the database, plans and checkouts are kept [default: ~/.plangate]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// A PostgreSQL database, instead of SQLite in the data directory
    #[arg(long, value_name = "URL")]
    pub database_url: Option<SecretString>,
    /// The key that encrypts plans and signs the audit trail: 32 bytes in base64 [default: made at the first start]
    #[arg(long, value_name = "KEY")]
    artifact_key: Option<SecretString>,
    /// Comma-separated keys that only decrypt: the next key and the previous key, while you rotate keys
    #[arg(long, value_name = "KEYS")]
    other_artifact_keys: Option<SecretString>,
    /// Where plans and logs are kept, instead of the data directory: s3://, gs://, az:// or file://
    #[arg(long, value_name = "URL")]
    pub artifact_url: Option<Url>,
}

impl StorageFlags {
    /// The key that encrypts, if one is set, and the keys that only decrypt.
    pub fn keys(&self) -> anyhow::Result<(Option<SecretString>, Vec<SecretString>)> {
        let key = nonempty_secret(&self.artifact_key);
        ensure!(
            key.is_some() || self.artifact_url.is_none(),
            "--artifact-url needs a key that outlives this disk: set PLANGATE_ARTIFACT_KEY to the output of `openssl \
             rand -base64 32`"
        );
        let others = nonempty_secret(&self.other_artifact_keys).unwrap_or_default();
        Ok((
            key,
            others.expose_secret().split(',').map(str::trim).filter(|key| !key.is_empty()).map(Into::into).collect(),
        ))
    }

    pub(super) fn secrets(&self) -> [&Option<SecretString>; 3] {
        [&self.artifact_key, &self.other_artifact_keys, &self.database_url]
    }

    pub(super) fn private_files(&self) -> impl Iterator<Item = PathBuf> {
        self.config.clone().into_iter().chain(
            self.artifact_url.iter().filter(|url| url.scheme() == "file").filter_map(|url| url.to_file_path().ok()),
        )
    }

    /// Returns the data directory, and creates it if it is missing.
    pub fn create_data_dir(&self) -> anyhow::Result<PathBuf> {
        let dir = self.dir()?;
        let private = |name| DirBuilder::new().recursive(true).mode(0o700).create(dir.join(name));
        let made = ["work", "mirrors", "bin", "providers"].into_iter().try_for_each(private);
        made.and_then(|()| dir.canonicalize())
            .with_context(|| format!("cannot use {} as the data directory", dir.display()))
    }

    /// Returns the data directory, and fails if no server has used it yet.
    pub fn existing_data_dir(&self) -> anyhow::Result<PathBuf> {
        let dir = self.dir()?;
        let is_used = self.database_url.is_some() || self.artifact_url.is_some() || dir.join("server-id").exists();
        ensure!(is_used, "no server has used {}: give its --data-dir or --database-url", dir.display());
        Ok(dir)
    }

    pub fn dir(&self) -> anyhow::Result<PathBuf> {
        let given = self.data_dir.as_deref().unwrap_or(Path::new("~/.plangate"));
        expand_home(given).context("there is no home directory: give --data-dir")
    }
}
