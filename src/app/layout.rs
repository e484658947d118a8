//! Fetching all that one checkout needs into the mirrors: submodules at any depth, and LFS objects.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use tokio::sync::OnceCell;

use super::App;
use crate::{
    domain::{
        base::{Repo, RepoPath, Sha},
        pull::{Account, RepoLocation, Submodule, SubmoduleDeclaration},
        terraform::{MissingPath, MissingReason, Source},
    },
    fault::{Failure, Fault},
    git::{CheckoutRepo, CheckoutSpec, Mirror, Origin, Upstream},
};

/// A few repositories that pin each other many times could otherwise fill the disk.
const MOST_SUBMODULES: usize = 1000;

pub(super) struct Fetcher<'a> {
    app: &'a App,
    repo: &'a Repo,
    forge: &'a Account,
    mirror: Arc<Mirror>,
    /// The repositories that the default branch has as submodules at any depth, in lower case.
    listed: OnceCell<BTreeSet<Repo>>,
}

impl<'a> Fetcher<'a> {
    pub async fn new(app: &'a App, repo: &'a Repo) -> Result<Self, Fault> {
        let (forge, mirror) = (app.forges.of(repo)?.account(), app.mirrors.of(repo).await?);
        Ok(Self { app, repo, forge, mirror, listed: OnceCell::new() })
    }

    pub async fn superproject(&self, source: &Source) -> Result<CheckoutRepo, Fault> {
        let remote = self.app.forges.of(self.repo)?.remote(self.repo).await?;
        let commit = self.mirror.fetch_and_resolve(&remote, source).await?;
        let tree = self.app.tree_cache.tree(&self.mirror.repository, &commit.tree).await?;
        let contents = self.mirror.contents(&commit.tree, Some(&tree)).await?;
        let origin = Origin { url: remote.url, branches: Vec::new(), submodules: Vec::new() };
        let (path, mirror) = (RepoPath::top(), self.mirror.clone());
        Ok(CheckoutRepo { path, mirror, commit: commit.id, contents, lfs_files: Vec::new(), origin })
    }

    /// `default_branch` decides which submodules are fetched with the bot's token.
    pub async fn layout(&self, top: CheckoutRepo, default_branch: &Sha) -> Result<CheckoutSpec, Fault> {
        let mut layout = CheckoutSpec { repos: Vec::new(), missing_paths: Vec::new() };
        let location = RepoLocation::Forge(self.repo.clone());
        let upstream = self.upstream(&location, true).await?;
        let (mut pending, mut count) = (VecDeque::from([(top, location, upstream)]), 0);
        while let Some((mut part, location, upstream)) = pending.pop_front() {
            layout.missing_paths.extend(fetch_lfs_files(&mut part, &upstream).await?);
            for submodule in &part.contents.clone().submodules {
                let path = part.path_of(submodule.path.as_str().as_ref());
                count += 1;
                let located = match self.locate(submodule, &location) {
                    Ok(_) if count > MOST_SUBMODULES => Err(MissingReason::TooMany { limit: MOST_SUBMODULES }),
                    located => located,
                };
                let fetched = match located {
                    Ok((name, location)) => {
                        let upstream =
                            self.upstream(&location, self.may_sign_in(&location, default_branch).await?).await?;
                        part.origin.submodules.push(SubmoduleDeclaration { name, url: upstream.url.clone() });
                        match self.submodule(path.clone(), &submodule.commit, &upstream).await {
                            Ok(part) => Ok((part, location, upstream)),
                            Err(Failure::User(reason)) => Err(cause_of(&location, &upstream, reason)),
                            Err(Failure::Fault(fault)) => return Err(fault),
                        }
                    }
                    Err(cause) => Err(cause),
                };
                match fetched {
                    Ok(next) => pending.push_back(next),
                    Err(cause) => layout.missing_paths.push(MissingPath { path, cause }),
                }
            }
            layout.repos.push(part);
        }
        Ok(layout)
    }

    /// Returns the submodule's name too.
    fn locate(
        &self,
        submodule: &Submodule,
        superproject: &RepoLocation,
    ) -> Result<(String, RepoLocation), MissingReason> {
        let SubmoduleDeclaration { name, url } = submodule.declared.as_ref().ok_or(MissingReason::Undeclared)?;
        Ok((name.clone(), superproject.of_submodule(url, self.forge).ok_or(MissingReason::ForbiddenUrl)?))
    }

