//! The flags for commit statuses.

use std::path::PathBuf;

use clap::Args;

use super::items;
use crate::domain::{
    pull::MergeMethod,
    rules::{AutomergeSettings, StatusSettings},
};

#[derive(Args)]
#[command(next_help_heading = "Statuses")]
pub struct StatusFlags {
    /// The prefix of the commit statuses' names. The default is atlantis if the program is run under that name
    #[arg(long, value_name = "NAME", default_value = program_name())]
    vcs_status_name: String,
    /// Also set separate statuses for each root
    #[arg(long)]
    project_statuses: bool,
    /// The --vcs-status-name of other servers. The mergeable requirement does not wait for their statuses
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore_vcs_status_names: Vec<String>,
    /// Set no status on a pull request that affects no root
    #[arg(long)]
    silence_vcs_status_no_projects: bool,
    /// The same as --silence-vcs-status-no-projects
    #[arg(long)]
    silence_vcs_status_no_plans: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Merging")]
pub struct MergeFlags {
    /// Merge a pull request once all its plans are applied, unless its atlantis.yaml says otherwise
    #[arg(long)]
    pub(super) automerge: bool,
    /// merge, rebase or squash [default: the first of these that the forge allows]
    #[arg(long, value_name = "HOW")]
    automerge_method: Option<MergeMethod>,
    /// Never merge a pull request with this label
    #[arg(long, value_name = "LABEL")]
    disable_automerge_label: Option<String>,
}

impl StatusFlags {
    pub(super) fn resolve(&self) -> StatusSettings {
        StatusSettings {
            name: self.vcs_status_name.clone(),
            per_root: self.project_statuses,
            silent_without_roots: self.silence_vcs_status_no_projects || self.silence_vcs_status_no_plans,
            ignored: items(&self.ignore_vcs_status_names),
        }
    }
}

impl MergeFlags {
    pub(super) fn resolve(&self) -> AutomergeSettings {
        AutomergeSettings { method: self.automerge_method, no_merge_label: self.disable_automerge_label.clone() }
    }
}

fn program_name() -> &'static str {
    let called = std::env::args_os().next().map(PathBuf::from);
    if called.is_some_and(|path| path.ends_with("atlantis")) { "atlantis" } else { "plangate" }
}
