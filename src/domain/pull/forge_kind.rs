//! What differs between forges outside their adapters, as plain data. Each folder in `forge/` defines one such value.

use crate::domain::base::{Repo, Team, team_name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForgeKind {
    /// The product's name. `--web-forge` and the API's `Type` take it in any letter case.
    pub name: &'static str,
    /// The number that Atlantis's notifications have for this forge in `VCSHost.Type`.
    pub atlantis_host_type: u8,
    /// The part of a link to code that lies between the repository and the commit.
    pub code_route: &'static str,
    pub terms: ForgeTerms,
    pub team_names: TeamNames,
    pub statuses: StatusKind,
    /// True if the forge turns a webhook off after a few refusals, and so loses the events of other repositories too.
    pub disables_failing_webhooks: bool,
}

/// The forge's own words, for messages to its users.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForgeTerms {
    pub pull_request: &'static str,
    /// The character before a pull request's number.
    pub pull_sigil: char,
    /// The slash commands that the forge takes out of a comment, so that they never reach a bot.
    pub reserved_commands: &'static [&'static str],
    /// What a reviewer must do to approve a second time, if the forge does not simply let them.
    pub how_to_approve_again: Option<&'static str>,
    /// What ends a request for changes.
    pub how_to_dismiss: &'static str,
}

/// How an allowlist or a policy set names a team.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TeamNames {
    /// By its name in the organization that owns the repository.
    InOwner,
    /// By the whole path of a group, as in `acme/platform/oncall`.
    WholePath,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusKind {
    /// A status belongs to a commit, and a new one replaces it at any time.
    OfCommit,
    /// A status is a job in a pipeline. While it is pending its description cannot change, and the pipeline cannot end.
    PipelineJob,
}

impl ForgeKind {
    /// GitHub's conventions, which also hold where the forge is not known, as in the offline commands.
    pub const UNKNOWN: Self = Self {
        name: "the forge",
        atlantis_host_type: 0,
        code_route: "blob",
        terms: ForgeTerms {
            pull_request: "pull request",
            pull_sigil: '#',
            reserved_commands: &[],
            how_to_approve_again: None,
            how_to_dismiss: "That review must be dismissed, or followed by their approval.",
        },
        team_names: TeamNames::InOwner,
        statuses: StatusKind::OfCommit,
        disables_failing_webhooks: false,
    };

    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

impl TeamNames {
    /// The team that the server's settings mean by `name` in `repo`.
    pub fn team(self, name: &str, repo: &Repo) -> Team {
        match self {
            Self::InOwner => Team::in_org(&repo.owner().to_lowercase(), &team_name(name)),
            Self::WholePath => Team::at_path(name),
        }
    }
}
