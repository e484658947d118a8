//! Making a fresh checkout ready for the engine.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{
    Session, StepError,
    providers::{Lending, ProviderStore},
    session::LOCK_FILE,
};
use crate::{domain::path::RepoPath, fault::blocking};

impl Session<'_> {
    pub async fn set_up(&self) -> Result<(), StepError> {
        self.check_links()?;
        fs::create_dir_all(self.workdir.saved())?;
        // Committed, these could choose the backend, the workspace or the providers, or pass for a real loss.
        for path in [".terraform", ".terragrunt-cache", "errored.tfstate"].map(|name| self.dir().join(name)) {
            match tokio::fs::symlink_metadata(&path).await {
                Ok(found) if found.is_dir() => tokio::fs::remove_dir_all(&path).await?,
                Ok(_) => tokio::fs::remove_file(&path).await?,
                Err(_) => {}
            }
        }
        Ok(self.offer_the_engine()?)
    }

    /// The checkout itself is asked, since a chain of links can leave it where each one seems to stay.
    fn check_links(&self) -> Result<(), StepError> {
        let checkout = self.workdir.checkout();
        let leaves = |path: &&RepoPath| {
            checkout.join(path.as_str()).canonicalize().is_ok_and(|real| !real.starts_with(&checkout))
        };
        match self.root.recipe.links.iter().chain([&self.root.id.dir]).find(leaves) {
            Some(link) => Err(StepError::Failed(format!(
                "{link} is a symlink that leaves the repository. Remove it, or point it inside."
            ))),
            None => Ok(()),
        }
    }

    /// Scripts call `terraform$ATLANTIS_TERRAFORM_VERSION`.
    fn offer_the_engine(&self) -> io::Result<()> {
        let (bin, version) = (self.workdir.bin(), &self.engine.version);
        fs::create_dir_all(&bin)?;
        [version.file_name().as_str(), version.distribution.program()]
            .iter()
            .try_for_each(|name| symlink(&self.engine.program, bin.join(name)))
    }

    /// Older engines have no lock file to name their providers by.
    pub(super) fn provider_store(&self) -> Option<&ProviderStore> {
        self.toolbox.providers.as_ref().filter(|_| self.engine.version.is_at_least(0, 14))
    }

    pub(super) async fn stock_providers(&self) {
        let lock_file: PathBuf = self.engine_dir().join(LOCK_FILE);
        let lending = if self.root.recipe.workflow.has_scripts() { Lending::Copy } else { Lending::Link };
        self.with_providers(move |store, cache| store.stock(cache, &lock_file, lending)).await;
    }

    pub(super) async fn keep_providers(&self) {
        self.with_providers(ProviderStore::keep).await;
    }

    async fn with_providers(&self, work: impl FnOnce(&ProviderStore, &Path) -> io::Result<()> + Send + 'static) {
        let (Some(store), cache) = (self.provider_store().cloned(), self.workdir.provider_cache()) else { return };
        if let Err(error) = blocking(move || work(&store, &cache)).await {
            tracing::warn!(%error, "cannot use the provider cache, and the run goes on without");
        }
    }
}
