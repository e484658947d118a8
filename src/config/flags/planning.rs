//! The flags that say what is planned, when, and how many runs go at once.

use std::{num::NonZeroUsize, time::Duration};

use clap::Args;

use super::duration;
use crate::{
    domain::{
        rules::{ApprovalCovers, CheckoutStrategy, PlanningSettings},
        terraform::{Autodiscover, AutodiscoverMode, Concurrency, Preferences},
    },
    system::resources::default_pool_size,
};

#[derive(Args)]
#[command(next_help_heading = "Planning")]
pub struct PlanningFlags {
    /// Plan draft pull requests automatically
    #[arg(long)]
    allow_draft_prs: bool,
    /// Plan pull requests from forks, which runs their code
    #[arg(long)]
    allow_fork_prs: bool,
    /// Plan only when a comment asks for it
    #[arg(long)]
    disable_autoplan: bool,
    /// Plan a pull request with this label only when a comment asks for it
    #[arg(long, value_name = "LABEL")]
    disable_autoplan_label: Option<String>,
    /// What is planned: with merge, the pull request merged into its base, and with branch, its branch alone
    #[arg(long, value_name = "HOW", default_value = "merge", value_parser = checkout_strategy)]
    checkout_strategy: CheckoutStrategy,
    /// Whether to look for roots that atlantis.yaml does not list: auto (if it lists none), enabled or disabled
    #[arg(long, value_name = "MODE", default_value = "auto")]
    autodiscover_mode: AutodiscoverMode,
    /// Plan a project when a module that it calls changes, whatever its when_modified says
    #[arg(long)]
    autoplan_modules: bool,
    /// The same as --autoplan-modules. The patterns are ignored
    #[arg(long, value_name = "PATTERNS")]
    autoplan_modules_from_projects: Option<String>,
    /// Ask for a new approval after every new plan, unless the environment sets approval_covers
    #[arg(long)]
    discard_approval_on_plan: bool,
    /// Plan nothing after a pre-workflow hook has failed [default: true]
    #[arg(long, default_value = "true")]
    fail_on_pre_workflow_hook_error: bool,
    /// Plan the roots of one command in parallel [default: true]
    #[arg(long, default_value = "true")]
    parallel_plan: bool,
    /// Apply the roots of one command in parallel, once the command is first in its queue
    #[arg(long)]
    parallel_apply: bool,
    /// How many plans this server runs at once, and how many applies [default: by its memory and cores]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    parallel_pool_size: usize,
    /// The most roots (a directory with a workspace) that one pull request may plan
    #[arg(long, value_name = "N", default_value = "1000")]
    max_roots: NonZeroUsize,
    /// How long a plan may take. An apply has no limit
    #[arg(long, value_name = "TIME", default_value = "60m", value_parser = duration)]
    pub plan_timeout: Duration,
}

impl PlanningFlags {
    pub(super) fn resolve(&self, automerge: bool) -> PlanningSettings {
        PlanningSettings {
            autoplan: !self.disable_autoplan,
            drafts: self.allow_draft_prs,
            forks: self.allow_fork_prs,
            checkout: self.checkout_strategy,
            max_roots: self.max_roots.get(),
            discovery: Autodiscover { mode: self.autodiscover_mode, ..Autodiscover::default() },
            hooks_must_pass: self.fail_on_pre_workflow_hook_error,
            no_autoplan_label: self.disable_autoplan_label.clone(),
            follows_modules: self.autoplan_modules || self.autoplan_modules_from_projects.is_some(),
            covers: if self.discard_approval_on_plan { ApprovalCovers::Plan } else { ApprovalCovers::Changes },
            preferences: Preferences {
                automerge,
                plans: Concurrency::parallel_if(self.parallel_plan),
                applies: Concurrency::parallel_if(self.parallel_apply),
                ..Preferences::default()
            },
        }
    }

    /// As in Atlantis, 0 means the default size.
    pub fn pool_size(&self) -> usize {
        NonZeroUsize::new(self.parallel_pool_size).map_or_else(default_pool_size, NonZeroUsize::get)
    }
}

fn checkout_strategy(text: &str) -> Result<CheckoutStrategy, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "merge" => Ok(CheckoutStrategy::Merge),
        "branch" => Ok(CheckoutStrategy::Branch),
        _ => Err("write merge or branch"),
    }
}
