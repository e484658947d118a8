//! Fetches everything that one checkout needs into the mirrors: submodules at any depth, and LFS objects.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use tokio::sync::OnceCell;

use super::Checkouts;
use crate::{
    domain::{
        base::{Repo, RepoPath, Sha},
        pull::{Account, RepoLocation, Submodule, SubmoduleDeclaration},
        terraform::{MissingPath, MissingReason, Source},
    },
    fault::{Failure, Fault, split},
    git::{CheckoutRepo, CheckoutSpec, Mirror, Origin, Upstream},
};

/// A few repositories that pin each other many times could otherwise fill the disk.
const MAX_SUBMODULES: usize = 1000;

pub(super) struct SpecBuilder<'a> {
    checkouts: &'a Checkouts,
    repo: &'a Repo,
    forge: &'a Account,
    mirror: Arc<Mirror>,
    /// The repositories that the default branch has as submodules at any depth, in lower case.
    listed: OnceCell<BTreeSet<Repo>>,
}

impl<'a> SpecBuilder<'a> {
    pub async fn new(checkouts: &'a Checkouts, repo: &'a Repo) -> Result<Self, Fault> {
        let forge = checkouts.forges.of(repo)?.account();
        let mirror = checkouts.mirrors.of(repo).await?;
        Ok(Self { checkouts, repo, forge, mirror, listed: OnceCell::new() })
    }

    /// Fetches the repository's own commit, without its submodules and LFS objects.
    pub async fn superproject(&self, source: &Source) -> Result<CheckoutRepo, Fault> {
        let remote = self.checkouts.forges.of(self.repo)?.remote(self.repo).await?;
        let commit = self.mirror.fetch_and_resolve(&remote, source).await?;
        let tree = self.checkouts.tree_cache.tree(&self.mirror.repository, &commit.tree).await?;
        let contents = self.mirror.contents(&commit.tree, Some(&tree)).await?;
        let origin = Origin { url: remote.url, branches: Vec::new(), submodules: Vec::new() };
        let mirror = self.mirror.clone();
        Ok(CheckoutRepo { path: RepoPath::top(), mirror, commit: commit.id, contents, lfs_files: Vec::new(), origin })
    }

    /// `default_branch` decides which submodules are fetched with the bot's token.
    pub async fn build(&self, top: CheckoutRepo, default_branch: &Sha) -> Result<CheckoutSpec, Fault> {
        let mut spec = CheckoutSpec { repos: Vec::new(), missing_paths: Vec::new() };
        let location = self.own_location();
        let upstream = self.upstream(&location, true).await?;
        let mut pending = VecDeque::from([(top, location, upstream)]);
        let mut count = 0;
        while let Some((mut checkout_repo, location, upstream)) = pending.pop_front() {
            spec.missing_paths.extend(fetch_lfs_files(&mut checkout_repo, &upstream).await?);
            for submodule in &checkout_repo.contents.clone().submodules {
                let path = checkout_repo.path_of(submodule.path.as_str().as_ref());
                count += 1;
                let located = match self.locate(submodule, &location) {
                    Ok(_) if count > MAX_SUBMODULES => Err(MissingReason::TooMany { limit: MAX_SUBMODULES }),
                    located => located,
                };
                let fetched = match located {
                    Ok((name, location)) => {
                        let upstream =
                            self.upstream(&location, self.may_use_token(&location, default_branch).await?).await?;
                        checkout_repo.origin.submodules.push(SubmoduleDeclaration { name, url: upstream.url.clone() });
                        let fetched = split(self.submodule(path.clone(), &submodule.commit, &upstream).await)?;
                        let cause = |error| missing_reason(&location, &upstream, error);
                        fetched.map_err(cause).map(|checkout_repo| (checkout_repo, location, upstream))
                    }
                    Err(cause) => Err(cause),
                };
                match fetched {
                    Ok(next) => pending.push_back(next),
                    Err(cause) => spec.missing_paths.push(MissingPath { path, cause }),
                }
            }
            spec.repos.push(checkout_repo);
        }
        Ok(spec)
    }

    fn own_location(&self) -> RepoLocation {
        RepoLocation::Forge(self.checkouts.forges.repo_names.current(self.repo))
    }

    /// Returns the submodule's name, and where its repository is.
    fn locate(
        &self,
        submodule: &Submodule,
        superproject: &RepoLocation,
    ) -> Result<(String, RepoLocation), MissingReason> {
        let SubmoduleDeclaration { name, url } = submodule.declared.as_ref().ok_or(MissingReason::Undeclared)?;
        Ok((name.clone(), superproject.of_submodule(url, self.forge).ok_or(MissingReason::ForbiddenUrl)?))
    }

