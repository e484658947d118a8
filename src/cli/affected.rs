//! `plangate affected`.

use std::io::{ErrorKind, Write};

use anyhow::{Context, bail};
use clap::Args;
use serde::Serialize;

use crate::{
    child::ChildEnv,
    domain::{
        path::RepoPath,
        root::{RootId, Source},
    },
    git::{Git, Repository},
    handlers::survey,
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
    environment: Option<String>,
    because: Vec<RepoPath>,
}

pub async fn list(flags: &Flags) -> anyhow::Result<()> {
    let affected = find(&flags.base).await?;
    let text = match flags.json {
        true => serde_json::to_string_pretty(&affected)? + "\n",
        false => affected.iter().map(|found| format!("{}\n", found.root)).collect(),
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

async fn find(base: &str) -> anyhow::Result<Vec<Affected>> {
    let repository = Repository::at(Git::find(ChildEnv::new(std::env::vars_os(), &[])).await?, ".".into());
    let head = repository.commit("HEAD").await?.context("this checkout has no commit yet")?;
    let base = repository
        .commit(base)
        .await?
        .with_context(|| format!("{base} is not a commit here: fetch it, or give another --base"))?;
    let fork_point = repository.merge_base(&base, &head).await.context("if this clone is shallow, deepen it")?;
    let indexes = survey::index(&repository, [fork_point, head].map(Source::Commit)).await?;
    let Ok([before, after]) = &indexes else { bail!("cannot read the commits") };
    Ok(after
        .affected_since(before)
        .into_iter()
        .map(|(root, because)| Affected { root, environment: None, because })
        .collect())
}
