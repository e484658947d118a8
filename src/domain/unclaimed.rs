//! Changed files that no root has among its inputs, and what the pull request is told of them.

use serde::{Deserialize, Serialize};

use super::{
    docket::{Docket, Standing},
    inputs::{is_code, is_documentation, is_hidden, is_named_as_a_backend_file, is_values, may_be_for_terragrunt},
    path::RepoPath,
    root::{Presence, RootId},
    tree::FileKind,
};

/// How many of a long list are kept by name.
const KEPT: usize = 10;

/// Code in these folders is there to be tested or shown, not applied.
pub const SAMPLE_FOLDERS: [&str; 6] = ["examples", "example", "test", "tests", "testdata", "fixtures"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unclaimed {
    /// Values, Terragrunt's settings, backend files and submodules. They are meant to be applied somewhere.
    pub settings: Vec<RepoPath>,
    /// True if `apply` waits for the settings. It does not where `atlantis.yaml` lists the projects.
    pub is_waiting: bool,
    /// The directories of code that is no root, and that no root calls.
    pub modules: Shortlist<RepoPath>,
    /// Any other files that the `open_roots` may read, also those that another root does.
    pub other_files: Shortlist<RepoPath>,
    pub open_roots: Shortlist<RootId>,
}

/// The first few of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortlist<T> {
    pub first: Vec<T>,
    pub left_out: usize,
}

/// What someone has done about an unclaimed file that `apply` waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Skipped,
    /// They named this root in a `/plan`.
    Planned(RootId),
}

/// What an unclaimed file is.
#[derive(Debug, PartialEq)]
pub enum Kind {
    Setting,
    /// It belongs to the module in this directory.
    Module(RepoPath),
    Other,
    /// A root reads it, so it is not unclaimed. But an open root that is not planned may read it too.
    Shared,
    /// Nothing is said of it.
    Harmless,
}

/// What the tree tells of an unclaimed file.
pub struct Surroundings<'a> {
    /// The directory of code that the file belongs to.
    pub module: Option<&'a RepoPath>,
    pub has_terragrunt: bool,
    /// Whether a values file of the same name lies beside it.
    pub has_values_beside_it: bool,
}

pub fn kind_of(file: &RepoPath, kind: FileKind, surroundings: &Surroundings<'_>) -> Kind {
    let is_a_sample = surroundings.module.is_some_and(|dir| dir.segments().any(|name| SAMPLE_FOLDERS.contains(&name)));
    let is_settings_in_hcl =
        may_be_for_terragrunt(file) && (surroundings.has_terragrunt || surroundings.has_values_beside_it);
    let is_a_setting =
        kind == FileKind::Submodule || is_values(file) || is_named_as_a_backend_file(file) || is_settings_in_hcl;
    match surroundings.module {
        _ if is_hidden(file) || is_documentation(file) => Kind::Harmless,
        _ if is_a_setting && !is_a_sample => Kind::Setting,
        Some(dir) if is_a_setting || is_code(file) || !dir.is_top() => Kind::Module(dir.clone()),
        _ => Kind::Other,
    }
}

impl<T> Default for Shortlist<T> {
    fn default() -> Self {
        Self { first: Vec::new(), left_out: 0 }
    }
}

impl<T> FromIterator<T> for Shortlist<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter();
        Self { first: items.by_ref().take(KEPT).collect(), left_out: items.count() }
    }
}

impl Unclaimed {
    pub fn is_empty(&self) -> bool {
        self.settings.is_empty() && self.modules.first.is_empty() && self.other_files.first.is_empty()
    }

    pub fn keeps_apply_pending(&self) -> bool {
        self.is_waiting && !self.settings.is_empty()
    }
}

impl Docket {
    /// What is unclaimed and not resolved yet. A values file whose workspace has turned out not to exist is too.
    pub fn unclaimed(&self) -> Unclaimed {
        let of_unused_workspaces = self.entries.values().filter_map(|entry| match &entry.root.presence {
            Presence::IfWorkspaceExists { values, is_changed: true } if entry.standing == Standing::Unused => {
                Some(values)
            }
            _ => None,
        });
        let is_open = |file: &&RepoPath| match self.cover.resolutions.get(*file) {
            Some(Resolution::Skipped) => false,
            Some(Resolution::Planned(root)) => {
                self.entries.get(root).is_none_or(|entry| entry.standing == Standing::Unused)
            }
            None => true,
        };
        let settings =
            self.cover.unclaimed.settings.iter().chain(of_unused_workspaces).filter(is_open).cloned().collect();
        Unclaimed { settings, ..self.cover.unclaimed.clone() }
    }

    /// The unclaimed files that keep the `apply` status pending.
    pub fn awaited_files(&self) -> Vec<RepoPath> {
        Some(self.unclaimed()).filter(|unclaimed| unclaimed.is_waiting).unwrap_or_default().settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_has_its_kind() {
        let module = |dir: &str| Kind::Module(dir.parse().unwrap());
        for (file, owner, has_terragrunt, expected) in [
            ("variables/blue/db.tfvars", None, false, Kind::Setting),
            ("docs/prod.tfvars.json", None, false, Kind::Setting),
            ("backends/prod.hcl", None, false, Kind::Setting),
            ("prod.s3.tfbackend", None, false, Kind::Setting),
            ("live/env.hcl", None, true, Kind::Setting),
            ("policies/admin.hcl", None, false, Kind::Other),
            ("images/base.pkr.hcl", None, true, Kind::Other),
            ("backend/server.py", None, false, Kind::Other),
            ("modules/spare/main.tf", Some("modules/spare"), false, module("modules/spare")),
            ("examples/small/terraform.tfvars", Some("examples/small"), false, module("examples/small")),
            ("docs/diagram.png", None, false, Kind::Harmless),
            ("modules/spare/README.md", Some("modules/spare"), false, Kind::Harmless),
            (".github/ci.tfvars", None, false, Kind::Harmless),
        ] {
            let owner = owner.map(|dir| dir.parse().unwrap());
            let surroundings = Surroundings { module: owner.as_ref(), has_terragrunt, has_values_beside_it: false };
            assert_eq!(kind_of(&file.parse().unwrap(), FileKind::Plain, &surroundings), expected, "{file}");
        }
    }
}
