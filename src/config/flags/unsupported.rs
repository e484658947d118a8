//! The Atlantis flags that plangate does not support. Each gets one warning, or stops the server from starting if
//! ignoring it would be unsafe.

use Kind::{Secret, Switch, Text};
use anyhow::{bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use secrecy::SecretString;

#[derive(Clone, Copy)]
pub enum Kind {
    Switch,
    Text,
    Secret,
}

/// Flags that are unsupported for the same reason.
pub struct UnsupportedGroup {
    pub flags: &'static [(&'static str, Kind)],
    pub reason: &'static str,
}

pub const REFUSED: &[UnsupportedGroup] = &[
    UnsupportedGroup {
        flags: &[
            ("bitbucket-user", Text),
            ("bitbucket-token", Secret),
            ("azuredevops-user", Text),
            ("azuredevops-token", Secret),
        ],
        reason: "only GitHub, GitLab and Gitea are supported, and that forge's pull requests would go unanswered",
    },
    UnsupportedGroup {
        flags: &[("include-git-untracked-files", Switch)],
        reason: "changes come from git alone, so generated roots would go unplanned: list them with when_modified",
    },
    UnsupportedGroup {
        flags: &[("disable-apply", Switch)],
        reason: "it would not stop any apply: leave apply out of --allow-commands, and give no --api-secret",
    },
];

pub const IGNORED: &[UnsupportedGroup] = &[
    UnsupportedGroup { flags: &[("gh-org", Text)], reason: "the App is made on GitHub's own pages" },
    UnsupportedGroup {
        flags: &[
            ("bitbucket-base-url", Text),
            ("bitbucket-api-user", Text),
            ("bitbucket-webhook-secret", Secret),
            ("azuredevops-hostname", Text),
            ("azuredevops-webhook-user", Text),
            ("azuredevops-webhook-password", Secret),
        ],
        reason: "only GitHub, GitLab and Gitea are supported",
    },
    UnsupportedGroup {
        flags: &[("gitlab-status-retry-enabled", Switch)],
        reason: "statuses always follow the merge request's pipeline",
    },
    UnsupportedGroup { flags: &[("websocket-check-origin", Switch)], reason: "the pages use no websocket" },
    UnsupportedGroup {
        flags: &[("stats-namespace", Text), ("enable-profiling-api", Switch)],
        reason: "metrics have fixed names, and there is no profiler",
    },
    UnsupportedGroup {
        flags: &[("enable-drift-detection", Switch), ("enable-drift-remediation", Switch)],
        reason: "each environment in repos.yaml has its own drift, and fixing drift needs that environment's approvals",
    },
    UnsupportedGroup {
        flags: &[("quiet-policy-checks", Switch)],
        reason: "a policy that passes adds only one word to the plan's comment",
    },
    UnsupportedGroup {
        flags: &[("share-plan-dir", Text), ("enable-external-stores", Switch)],
        reason: "plans are kept encrypted in the data directory, or at --artifact-url",
    },
    UnsupportedGroup {
        flags: &[
            ("locking-db-type", Text),
            ("redis-host", Text),
            ("redis-port", Text),
            ("redis-db", Text),
            ("redis-username", Text),
            ("redis-password", Secret),
            ("redis-tls-enabled", Switch),
            ("redis-insecure-skip-verify", Switch),
            ("redis-cluster-addresses", Text),
        ],
        reason: "the database is the only lock",
    },
    UnsupportedGroup {
        flags: &[("disable-repo-locking", Switch)],
        reason: "plans take no lock, and an apply before the merge always takes a hold",
    },
    UnsupportedGroup {
        flags: &[("checkout-depth", Text), ("skip-clone-no-changes", Switch)],
        reason: "each repository is fetched into one mirror",
    },
    UnsupportedGroup {
        flags: &[("autoplan-file-list", Text)],
        reason: "a root is affected by every file that it reads",
    },
    UnsupportedGroup {
        flags: &[("var-file-allowlist", Text)],
        reason: "a comment's -var-file must lie in the repository",
    },
    UnsupportedGroup {
        flags: &[
            ("gh-allow-mergeable-bypass-apply", Switch),
            ("pending-apply-status", Switch),
            ("hide-prev-plan-comments", Switch),
            ("hide-unchanged-plan-comments", Switch),
            ("enable-diff-markdown-format", Switch),
            ("silence-no-projects", Switch),
            ("silence-fork-pr-errors", Switch),
            ("silence-allowlist-errors", Switch),
        ],
        reason: "plangate always behaves that way, except that every command gets an answer",
    },
    UnsupportedGroup { flags: &[("gitea-page-size", Text)], reason: "every page is read" },
    UnsupportedGroup { flags: &[("tfe-local-execution-mode", Switch)], reason: "the engine always runs here" },
    UnsupportedGroup {
        flags: &[
            ("emoji-reaction", Text),
            ("disable-markdown-folding", Switch),
            ("markdown-template-overrides-dir", Text),
            ("max-comments-per-command", Text),
            ("language", Text),
            ("language-config-file", Text),
        ],
        reason: "comments have one layout, in English",
    },
];

pub struct UnsupportedFlags {
    given: Vec<&'static str>,
    asks_for_redis: bool,
}

impl UnsupportedFlags {
    pub(super) fn check(&self, has_database_url: bool) -> anyhow::Result<()> {
        let is_given = |(flag, _): &(&'static str, &'static str)| self.given.contains(flag);
        if let Some((flag, reason)) = reasons(REFUSED).find(is_given) {
            bail!("--{flag} cannot be used: {reason}");
        }
        ensure!(
            has_database_url || !self.asks_for_redis,
            "--locking-db-type=redis cannot be used: replicas share their locks through PostgreSQL, so give \
             --database-url"
        );
        for (flag, reason) in reasons(IGNORED).filter(is_given) {
            tracing::warn!("--{flag} has no effect: {reason}");
        }
        Ok(())
    }
}

/// Each flag of `groups`, with the reason why it is unsupported.
pub fn reasons(groups: &'static [UnsupportedGroup]) -> impl Iterator<Item = (&'static str, &'static str)> {
    groups.iter().flat_map(|group| group.flags.iter().map(|(flag, _)| (*flag, group.reason)))
}

fn all() -> impl Iterator<Item = (&'static str, Kind)> {
    REFUSED.iter().chain(IGNORED).flat_map(|group| group.flags).copied()
}

impl Args for UnsupportedFlags {
    fn augment_args(command: Command) -> Command {
        command.args(all().map(|(flag, kind)| {
            let arg = Arg::new(flag).long(flag).hide(true);
            match kind {
                Switch => arg.action(ArgAction::SetTrue),
                Text => arg,
                Secret => arg.value_parser(value_parser!(SecretString)),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for UnsupportedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |(flag, kind): &(&str, Kind)| match kind {
            Switch => matches.get_flag(flag),
            Text | Secret => matches.get_raw(flag).into_iter().flatten().any(|value| !value.is_empty() && value != "0"),
        };
        Ok(Self {
            given: all().filter(is_given).map(|(flag, _)| flag).collect(),
            asks_for_redis: matches
                .get_one::<String>("locking-db-type")
                .is_some_and(|kind| kind.eq_ignore_ascii_case("redis")),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
