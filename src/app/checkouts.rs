//! Checking out the whole tree for a run or a hook.

use std::path::Path;

use super::{App, Reservation, layout::Fetcher};
use crate::{
    domain::{
        base::{Branch, Repo, RepoPath, Sha},
        pull::PullRequest,
        terraform::{Source, Variables},
    },
    engine::Workdir,
    fault::Fault,
    git::{Checkout, Mirror, Reuse},
};

impl App {
    /// An empty folder that no other work wants, so there is no turn to wait for.
    pub async fn temporary_folder(&self) -> Result<Reservation, Fault> {
        Ok(self.reservations.reserve(self.workdirs.temporary()?).await?)
    }

    /// What lets git fetch modules from the repository's forge. Empty unless the operator has asked for it.
    pub async fn module_credentials(&self, repo: &Repo) -> Result<Variables, Fault> {
        if !self.server.lends_its_token {
            return Ok(Variables::new());
        }
        let forge = self.forges.of(repo)?;
        Ok(self.mirrors.git.for_modules(forge.account(), &forge.login_for_modules(repo).await?))
    }

    /// All of `source` as a clone has it, at `dir` in `workdir`. What could not be fetched is in the result's `gaps`.
    pub async fn check_out(
        &self,
        pull: &PullRequest,
        source: &Source,
        workdir: &Workdir,
        dir: &Path,
        reuse: Reuse,
    ) -> Result<Checkout, Fault> {
        let layout = Box::pin(async {
            let fetcher = Fetcher::new(self, &pull.id.repo).await?;
            let mut top = fetcher.superproject(source).await?;
            let (default_branch, base) = match source {
                // The commonest case needs no call to the forge. Submodules need today's default branch to judge them.
                Source::Merge { base, .. }
                    if pull.base == pull.default_branch && top.contents.submodules.is_empty() =>
                {
                    (base.clone(), None)
                }
                _ => self.tips(&top.mirror, pull).await?,
            };
            top.origin.branches = remote_branches(pull, source, &default_branch, base);
            fetcher.layout(top, &default_branch).await
        });
        Box::pin(self.checkouts.check_out(&layout.await?, dir, workdir.sandbox(), reuse)).await
    }

    /// The tips of the default branch and of the base, fetched. The base of a merged pull request may be gone.
    async fn tips(&self, mirror: &Mirror, pull: &PullRequest) -> Result<(Sha, Option<Sha>), Fault> {
        let remote = self.forges.of(&pull.id.repo)?.remote(&pull.id.repo).await?;
        match mirror.fetch_branches(&remote, [&pull.base, &pull.default_branch]).await {
            Ok([base, default_branch]) => Ok((default_branch, Some(base))),
            Err(Fault::Broken(_)) if pull.base != pull.default_branch => {
                let [default_branch] = mirror.fetch_branches(&remote, [&pull.default_branch]).await?;
                Ok((default_branch, None))
            }
            Err(fault) => Err(fault),
        }
    }

    /// The paths in `source` for which a plain `git checkout` writes an empty folder or a pointer. Nothing but the
    /// repository's own commits is fetched, so a submodule's path stands for all that lies in it.
    pub async fn submodules_and_lfs_files(&self, repo: &Repo, source: &Source) -> Result<Vec<RepoPath>, Fault> {
        let top = Fetcher::new(self, repo).await?.superproject(source).await?;
        let submodules = top.contents.submodules.iter().map(|submodule| submodule.path.clone());
        Ok(submodules.chain(top.contents.lfs_files.iter().map(|file| top.path_of(&file.path))).collect())
    }
}

/// The branches under `origin/`, with the default branch first. The base is where it was when the head was merged in.
fn remote_branches(pull: &PullRequest, source: &Source, default_branch: &Sha, base: Option<Sha>) -> Vec<(Branch, Sha)> {
    let base = match source {
        Source::Merge { base, .. } => Some(base.clone()),
        Source::Commit(_) => base,
    };
    let mut branches = Vec::new();
    if pull.base != pull.default_branch {
        branches.push((pull.default_branch.clone(), default_branch.clone()));
    }
    branches.extend(base.map(|tip| (pull.base.clone(), tip)));
    branches
}
