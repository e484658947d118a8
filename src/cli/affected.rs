//! `plangate affected`.

use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use serde::Serialize;

use crate::{
    catalog::Catalog,
    child::ChildEnv,
    config,
    config::Judge,
    domain::{
        environment::EnvName,
        names::Sha,
        path::RepoPath,
        plan::Digest,
        root::{RootId, Source},
        rules::environment_of,
    },
    git::{Git, Repository},
    roots::{Index, SIZE_LIMIT, Surroundings},
    sandbox::Fence,
};

#[derive(Args)]
pub struct Flags {
    /// The branch or commit that HEAD would be merged into
    #[arg(long, value_name = "REF")]
    base: String,
    /// Print a JSON array, with the files that affect each root
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Affected {
    #[serde(flatten)]
    root: RootId,
    environment: Option<EnvName>,
    because: Vec<RepoPath>,
}

pub async fn list(flags: &Flags) -> anyhow::Result<()> {
    let affected = find(&flags.base).await?;
    let text = match flags.json {
        true => serde_json::to_string_pretty(&affected)? + "\n",
        false => affected.iter().map(|found| format!("{}\n", found.root)).collect(),
    };
    Ok(super::print(&text).map(drop)?)
}

async fn find(base: &str) -> anyhow::Result<Vec<Affected>> {
    let env = ChildEnv::new(std::env::vars_os(), &[]);
    let catalog = Catalog::new(Surroundings::new(env.variables()));
    let repository = Repository::at(Git::find(env, Fence::default()).await?, ".".into());
    let head = repository.commit("HEAD").await?.context("this checkout has no commit yet")?;
    let base = repository
        .commit(base)
        .await?
        .with_context(|| format!("{base} is not a commit here: fetch it, or give another --base"))?;
    let fork_point = repository.merge_base(&base, &head).await.context("if this clone is shallow, deepen it")?;
    let (before, _) = index(&catalog, &repository, fork_point).await?;
    let (after, is_sound) = index(&catalog, &repository, head).await?;
    is_sound?;
    let mut roots = after.affected_since(&before);
    roots.extend(after.destroyed_since(&before));
    let describe = |(root, because)| Affected {
        environment: environment_of(&root, &[]).map(|found| found.name.clone()),
        root,
        because,
    };
    Ok(roots.into_iter().map(describe).collect())
}

/// With whether its `atlantis.yaml` is sound.
async fn index(
    catalog: &Catalog,
    repository: &Repository,
    commit: Sha,
) -> anyhow::Result<(Arc<Index>, anyhow::Result<()>)> {
    let commit = repository.realize(&Source::Commit(commit)).await?.ok().context("cannot read the commit")?;
    let (tree, path) = (catalog.tree(repository, &commit.tree).await?, "atlantis.yaml".parse::<RepoPath>()?);
    let file = repository.file(&commit.id, &tree, &path, SIZE_LIMIT).await??;
    let key = Digest::of(&file);
    let (manifest, sound) =
        match file.map(|file| config::parse_manifest(path.as_str(), &file, Judge::FileAlone)).transpose() {
            Ok(manifest) => (manifest, Ok(())),
            Err(error) => (None, Err(error)),
        };
    Ok((catalog.index(repository, &commit.tree, manifest.unwrap_or_default(), key).await?, sound))
}
