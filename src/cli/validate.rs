//! `plangate validate`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use super::{ATLANTIS_YAML, rules_for};
use crate::{
    config::{self, ParsedRepos, Validation},
    domain::base::Repo,
};

#[derive(Args)]
pub struct Flags {
    /// The server's repos.yaml, which is checked first. The other file is then checked against it
    #[arg(long, value_name = "FILE")]
    repo_config: Option<PathBuf>,
    /// The repository whose entries of repos.yaml apply, as host/owner/name [default: all entries]
    #[arg(long, requires = "repo_config")]
    repo: Option<Repo>,
    /// A repository's file [default: atlantis.yaml, if there is one]
    #[arg(value_name = "ATLANTIS_YAML")]
    file: Option<PathBuf>,
}

pub fn validate(flags: &Flags) -> anyhow::Result<()> {
    let file = flags.file.clone().or_else(|| Some(PathBuf::from(ATLANTIS_YAML)).filter(|default| default.exists()));
    ensure!(
        file.is_some() || flags.repo_config.is_some(),
        "there is no {ATLANTIS_YAML} here: name a file, or give --repo-config"
    );
    let mut server = None;
    if let Some(path) = &flags.repo_config {
        let parsed = config::load_repos(path)?;
        report(path, &parsed)?;
        server = Some(parsed.into_offline_config());
    }
    if let Some(path) = file {
        let rules = server.as_ref().map(|config| rules_for(config, flags.repo.as_ref()));
        let atlantis_yaml = config::load_atlantis_yaml(
            &path,
            rules.map_or(Validation::FileOnly, |rules| Validation::Server(rules, None)),
        )?;
        _ = super::print(&format!("{} is valid. Projects: {}.\n", path.display(), atlantis_yaml.projects.len()))?;
    }
    Ok(())
}

fn report(path: &std::path::Path, parsed: &ParsedRepos) -> std::io::Result<()> {
    for key in &parsed.ignored_keys {
        eprintln!("{}: {key} has no effect: see atlantis-compat.md", path.display());
    }
    super::print(&format!("{} is valid.\n", path.display())).map(drop)
}
