//! Unclaimed files: changed files that are not an input of any root.

use serde::{Deserialize, Serialize};

use super::{RootId, is_code, is_documentation, is_hidden};
use crate::domain::base::RepoPath;

/// A truncated list keeps this many items.
const MAX_LISTED: usize = 10;

/// Code in these folders is there to be tested or shown, not applied.
pub const SAMPLE_FOLDERS: [&str; 6] = ["examples", "example", "test", "tests", "testdata", "fixtures"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unclaimed {
    /// Values files, Terragrunt's settings, backend files and submodules. Such files are meant to be applied by some
    /// root.
    pub settings: Vec<RepoPath>,
    /// True if the `apply` status stays pending because of the `settings`. It is false if `atlantis.yaml` lists the
    /// projects.
    #[serde(rename = "is_waiting")]
    pub blocks_apply_status: bool,
    /// Settings files that someone has assigned to a root, by naming that root in a `/plan`.
    pub assigned: Vec<(RepoPath, RootId)>,
    /// Values files next to the planned roots that no root uses, whether or not they have changed.
    pub unused_values: TruncatedList<RepoPath>,
    /// Directories of code that are not roots, and that no root calls.
    pub modules: TruncatedList<RepoPath>,
    /// Other files that the `open_roots` may read, including files that another root is known to read.
    pub other_files: TruncatedList<RepoPath>,
    pub open_roots: TruncatedList<RootId>,
}

/// The first few items of a list, and the number of the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TruncatedList<T> {
    pub first: Vec<T>,
    pub left_out: usize,
}

/// How someone has resolved an unclaimed file that kept the `apply` status pending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Skipped,
    /// Someone named this root in a `/plan`.
    Planned(RootId),
}

/// What an unclaimed file is.
#[derive(Debug, PartialEq)]
pub enum UnclaimedKind {
    Setting,
    /// The file belongs to the module in this directory.
    Module(RepoPath),
    Other,
    /// A root reads the file, so it is not unclaimed. But an open root that is not planned may read it too.
    Shared,
    /// The file is hidden or is documentation, so it is not reported.
    Harmless,
}

/// Classifies an unclaimed file. `module` is the directory of code that the file belongs to, if that directory is not a
/// root.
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
        Self { first: items.by_ref().take(MAX_LISTED).collect(), left_out: items.count() }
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
        self.blocks_apply_status && !self.settings.is_empty()
    }
}
