//! Checks out the whole tree of a commit, for a run or a hook.

use std::{path::Path, sync::Arc};

use super::{Reservation, Reservations, checkout_spec::SpecBuilder};
use crate::{
    domain::{
        base::{Branch, Repo, RepoPath, Sha},
        pull::{Allowlist, PullRequest},
        terraform::{MissingPath, MissingReason, Source, Variables},
    },
    engine::Workdir,
    fault::Fault,
    forge::Forges,
    git::{Checkout, Mirror, Mirrors, Pool, Reuse},
    roots::tree_cache::TreeCache,
};

/// Fetches a commit with its submodules and LFS objects, and writes it to disk.
pub struct Checkouts {
    pub forges: Arc<Forges>,
    pub mirrors: Arc<Mirrors>,
    pub tree_cache: Arc<TreeCache>,
    pub pool: Arc<Pool>,
    pub reservations: Arc<Reservations>,
    /// `--write-git-creds`, which lets modules and submodules be fetched with the bot's token.
    pub shares_forge_token: bool,
    pub submodule_allowlist: Allowlist,
    pub preparing_spare: tokio::sync::Mutex<()>,
}

impl Checkouts {
    /// Returns the variables that let git fetch modules from the repository's forge, or none without
    /// `--write-git-creds`.
    pub async fn module_credentials(&self, repo: &Repo) -> Result<Variables, Fault> {
        if !self.shares_forge_token {
            return Ok(Variables::new());
        }
        let forge = self.forges.of(repo)?;
        Ok(self.mirrors.git.for_modules(forge.account(), &forge.login_for_modules(repo).await?))
    }

    /// Checks out `source` in a new temporary folder, which lasts as long as the reservation.
    pub async fn temporary(&self, pull: &PullRequest, source: &Source) -> Result<(Reservation, Checkout), Fault> {
        let folder = self.reservations.reserve_temporary().await?;
        let checkout = self.check_out(pull, source, &folder.workdir, &folder.workdir.checkout(), Reuse::Any).await?;
        Ok((folder, checkout))
    }

    /// Puts a checkout of `source` into the pool in which nothing has run, so that an apply need not write one. This
    /// does nothing while another is being written.
    pub async fn prepare_spare(&self, pull: &PullRequest, source: &Source) -> Result<(), Fault> {
        let Ok(_alone) = self.preparing_spare.try_lock() else { return Ok(()) };
        let folder = self.reservations.reserve_temporary().await?;
        self.check_out(pull, source, &folder.workdir, &folder.workdir.checkout(), Reuse::Spare).await?;
        folder.release().await;
        Ok(())
    }

    /// Writes all of `source`, as a clone would have it, to `dir` in `workdir`. The result lists the paths that could
    /// not be fetched.
    pub async fn check_out(
        &self,
        pull: &PullRequest,
        source: &Source,
        workdir: &Workdir,
        dir: &Path,
        reuse: Reuse,
    ) -> Result<Checkout, Fault> {
        let spec = Box::pin(async {
            let builder = SpecBuilder::new(self, &pull.id.repo).await?;
            let mut top = builder.superproject(source).await?;
            let (default_branch, base) = match source {
                // The most common case needs no request to the forge. Submodules do need one, because the current
                // default branch decides which of them get the bot's token.
                Source::Merge { base, .. }
                    if pull.base == pull.default_branch && top.contents.submodules.is_empty() =>
                {
                    (base.clone(), None)
                }
                _ => self.fetch_tips(&top.mirror, pull).await?,
            };
            top.origin.branches = remote_branches(pull, source, &default_branch, base);
            builder.build(top, &default_branch).await
        });
        let spec = spec.await?;
        let written = Box::pin(self.pool.check_out(&spec, dir, workdir.sandbox(), reuse)).await;
        let is_unwritable = |missing: &MissingPath| matches!(missing.cause, MissingReason::Unwritable { .. });
        if written.as_ref().is_ok_and(|checkout| !checkout.missing_paths.iter().any(is_unwritable)) {
            return written;
        }
        for repo in &spec.repos {
            repo.mirror.repository.check_integrity().await?;
        }
        written
    }

    /// Fetches the tips of the default branch and of the base. The base of a merged pull request may be gone.
    async fn fetch_tips(&self, mirror: &Mirror, pull: &PullRequest) -> Result<(Sha, Option<Sha>), Fault> {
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

    /// Returns the paths in `source` for which a plain `git checkout` writes an empty folder or a pointer. Only the
    /// repository's own commit is fetched, so a submodule's path stands for all that lies in it.
    pub async fn submodules_and_lfs_files(&self, repo: &Repo, source: &Source) -> Result<Vec<RepoPath>, Fault> {
        let top = SpecBuilder::new(self, repo).await?.superproject(source).await?;
        let submodules = top.contents.submodules.iter().map(|submodule| submodule.path.clone());
        Ok(submodules.chain(top.contents.lfs_files.iter().map(|file| top.path_of(&file.path))).collect())
    }
}

/// Lists the branches under `origin/`, with the default branch first. The base is where it was when the head was merged
/// into it.
fn remote_branches(pull: &PullRequest, source: &Source, default_branch: &Sha, base: Option<Sha>) -> Vec<(Branch, Sha)> {
    let base = match source {
        Source::Merge { base, .. } => Some(base.clone()),
        Source::Commit(_) => base,
    };
    let mut branches = Vec::new();
    if pull.base != pull.default_branch {
        branches.push((pull.default_branch.clone(), default_branch.clone()));
    }
    if let Some(tip) = base {
        branches.push((pull.base.clone(), tip));
    }
    branches
}