    /// [`Failure::User`] is git's reason why the commit cannot be had.
    async fn submodule(&self, path: RepoPath, commit: &Sha, upstream: &Upstream) -> Result<CheckoutRepo, Failure> {
        let mirror = self.app.mirrors.of_submodule(self.repo, upstream).await?;
        mirror.fetch_pinned_commit(upstream, commit).await?;
        let contents = match async { mirror.contents(&mirror.tree_of(commit).await?, None).await }.await {
            Err(Fault::Broken(said)) => {
                mirror.discard().await;
                return Err(Failure::User(said));
            }
            read => read?,
        };
        let origin = Origin { url: upstream.url.clone(), branches: Vec::new(), submodules: Vec::new() };
        Ok(CheckoutRepo { path, mirror, commit: commit.clone(), contents, lfs_files: Vec::new(), origin })
    }

    async fn upstream(&self, location: &RepoLocation, may_sign_in: bool) -> Result<Upstream, Fault> {
        let login = match location {
            RepoLocation::Forge(repo) if may_sign_in => match self.app.forges.of(self.repo)?.remote(repo).await {
                Ok(remote) => Some(remote.login),
                // A GitHub App has no token for an owner that has not installed it, whose repository may be public.
                Err(Fault::Broken(_)) => None,
                Err(outage) => return Err(outage),
            },
            _ => None,
        };
        Ok(Upstream { url: location.url(self.forge), login, is_forge: matches!(location, RepoLocation::Forge(_)) })
    }

    async fn may_sign_in(&self, location: &RepoLocation, default_branch: &Sha) -> Result<bool, Fault> {
        let RepoLocation::Forge(repo) = location else { return Ok(false) };
        if self.app.server.lends_its_token || self.app.server.submodule_allowlist.allows(repo) {
            return Ok(true);
        }
        Ok(self.listed.get_or_try_init(|| self.listed_by(default_branch)).await?.contains(&repo.in_lower_case()))
    }

    /// A nested submodule counts as listed if it is declared at the commit that the default branch pins. Only the
    /// forge's own repositories are followed, so that a stranger's `.gitmodules` lists nothing.
    async fn listed_by(&self, default_branch: &Sha) -> Result<BTreeSet<Repo>, Fault> {
        let top = self.superproject(&Source::Commit(default_branch.clone())).await?;
        let (mut listed, mut followed) = (BTreeSet::new(), BTreeSet::new());
        let mut pending = vec![(top.contents, RepoLocation::Forge(self.repo.clone()))];
        while let Some((contents, superproject)) = pending.pop() {
            let locate = |declared: &SubmoduleDeclaration| superproject.of_submodule(&declared.url, self.forge);
            for (path, declared) in &contents.declarations {
                let Some(ref location @ RepoLocation::Forge(ref repo)) = locate(declared) else { continue };
                listed.insert(repo.in_lower_case());
                if let Some(pinned) = contents.submodules.iter().find(|submodule| submodule.path == *path)
                    && followed.len() < MOST_SUBMODULES
                    && followed.insert((repo.clone(), pinned.commit.clone()))
                {
                    let upstream = self.upstream(location, true).await?;
                    match self.submodule(path.clone(), &pinned.commit, &upstream).await {
                        Ok(part) => pending.push((part.contents, location.clone())),
                        Err(Failure::User(_)) => {}
                        Err(Failure::Fault(fault)) => return Err(fault),
                    }
                }
            }
        }
        Ok(listed)
    }
}

fn cause_of(location: &RepoLocation, upstream: &Upstream, said: String) -> MissingReason {
    match location {
        RepoLocation::Forge(repo) if upstream.login.is_some() => {
            MissingReason::Refused { repo: repo.clone(), error: said }
        }
        RepoLocation::Forge(repo) => MissingReason::Unlisted { repo: repo.clone(), error: said },
        RepoLocation::Elsewhere(url) => MissingReason::Unreachable { url: url.to_string(), error: said },
    }
}

/// Gives `part` the LFS files that could be had, and returns the others.
async fn fetch_lfs_files(part: &mut CheckoutRepo, upstream: &Upstream) -> Result<Vec<MissingPath>, Fault> {
    let (contents, mut gaps) = (part.contents.clone(), Vec::new());
    let pointers = contents.lfs_files.iter().map(|file| &file.pointer).filter(|pointer| !pointer.needs_extension);
    let missing = part.mirror.lfs.fetch(upstream, contents.lfs_url.as_deref(), pointers.collect()).await?;
    for file in &contents.lfs_files {
        let cause = match missing.get(&file.pointer) {
            Some(said) => MissingReason::LfsObject { error: said.clone() },
            None if file.pointer.needs_extension => MissingReason::LfsExtension,
            None => {
                part.lfs_files.push(file.clone());
                continue;
            }
        };
        gaps.push(MissingPath { path: part.path_of(&file.path), cause });
    }
    Ok(gaps)
}
