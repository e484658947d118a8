//! Giving a run its providers from the store, and adding to the store what the run has downloaded.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use serde_json::{Map, json};

use crate::{
    engine::{
        Session,
        calls::context::{Context, LOCK_FILE, Subcommand},
        install::{
            lock_file::{self, LockedProvider},
            providers::{InstallMode, ProviderStore},
        },
    },
    fault::{Failure, blocking},
};

impl Session<'_> {
    /// Returns `None` for engines before 0.14 too, because they have no lock file that identifies their providers.
    pub(in crate::engine) fn provider_store(&self) -> Option<&ProviderStore> {
        if self.engine.version.is_at_least(0, 14) { self.engine_tools.providers.as_ref() } else { None }
    }

    pub(in crate::engine) fn locked_providers(&self, context: &Context) -> Vec<LockedProvider> {
        lock_file::parse(&context.lock_file(self.workdir))
    }

    /// Fills the run's provider cache from the store.
    pub(in crate::engine) async fn fill_provider_cache(&self, locked: Vec<LockedProvider>) {
        let mode = if self.root.setup.workflow.has_scripts() { InstallMode::Copy } else { InstallMode::Link };
        self.with_providers(move |store, cache| store.fill_cache(cache, &locked, mode)).await;
    }

    /// Installs the plan's providers, which the artifact holds only for engines before 0.14. The apply checks them
    /// against the lock file.
    pub(super) async fn install_providers(&self) -> Result<(), Failure> {
        let context = self.context()?;
        let locked = self.locked_providers(&context);
        self.fill_provider_cache(locked.clone()).await;
        if self.link_providers(&context, &locked)? {
            return Ok(());
        }
        match self.fetch_providers(&context, &locked).await {
            // A script may have used another engine, and then it brings its own providers too.
            Err(Failure::User(_)) if !self.root.setup.workflow.has_the_plan_step() => Ok(()),
            fetched => fetched,
        }
    }

    /// Links the providers from the run's cache into the data directory. If the cache lacks a provider, this does
    /// nothing and returns `false`.
    pub(in crate::engine) fn link_providers(&self, context: &Context, locked: &[LockedProvider]) -> io::Result<bool> {
        let cache = self.workdir.provider_cache();
        let installed = context.data_dir().join("providers");
        let has_all = locked.iter().all(|provider| provider.path_in(&cache).exists());
        if has_all && !locked.is_empty() {
            // A data directory outside the checkout outlasts its run, and may have the providers already.
            let missing = locked.iter().filter(|provider| !provider.path_in(&installed).exists());
            let link = |provider: &LockedProvider| {
                _ = fs::remove_file(provider.path_in(&installed));
                provider.link_in(&installed, &provider.path_in(&cache))
            };
            self.workdir.sandbox().inside(|| missing.into_iter().try_for_each(link))?;
        }
        Ok(has_all)
    }

    /// Downloads the providers with `init`. That `init` must not open the backend, whose credentials may come from
    /// steps that have not run yet. So it cannot see which providers only the state needs, and an override file lists
    /// them all.
    async fn fetch_providers(&self, context: &Context, locked: &[LockedProvider]) -> Result<(), Failure> {
        let backend = context.backend_file();
        let lock = context.dir.join(LOCK_FILE);
        let list = context.dir.join("plangate_override.tf.json");
        let entry = |(number, provider): (usize, &LockedProvider)| {
            (format!("locked{number}"), json!({ "source": provider.source, "version": provider.version }))
        };
        let all: Map<_, _> = locked.iter().enumerate().map(entry).collect();
        let required = json!({ "terraform": { "required_providers": all } }).to_string();
        // The lock file is restored afterwards, because OpenTofu rewrites the entries from HashiCorp's registry, and
        // fails if it is told not to.
        let kept = [backend.clone(), lock].map(|path| (self.workdir.read(&path).ok(), path));
        self.workdir.sandbox().inside(|| {
            _ = fs::remove_file(backend);
            File::create_new(&list)?.write_all(required.as_bytes())
        })?;

        let flags = ["-backend=false", "-get=false"].map(str::to_owned);
        let fetched = context.query(self.workdir, Subcommand::Init, &flags).await.map(drop);
        self.workdir.sandbox().inside(|| fs::remove_file(list))?;
        kept.into_iter()
            .try_for_each(|(bytes, path)| bytes.map_or(Ok(()), |bytes| self.workdir.write(&path, &bytes)))?;
        fetched
    }

    /// Adds the providers that the run has installed to the store. The lock file is read now, because `init` may have
    /// written it.
    pub(in crate::engine) async fn store_new_providers(&self) {
        let locked = self.locked_providers(&self.context().unwrap_or_else(|_| self.default_context()));
        self.with_providers(move |store, cache| store.store_new(cache, &locked)).await;
    }

    async fn with_providers(&self, work: impl FnOnce(&ProviderStore, &Path) -> io::Result<()> + Send + 'static) {
        let (Some(store), cache) = (self.provider_store().cloned(), self.workdir.provider_cache()) else { return };
        let sandbox = self.workdir.sandbox().clone().with_writable(store.dir.clone());
        let done = blocking(move || {
            fs::create_dir_all(&store.dir)?;
            sandbox.inside(|| work(&store, &cache))
        });
        if let Err(error) = done.await {
            tracing::warn!(%error, "cannot use the provider cache, and the run goes on without");
        }
    }
}
