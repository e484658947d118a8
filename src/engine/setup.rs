//! Making a fresh checkout ready for the engine.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde_json::{Map, json};

use super::{
    Session, StepError, lock_file,
    lock_file::Locked,
    providers::{Lending, ProviderStore},
    session::LOCK_FILE,
};
use crate::{domain::path::RepoPath, fault::blocking};

impl Session<'_> {
    pub fn set_up(&self) -> Result<(), StepError> {
        self.check_links()?;
        Ok(self.workdir.fence().inside(|| {
            fs::create_dir_all(self.workdir.saved())?;
            // Committed, these could choose the backend, the workspace or the providers, or pass for a real loss.
            for path in [".terraform", ".terragrunt-cache", "errored.tfstate"].map(|name| self.dir().join(name)) {
                match path.symlink_metadata() {
                    Ok(found) if found.is_dir() => fs::remove_dir_all(&path)?,
                    Ok(_) => fs::remove_file(&path)?,
                    Err(_) => {}
                }
            }
            self.offer_the_engine()
        })?)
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

    pub(super) fn locked_providers(&self) -> Vec<Locked> {
        lock_file::parse(&self.lock_file())
    }

    /// Returns the places that it has filled.
    pub(super) async fn stock_providers(&self, locked: Vec<Locked>) -> Vec<PathBuf> {
        let lending = if self.root.recipe.workflow.has_scripts() { Lending::Copy } else { Lending::Link };
        self.with_providers(move |store, cache| store.stock(cache, &locked, lending)).await
    }

    /// Providers are not in the artifact, except before 0.14. The apply checks them against the lock file.
    pub async fn install_providers(&self) -> Result<(), StepError> {
        let locked = self.locked_providers();
        self.stock_providers(locked.clone()).await;
        if self.link_providers(&locked)? {
            return Ok(());
        }
        match self.fetch_providers(&locked).await {
            // A script may have used another engine, and then brings its own providers too.
            Err(StepError::Failed(_)) if !self.root.recipe.workflow.has_the_plan_step() => Ok(()),
            fetched => fetched,
        }
    }

    /// Installs them from the run's cache. `false`, with nothing done, if that lacks any.
    pub(super) fn link_providers(&self, locked: &[Locked]) -> io::Result<bool> {
        let (cache, installed) = (self.workdir.provider_cache(), self.engine_dir().join(".terraform/providers"));
        let has_all = locked.iter().all(|provider| provider.place_in(&cache).exists());
        if has_all && !locked.is_empty() {
            let link = |provider: &Locked| provider.link_in(&installed, &provider.place_in(&cache));
            self.workdir.fence().inside(|| locked.iter().try_for_each(link))?;
        }
        Ok(has_all)
    }

    /// `init` must not open the backend, whose credentials may come from steps that have not run yet. So it does not
    /// see which providers only the state needs, and is told of all.
    async fn fetch_providers(&self, locked: &[Locked]) -> Result<(), StepError> {
        let dir = self.engine_dir();
        let (backend, lock, list) =
            (dir.join(".terraform/terraform.tfstate"), dir.join(LOCK_FILE), dir.join("plangate_override.tf.json"));
        let entry = |(number, provider): (usize, &Locked)| {
            (format!("locked{number}"), json!({ "source": provider.source, "version": provider.version }))
        };
        let all: Map<_, _> = locked.iter().enumerate().map(entry).collect();
        let required = json!({ "terraform": { "required_providers": all } }).to_string();
        // OpenTofu rewrites the entries from HashiCorp's registry, and fails if it is told not to.
        let kept = [backend.clone(), lock].map(|path| (self.workdir.read(&path).ok(), path));
        self.workdir.fence().inside(|| {
            _ = fs::remove_file(backend);
            File::create_new(&list)?.write_all(required.as_bytes())
        })?;

        let fetched = self
            .step(self.engine(&["init", "-input=false", "-no-color", "-backend=false", "-get=false"]), Stdio::null())
            .await;
        self.workdir.fence().inside(|| fs::remove_file(list))?;
        kept.into_iter()
            .try_for_each(|(bytes, path)| bytes.map_or(Ok(()), |bytes| self.workdir.write(&path, &bytes)))?;
        fetched
    }

    pub(super) async fn keep_providers(&self, lent: Vec<PathBuf>) {
        self.with_providers(move |store, cache| store.keep(cache, &lent)).await;
    }

    async fn with_providers<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&ProviderStore, &Path) -> io::Result<T> + Send + 'static,
    ) -> T {
        let (Some(store), cache) = (self.provider_store().cloned(), self.workdir.provider_cache()) else {
            return T::default();
        };
        let fence = self.workdir.fence().clone().opening(store.0.clone());
        let done = blocking(move || fence.inside(|| work(&store, &cache))).await;
        done.inspect_err(|error| tracing::warn!(%error, "cannot use the provider cache, and the run goes on without"))
            .unwrap_or_default()
    }
}
