//! `plangate init`: writes a `repos.yaml` for the repository in the current directory.

mod questions;
mod report;

use std::{fs::File, io::Write, path::PathBuf};

use anyhow::{Context, anyhow, ensure};

use self::{
    questions::{ChoiceFlags, Questions},
    report::Report,
};
use super::{
    local_repository::{self, LocalRepository},
    rules_for,
};
use crate::{
    config::{self, AtlantisSettings, NewEntry, Permissions, ReposDraft, Validation},
    domain::{
        base::{Digest, Repo},
        rules::{ServerConfig, atlantis_differences, propose_environments},
    },
};

#[derive(clap::Args)]
pub struct Flags {
    /// The repository, as host/owner/name [default: that of origin, or else all]
    #[arg(long)]
    repo: Option<Repo>,
    #[command(flatten)]
    choices: ChoiceFlags,
    /// Ask nothing, and take the defaults
    #[arg(long, short)]
    yes: bool,
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "repos.yaml")]
    output: PathBuf,
    /// Overwrite that file if it exists
    #[arg(long)]
    force: bool,
    /// Atlantis's server config file
    #[arg(long, value_name = "FILE")]
    atlantis_config: Option<PathBuf>,
    /// The repos.yaml to start from [default: the one in Atlantis's settings]
    #[arg(long, value_name = "FILE")]
    atlantis_repo_config: Option<PathBuf>,
    /// Atlantis's own flags, after --
    #[arg(last = true, value_name = "ATLANTIS_FLAGS")]
    atlantis_flags: Vec<String>,
}

pub async fn run(flags: &Flags) -> anyhow::Result<()> {
    let local = LocalRepository::open().await?;
    let head = local.head().await?;
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let atlantis = AtlantisSettings::read(flags.atlantis_config.as_deref(), variables, &flags.atlantis_flags)?;
    let existing = existing_rules(flags, &atlantis)?;
    let has_existing_rules = existing.is_some();
    let start = existing.unwrap_or_else(ReposDraft::empty);

    let questions = Questions::new(flags.yes);
    let output = flags.output.display();
    let overwrites = flags.force || (flags.output.exists() && questions.confirm(&format!("Overwrite {output}?"))?);
    ensure!(
        overwrites || !flags.output.exists(),
        "{output} exists, so nothing was written: give another --output, or --force to overwrite it"
    );
    let repo = match &flags.repo {
        Some(repo) => Some(repo.clone()),
        None => questions.repository(local_repository::origin())?,
    };
    let repo = repo.as_ref();

    let server = server_config(&start, &atlantis)?;
    ensure!(
        rules_for(&server, repo).environments().is_empty(),
        "the existing repos.yaml already has environments for this repository: edit them there, or give another --repo"
    );
    let path = rules_for(&server, repo).file();
    let file = local.file(&head, &path).await?;
    // An existing repos.yaml already says what a repository may do, and init must not loosen that.
    let permissions = match &file {
        Some(file) if !has_existing_rules => Permissions::needed_by(path.as_str(), file)?,
        _ => Permissions::default(),
    };
    let entry = NewEntry::new(repo, &permissions);
    let server = server_config(&start.with_entry(&entry)?, &atlantis)?;
    let rules = rules_for(&server, repo);
    let atlantis_yaml = match &file {
        Some(file) => {
            config::parse_atlantis_yaml(path.as_str(), file, Validation::Server(rules, None)).map_err(|error| {
                anyhow!(
                    "{error:#}. Nothing was written: correct that file, or name the repos.yaml that it needs with \
                     --atlantis-repo-config"
                )
            })?
        }
        None => config::default_atlantis_yaml(rules),
    };

    let index = local.index(&head, atlantis_yaml.clone(), Digest::of(&file)).await?;
    let roots: Vec<_> = index.roots().map(|root| index.rules_root(root)).collect();
    ensure!(
        !roots.is_empty() || has_existing_rules,
        "HEAD has no Terraform or Terragrunt root, so nothing was written: commit your code first"
    );
    let proposed = propose_environments(&roots);
    let choices = questions.choices(&flags.choices, &proposed)?;
    let draft = start.with_entry(&entry.with_environments(&proposed, &choices))?;
    let written = if overwrites { File::create(&flags.output) } else { File::create_new(&flags.output) };
    written
        .and_then(|mut file| file.write_all(draft.text().as_bytes()))
        .with_context(|| format!("cannot write {output}"))?;

    // The report reads the written rules back, so that it shows what the server will make of them.
    let server = server_config(&draft, &atlantis)?;
    let rules = rules_for(&server, repo);
    let mut report = Report::new(&flags.output, repo);
    report.environments(&roots, rules.environments());
    report.missing_projects(index.missing_projects());
    report.permissions(&permissions);
    // Atlantis refuses the key `environments`, so a file that had it already belongs to a plangate server.
    if start.parse()?.repos.iter().any(|entry| entry.environments.is_some()) {
        report.steps_on_a_running_server();
    } else if !atlantis.is_empty() || has_existing_rules || file.is_some() {
        let keys = &config::keys_in(start.text().as_bytes()) | &config::keys_in(&file.unwrap_or_default());
        report.start_problems(&atlantis.start_problems());
        report.differences(&atlantis_differences(&atlantis.flags, &keys, rules, &atlantis_yaml));
        report.without_effect(&atlantis, &draft.parse()?.ignored_keys);
        report.steps_from_atlantis(&atlantis);
    } else {
        report.first_steps();
    }
    Ok(super::print(report.text()).map(drop)?)
}

fn existing_rules(flags: &Flags, atlantis: &AtlantisSettings) -> anyhow::Result<Option<ReposDraft>> {
    let path = flags.atlantis_repo_config.clone().or_else(|| atlantis.flags.text("repo-config").map(PathBuf::from));
    let (name, bytes) = match (path, atlantis.flags.text("repo-config-json")) {
        (Some(path), _) => {
            let remedy = "copy Atlantis's repos.yaml to this machine, and name it with --atlantis-repo-config";
            (path.display().to_string(), config::read_file(&path).map_err(|error| anyhow!("{error:#}: {remedy}"))?)
        }
        (None, Some(json)) => ("--repo-config-json".to_owned(), json.into()),
        (None, None) => return Ok(None),
    };
    ReposDraft::copy_of(&name, &bytes, &atlantis.secrets).map(Some)
}

fn server_config(draft: &ReposDraft, atlantis: &AtlantisSettings) -> anyhow::Result<ServerConfig> {
    let mut server = draft.parse()?.into_offline_config();
    if let Some(mode) = atlantis.flags.text("autodiscover-mode") {
        server.planning.discovery.mode = mode.parse().context("autodiscover-mode must be auto, enabled or disabled")?;
    }
    Ok(server)
}
