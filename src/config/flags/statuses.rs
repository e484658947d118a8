//! The flags for commit statuses.

use std::path::PathBuf;

use clap::Args;

use super::items;
use crate::domain::rules::StatusSettings;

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

fn program_name() -> &'static str {
    let called = std::env::args_os().next().map(PathBuf::from);
    if called.is_some_and(|path| path.ends_with("atlantis")) { "atlantis" } else { "plangate" }
}
