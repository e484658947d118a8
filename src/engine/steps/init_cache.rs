//! Skipping a plan's `init` where it would only write the same files as the last time.
//!
//! The files are cached before any code of a pull request has run. The engine checks them against the backend, the
//! modules and the lock file, and asks for `init` if anything does not match.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::{
    domain::{base::Digest, terraform::EngineStep},
    engine::Session,
    fault::Failure,
    system::sync::lock,
};

/// The cache is emptied when it reaches this many entries.
const MAX_ENTRIES: usize = 5000;
const FILES: [&str; 2] = [".terraform/terraform.tfstate", ".terraform/modules/modules.json"];

/// The files that `init` has written, by the digest of its inputs. They are kept only in memory, because a backend's
/// settings can be secret.
#[derive(Default)]
pub struct InitCache(Mutex<HashMap<Digest, Arc<CachedFiles>>>);

type CachedFiles = [Option<Vec<u8>>; FILES.len()];

impl InitCache {
    fn entries(&self) -> MutexGuard<'_, HashMap<Digest, Arc<CachedFiles>>> {
        lock(&self.0)
    }
}

impl Session<'_> {
    /// Restores the files of `init` from the cache if possible, and otherwise runs `init`. Returns whether the cache
    /// was used.
    pub(in crate::engine) async fn init_if_needed(&self, extra: &[String]) -> Result<bool, Failure> {
        if self.dir().join(".terraform").exists() {
            // This is a second plan in the same checkout. The root's code has run by now, so nothing may be cached.
            return self.init(extra).await.map(|()| false);
        }
        let key = self.init_key(extra);
        let cached = key.as_ref().and_then(|key| self.engine_tools.init_cache.entries().get(key).cloned());
        let context = self.default_context();
        if let Some(cached) = cached
            && self.link_providers(&context, &self.locked_providers(&context))?
        {
            let files =
                FILES.iter().zip(&*cached).filter_map(|(name, bytes)| Some((self.dir().join(name), bytes.as_ref()?)));
            self.workdir.sandbox().inside(|| {
                files.into_iter().try_for_each(|(path, bytes)| {
                    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes))
                })
            })?;
            return Ok(true);
        }
        self.init_and_cache(extra).await.map(|()| false)
    }

    pub(in crate::engine) async fn init_and_cache(&self, extra: &[String]) -> Result<(), Failure> {
        let key = self.init_key(extra);
        self.init(extra).await?;
        // A different key means that `init` has changed the lock file. A different backend means that the engine has
        // read other code than the index did.
        let backend = || self.default_context().backend(self.workdir).ok().map(|backend| backend.digest());
        let is_as_keyed =
            |key: &Digest| self.init_key(extra).as_ref() == Some(key) && backend().as_ref() == self.literal_backend();
        if let Some(key) = key.filter(is_as_keyed) {
            let cached = FILES.map(|name| self.workdir.read(&self.dir().join(name)).ok());
            let mut entries = self.engine_tools.init_cache.entries();
            if entries.len() >= MAX_ENTRIES {
                entries.clear();
            }
            entries.insert(key, cached.into());
        }
        Ok(())
    }

    fn literal_backend(&self) -> Option<&Digest> {
        self.root.init_cache_key.as_ref()
    }

    /// Returns the digest of everything that `init` reads, or `None` if its inputs are not fully known.
    fn init_key(&self, extra: &[String]) -> Option<Digest> {
        let root = self.root;
        let variables = self.all_variables();
        let backend = self.literal_backend()?;
        let has_more_args =
            !extra.is_empty() || ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].iter().any(|name| variables.contains_key(*name));
        let place = format!(
            "{:?} {:?} {} {} {:?}",
            variables.get("BASE_REPO_OWNER"),
            variables.get("BASE_REPO_NAME"),
            root.id,
            root.rules_root().id,
            root.setup.modules
        );
        let comes_only_first = root.setup.workflow.plan.iter().skip(1).all(|step| !step.is(EngineStep::Init));
        (comes_only_first && !has_more_args && self.engine.version.is_at_least(1, 0)).then(|| {
            Digest::of([
                place.as_bytes(),
                self.engine.version.to_string().as_bytes(),
                backend.as_str().as_bytes(),
                &self.default_context().lock_file(self.workdir),
            ])
        })
    }
}
