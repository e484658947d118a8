//! `plangate affected`.

use std::{collections::BTreeSet, io::Write, sync::Arc};

use anyhow::{Context, ensure};
use clap::Args;
use serde::Serialize;

use super::{ATLANTIS_YAML, local_repository::LocalRepository};
use crate::{
    config::{self, Validation},
    domain::{
        base::{Digest, EnvName, RepoPath},
        rules::environment_of,
        terraform::{OpenReason, RootId, UnclaimedKind},
    },
    git::Commit,
    roots::{Diff, Index, SIZE_LIMIT},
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

/// Prints the affected roots to standard output, for scripts. The explanations go to standard error.
pub async fn list(flags: &Flags) -> anyhow::Result<()> {
    let (before, after) = indexes(&flags.base).await?;
    let diff = Diff::between(&before, &after, ATLANTIS_YAML.parse()?);
    let destroyed = diff.destroyed();
    let mut roots = diff.affected();
    roots.extend(destroyed.clone());
    let describe = |(root, because): (RootId, _)| {
        let index = if destroyed.contains_key(&root) { &before } else { &after };
        let environment = environment_of(&index.rules_root(&root), &[]).map(|found| found.name.clone());
        Affected { root, environment, because }
    };
    let affected: Vec<_> = roots.into_iter().map(describe).collect();

    if flags.json {
        _ = super::print(&(serde_json::to_string_pretty(&affected)? + "\n"))?;
    } else {
        for Affected { root, because, .. } in &affected {
            if super::print(&format!("{root}\n"))?.is_break() {
                return Ok(());
            }
            explain(
                destroyed.contains_key(root).then(|| "  is deleted, so its plan destroys its resources".to_owned()),
            );
            explain(after.values_awaiting_a_workspace(root).map(|file| format!("  if the workspace of {file} exists")));
            explain(because.iter().map(|file| format!("  because of {file}")));
        }
    }
    explain(
        after.roots().filter_map(|root| Some(format!("open root {root}: {}", why_open(&after.open_reason(root)?)))),
    );
    let planned: BTreeSet<_> = affected.into_iter().map(|affected| affected.root).collect();
    explain(diff.unclaimed_files(&after, &planned).into_iter().map(|(file, kind)| describe_file(file, &kind)));
    explain(after.missing_projects().map(|project| format!("missing project {project}: there is no such directory")));

    let added: Vec<_> = after
        .missing_projects()
        .filter(|project| diff.adds_project(project))
        .map(|project| project.dir.as_str())
        .collect();
    ensure!(
        added.is_empty(),
        "{ATLANTIS_YAML} lists {}, which does not exist: correct the project's dir",
        added.join(", ")
    );
    Ok(())
}

fn explain(lines: impl IntoIterator<Item = String>) {
    // A closed pipe, as after `head`, is not an error.
    for line in lines {
        _ = writeln!(std::io::stderr(), "{line}");
    }
}

fn why_open(reason: &OpenReason) -> String {
    match reason {
        OpenReason::UnknownPath(place, None) => format!("a path in {place} cannot be evaluated"),
        OpenReason::UnknownPath(place, Some(address)) => format!("a path in {place} cannot be evaluated, in {address}"),
        OpenReason::UnknownSource(place) => {
            format!("a source in {place} cannot be evaluated, or is a unit outside the repository")
        }
        OpenReason::UnreadableFile(file) => {
            format!(
                "{file} cannot be read: it does not parse, is larger than {} MiB, or is generated",
                SIZE_LIMIT >> 20
            )
        }
        OpenReason::CodeElsewhere(dir) => format!("the code of {dir} lies in a submodule, or outside the repository"),
        OpenReason::RunsAProgram(program) => format!("it runs a program while it plans, in {program}"),
        OpenReason::TooComplex => "its code takes too many steps to evaluate".to_owned(),
    }
}

fn describe_file(file: &RepoPath, kind: &UnclaimedKind) -> String {
    match kind {
        UnclaimedKind::Setting => format!("unclaimed file {file}: no root is known to read it"),
        UnclaimedKind::Module(dir) => format!("unclaimed file {file}: no root is known to call {dir}"),
        UnclaimedKind::Other | UnclaimedKind::Harmless => format!("unclaimed file {file}: an open root may read it"),
        UnclaimedKind::Shared => format!("shared file {file}: an open root may read it too"),
    }
}

/// Returns the indexes of the merge base with `base`, and of HEAD.
async fn indexes(base: &str) -> anyhow::Result<(Arc<Index>, Arc<Index>)> {
    let local = LocalRepository::open().await?;
    let head = local.head().await?;
    let base = local
        .git
        .commit(base)
        .await?
        .with_context(|| format!("{base} is not a commit here: fetch it, or give another --base"))?;
    let fork_point = local.git.merge_base(&base, &head.id).await.context("if this clone is shallow, deepen it")?;
    let (before, _) = index(&local, &local.commit(fork_point).await?).await?;
    let (after, validity) = index(&local, &head).await?;
    validity.map(|()| (before, after))
}

/// Returns the commit's index, and the result of validating its `atlantis.yaml`. An invalid file is indexed as if it
/// were absent.
async fn index(local: &LocalRepository, commit: &Commit) -> anyhow::Result<(Arc<Index>, anyhow::Result<()>)> {
    let file = local.file(commit, &ATLANTIS_YAML.parse()?).await?;
    let key = Digest::of(&file);
    let (atlantis_yaml, validity) =
        match file.map(|file| config::parse_atlantis_yaml(ATLANTIS_YAML, &file, Validation::FileOnly)).transpose() {
            Ok(atlantis_yaml) => (atlantis_yaml, Ok(())),
            Err(error) => (None, Err(error)),
        };
    Ok((local.index(commit, atlantis_yaml.unwrap_or_default(), key).await?, validity))
}
