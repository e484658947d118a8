//! Making a fresh checkout ready for the engine.

use std::{fs, io};

use crate::{
    domain::base::RepoPath,
    engine::{
        Secrets, Session,
        calls::{context::UNSAVED_STATE, replay::SavedContext, shim},
    },
    fault::Failure,
    system::disk,
};

impl Session<'_> {
    pub fn set_up(&self) -> Result<(), Failure> {
        self.check_links()?;
        self.workdir.sandbox().inside(|| {
            fs::create_dir_all(self.workdir.saved())?;
            fs::create_dir_all(self.workdir.provider_cache())?;
            // If they were committed, these files could choose the backend, the workspace or the providers, or pose as
            // an unsaved state.
            [".terraform", ".terragrunt-cache", UNSAVED_STATE]
                .iter()
                .try_for_each(|name| disk::remove(&self.dir().join(name)))
        })?;
        Ok(self.install_shims(None)?)
    }

    /// Fails if a symlink leaves the checkout. The links are resolved on disk, because a chain of links can leave the
    /// checkout even if each link seems to stay inside.
    fn check_links(&self) -> Result<(), Failure> {
        let checkout = self.workdir.checkout();
        let leaves = |path: &&RepoPath| {
            checkout.join(path.as_str()).canonicalize().is_ok_and(|real| !real.starts_with(&checkout))
        };
        match self.root.setup.links.iter().chain([&self.root.id.dir]).find(leaves) {
            Some(link) => Err(Failure::User(format!(
                "{link} is a symlink that leaves the repository. Remove it, or point it inside."
            ))),
            None => Ok(()),
        }
    }

    pub(in crate::engine) fn install_shims(&self, saved_plan: Option<shim::SavedPlan>) -> io::Result<()> {
        let unknown = || io::Error::other("the server cannot tell the path of its own program: mount /proc");
        let program = self.engine_tools.engines.shim.as_ref().ok_or_else(unknown)?;
        self.workdir.sandbox().allow_reading(program.clone());
        self.workdir.install_shims(program, &shim::Settings { engines: self.callable.clone(), saved_plan })
    }

    /// Loads the stored plan's context, which all later engine commands use.
    pub(in crate::engine) fn load_replay(&mut self) -> io::Result<SavedContext> {
        let replay = SavedContext::load(self.workdir)?.completed(self.workdir, &self.default_context())?;
        Ok(self.replay.insert(replay).clone())
    }

    /// Gets ready to work on the plan whose artifact has just been unpacked.
    pub async fn adopt_stored_plan(&mut self) -> Result<(), Failure> {
        self.load_replay()?;
        self.secrets.extend(Secrets::load(self.workdir)?);
        let installed = self.install_providers().await;
        self.redact_failure(installed).await
    }
}