    /// Fetches a submodule's commit. The user's error is git's reason why that cannot be done.
    async fn submodule(&self, path: RepoPath, commit: &Sha, upstream: &Upstream) -> Result<CheckoutRepo, Failure> {
        let mirror = self.checkouts.mirrors.of_submodule(self.repo, upstream).await?;
        mirror.fetch_pinned_commit(upstream, commit).await?;
        let contents = match async { mirror.contents(&mirror.tree_of(commit).await?, None).await }.await {
            Err(Fault::Broken(error)) => {
                mirror.discard().await;
                return Err(Failure::User(error));
            }
            read => read?,
        };
        let origin = Origin { url: upstream.url.clone(), branches: Vec::new(), submodules: Vec::new() };
        Ok(CheckoutRepo { path, mirror, commit: commit.clone(), contents, lfs_files: Vec::new(), origin })
    }

    async fn upstream(&self, location: &RepoLocation, may_use_token: bool) -> Result<Upstream, Fault> {
        let forges = &self.checkouts.forges;
        let login = match location {
            RepoLocation::Forge(repo) if may_use_token => {
                match forges.of(self.repo)?.remote(&forges.repo_names.stored(repo)).await {
                    Ok(remote) => Some(remote.login),
                    // A GitHub App has no token for an owner that has not installed it, whose repository may be public.
                    Err(Fault::Broken(_)) => None,
                    Err(outage) => return Err(outage),
                }
            }
            _ => None,
        };
        Ok(Upstream { url: location.url(self.forge), login, is_forge: matches!(location, RepoLocation::Forge(_)) })
    }

    async fn may_use_token(&self, location: &RepoLocation, default_branch: &Sha) -> Result<bool, Fault> {
        let RepoLocation::Forge(repo) = location else { return Ok(false) };
        if self.checkouts.shares_forge_token || self.checkouts.submodule_allowlist.allows(repo) {
            return Ok(true);
        }
        Ok(self.listed.get_or_try_init(|| self.listed_by(default_branch)).await?.contains(&repo.in_lower_case()))
    }

    /// A nested submodule counts as listed if it is declared at the commit that the default branch pins. Only the
    /// forge's own repositories are followed, so that a stranger's `.gitmodules` lists nothing.
    async fn listed_by(&self, default_branch: &Sha) -> Result<BTreeSet<Repo>, Fault> {
        let top = self.superproject(&Source::Commit(default_branch.clone())).await?;
        let mut listed = BTreeSet::new();
        let mut followed = BTreeSet::new();
        let mut pending = vec![(top.contents, self.own_location())];
        while let Some((contents, superproject)) = pending.pop() {
            let locate = |declared: &SubmoduleDeclaration| superproject.of_submodule(&declared.url, self.forge);
            for (path, declared) in &contents.declarations {
                let Some(ref location @ RepoLocation::Forge(ref repo)) = locate(declared) else { continue };
                listed.insert(repo.in_lower_case());
                if let Some(pinned) = contents.submodules.iter().find(|submodule| submodule.path == *path)
                    && followed.len() < MAX_SUBMODULES
                    && followed.insert((repo.clone(), pinned.commit.clone()))
                {
                    let upstream = self.upstream(location, true).await?;
                    let fetched = split(self.submodule(path.clone(), &pinned.commit, &upstream).await)?;
                    if let Ok(checkout_repo) = fetched {
                        pending.push((checkout_repo.contents, location.clone()));
                    }
                }
            }
        }
        Ok(listed)
    }
}

fn missing_reason(location: &RepoLocation, upstream: &Upstream, error: String) -> MissingReason {
    match location {
        RepoLocation::Forge(repo) if upstream.login.is_some() => MissingReason::Refused { repo: repo.clone(), error },
        RepoLocation::Forge(repo) => MissingReason::Unlisted { repo: repo.clone(), error },
        RepoLocation::Elsewhere(url) => MissingReason::Unreachable { url: url.to_string(), error },
    }
}

/// Adds the LFS files that could be fetched to `checkout_repo`, and returns the others.
async fn fetch_lfs_files(checkout_repo: &mut CheckoutRepo, upstream: &Upstream) -> Result<Vec<MissingPath>, Fault> {
    let contents = checkout_repo.contents.clone();
    let mut missing_paths = Vec::new();
    let pointers = contents.lfs_files.iter().map(|file| &file.pointer).filter(|pointer| !pointer.needs_extension);
    let missing = checkout_repo.mirror.lfs.fetch(upstream, contents.lfs_url.as_deref(), pointers.collect()).await?;
    for file in &contents.lfs_files {
        let cause = match missing.get(&file.pointer) {
            Some(error) => MissingReason::LfsObject { error: error.clone() },
            None if file.pointer.needs_extension => MissingReason::LfsExtension,
            None => {
                checkout_repo.lfs_files.push(file.clone());
                continue;
            }
        };
        missing_paths.push(MissingPath { path: checkout_repo.path_of(&file.path), cause });
    }
    Ok(missing_paths)
}
