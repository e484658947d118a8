//! The git repository in the current directory, for the commands that need no server.

use std::sync::Arc;

use anyhow::{Context, anyhow};

use crate::{
    domain::{
        base::{Digest, Repo, RepoPath, Sha},
        pull::parse_git_url,
        terraform::{AtlantisYaml, Source},
    },
    forge::Forges,
    git::{Commit, Git, Repository},
    roots::{Index, SIZE_LIMIT, tree_cache::TreeCache},
    system::{child::ChildEnv, sandbox::Sandbox},
};

pub struct LocalRepository {
    pub git: Repository,
    tree_cache: TreeCache,
}

impl LocalRepository {
    pub async fn open() -> anyhow::Result<Self> {
        let env = ChildEnv::new(std::env::vars_os(), &[]);
        let tree_cache = TreeCache::new(env.variables(), Forges::new(Vec::new())?.into());
        Ok(Self { git: Repository::at(Git::find(env, Sandbox::default()).await?, ".".into()), tree_cache })
    }

    pub async fn head(&self) -> anyhow::Result<Commit> {
        let head = self.git.commit("HEAD").await;
        let head = head.map_err(|error| anyhow!("{error:#}. Run this in a clone of your repository"))?;
        self.commit(head.context("this checkout has no commit yet")?).await
    }

    pub async fn commit(&self, id: Sha) -> anyhow::Result<Commit> {
        let commit = self.git.resolve(&Source::Commit(id)).await;
        commit.map_err(|failure| failure.into_error(|_| anyhow!("cannot read the commit")))
    }

    pub async fn file(&self, commit: &Commit, path: &RepoPath) -> anyhow::Result<Option<Vec<u8>>> {
        let tree = self.tree_cache.tree(&self.git, &commit.tree).await?;
        let file = self.git.file(&commit.id, &tree, path, SIZE_LIMIT).await;
        file.map_err(|failure| failure.into_error(anyhow::Error::from))
    }

    /// `key` must differ wherever `atlantis_yaml` does, because indexes are cached by it.
    pub async fn index(&self, commit: &Commit, atlantis_yaml: AtlantisYaml, key: Digest) -> anyhow::Result<Arc<Index>> {
        Ok(self.tree_cache.index(&self.git, &commit.tree, atlantis_yaml, key).await?)
    }
}

/// The repository that the remote `origin` names. Over SSH, a host can be an alias such as `github.com-work`, or another
/// machine than the forge's own. Rules for such a name would never apply, so an SSH remote counts only if its host is
/// github.com or gitlab.com.
pub fn origin() -> Option<Repo> {
    let output = std::process::Command::new("git").args(["remote", "get-url", "origin"]).output().ok()?;
    let url = parse_git_url(str::from_utf8(&output.stdout).ok()?.trim())?;
    let is_http = matches!(url.scheme(), "http" | "https");
    let host = url.host_str().filter(|host| is_http || ["github.com", "gitlab.com"].contains(host))?;
    let path = url.path().trim_matches('/');
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).parse().ok()
}
