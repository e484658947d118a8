//! The flags for merging a pull request once it is applied.

use clap::Args;

use crate::domain::{pull::MergeMethod, rules::AutomergeSettings};

#[derive(Args)]
#[command(next_help_heading = "Merging")]
pub struct MergeFlags {
    /// Merge a pull request once all its plans are applied, unless its atlantis.yaml says otherwise
    #[arg(long)]
    pub(super) automerge: bool,
    /// How to merge: merge, rebase or squash [default: the first of these that the repository allows]
    #[arg(long, value_name = "HOW")]
    automerge_method: Option<MergeMethod>,
    /// Never merge a pull request with this label
    #[arg(long, value_name = "LABEL")]
    disable_automerge_label: Option<String>,
}

impl MergeFlags {
    pub(super) fn resolve(&self) -> AutomergeSettings {
        AutomergeSettings { method: self.automerge_method, no_merge_label: self.disable_automerge_label.clone() }
    }
}
