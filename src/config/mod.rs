//! Reads the server's flags, `repos.yaml` and `atlantis.yaml`, and resolves them into domain types.

mod atlantis_settings;
mod atlantis_yaml;
mod calendar;
mod checks;
mod drift;
mod environments;
mod extra_args;
mod flag_file;
mod flag_sources;
mod flags;
mod guards;
mod live;
mod policies;
mod quotable;
mod repos;
mod repos_draft;
mod schema;
mod shared;
mod text_or;
mod workflows;
mod yaml;
mod yaml_text;

use std::path::Path;

use crate::domain::terraform::AtlantisYaml;

pub use self::{
    atlantis_settings::AtlantisSettings,
    atlantis_yaml::{Permissions, Validation, default_for as default_atlantis_yaml, parse as parse_atlantis_yaml},
    environments::ListedApprover,
    flag_sources::{add_sources, without_secrets},
    flags::{EngineFlags, HttpFlags, LogFormat, ServerFlags, StorageFlags, TrustFlags},
    live::LiveConfig,
    repos::{ParsedRepos, parse as parse_repos},
    repos_draft::{EnvironmentChoices, NewEntry, ReposDraft, keys_in},
    schema::FileKind,
    yaml::read as read_file,
};

pub fn load_repos(path: &Path) -> anyhow::Result<ParsedRepos> {
    parse_repos(&path.display().to_string(), &read_file(path)?)
}

pub fn load_atlantis_yaml(path: &Path, validation: Validation<'_>) -> anyhow::Result<AtlantisYaml> {
    parse_atlantis_yaml(&path.display().to_string(), &read_file(path)?, validation)
}

#[cfg(test)]
mod compat_tests;
