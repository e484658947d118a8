//! Changed files that no root has among its inputs, and what the pull request is told of them.

use serde::{Deserialize, Serialize};

use super::{RootId, is_code, is_documentation, is_hidden};
use crate::domain::base::RepoPath;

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
    /// Settings that someone has declared to be a root's, by naming it in a `/plan`.
    pub assigned: Vec<(RepoPath, RootId)>,
    /// Values files beside the planned roots that no root gets. They need not have changed.
    pub unused_values: TruncatedList<RepoPath>,
    /// The directories of code that is no root, and that no root calls.
    pub modules: TruncatedList<RepoPath>,
    /// Any other files that the `open_roots` may read, also those that another root does.
    pub other_files: TruncatedList<RepoPath>,
    pub open_roots: TruncatedList<RootId>,
}

/// The first few of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TruncatedList<T> {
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
pub enum UnclaimedKind {
    Setting,
    /// It belongs to the module in this directory.
    Module(RepoPath),
    Other,
    /// A root reads it, so it is not unclaimed. But an open root that is not planned may read it too.
    Shared,
    /// Nothing is said of it.
    Harmless,
}

/// `module` is the directory of code that the file belongs to, if that is no root.
pub fn unclaimed_kind(file: &RepoPath, is_a_setting: bool, module: Option<&RepoPath>) -> UnclaimedKind {
    let is_a_sample = module.is_some_and(|dir| dir.segments().any(|name| SAMPLE_FOLDERS.contains(&name)));
    match module {
        _ if is_hidden(file) || is_documentation(file) => UnclaimedKind::Harmless,
        _ if is_a_setting && !is_a_sample => UnclaimedKind::Setting,
        Some(dir) if is_a_setting || is_code(file) || !dir.is_top() => UnclaimedKind::Module(dir.clone()),
        _ => UnclaimedKind::Other,
    }
}

impl<T> Default for TruncatedList<T> {
    fn default() -> Self {
        Self { first: Vec::new(), left_out: 0 }
    }
}

impl<T> FromIterator<T> for TruncatedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter();
        Self { first: items.by_ref().take(KEPT).collect(), left_out: items.count() }
    }
}

impl Unclaimed {
    pub fn has_code_or_settings(&self) -> bool {
        !self.settings.is_empty() || !self.modules.first.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
            && self.unused_values.first.is_empty()
            && self.modules.first.is_empty()
            && self.other_files.first.is_empty()
    }

    pub fn keeps_apply_pending(&self) -> bool {
        self.is_waiting && !self.settings.is_empty()
    }
}
