//! The folders that runs and hooks work in.

use tempfile::TempDir;

use super::App;
use crate::{
    domain::{confinement::Confinement, ids::PlanId, names::Repo, root::Source, state::Variables, tree::Tree},
    engine::Workdir,
    fault::Fault,
    git::Checkout,
};

impl App {
    pub fn workdir(&self, repo: &Repo, plan: PlanId) -> Workdir {
        self.workdirs.of(plan).showing(self.mirrors.objects_of(repo))
    }

    /// It is removed when the first half is dropped.
    pub fn temporary_workdir(&self, repo: &Repo) -> Result<(TempDir, Workdir), Fault> {
        let (removal, workdir) = self.workdirs.temporary()?;
        Ok((removal, workdir.showing(self.mirrors.objects_of(repo))))
    }

    /// What lets git fetch modules from the repository's forge. Empty unless the operator has asked for it.
    pub async fn module_credentials(&self, repo: &Repo) -> Result<Variables, Fault> {
        if !self.server.lends_its_token {
            return Ok(Variables::new());
        }
        let forge = self.forges.of(repo)?;
        Ok(self.mirrors.git.for_modules(forge.account(), &forge.token_for_modules(repo).await?))
    }

    /// All of `source`, or what a root with this `confinement` can see of it.
    pub async fn check_out(
        &self,
        repo: &Repo,
        source: &Source,
        confinement: Option<&Confinement>,
        workdir: &Workdir,
    ) -> Result<Checkout, Fault> {
        let mirror = self.mirrors.of(repo).await?;
        let commit = mirror.recover(&self.forges.of(repo)?.remote(repo).await?, source).await?;
        let (repository, dir, fence) = (&mirror.repository, workdir.checkout(), workdir.fence());
        workdir.remove().await;
        let Some(confinement) = confinement else { return Checkout::create(repository, &commit.id, dir, fence).await };
        let tree = self.catalog.tree(repository, &commit.tree).await?;
        let seen = tree
            .0
            .iter()
            .filter(|(path, _)| confinement.can_see(path))
            .map(|(path, file)| (path.clone(), file.clone()));
        let seen = Tree(seen.collect());
        // A name that is not UTF-8 has lost a byte on its way here.
        match seen.0.keys().any(|path| path.as_str().contains(char::REPLACEMENT_CHARACTER)) {
            true => Checkout::create(repository, &commit.id, dir, fence).await,
            false => Checkout::of_files(repository, &commit.id, &seen, dir, fence).await,
        }
    }
}
