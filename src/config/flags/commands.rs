//! The flags that say which commands the server accepts, and from whom.

use std::collections::BTreeMap;

use clap::Args;
use strum::VariantArray;

use super::items;
use crate::domain::{
    command::{BotGrant, BotName, CommandSettings, Permission, TeamGrant, TeamRule},
    pull::{Account, TeamNames},
};

#[derive(Args)]
#[command(next_help_heading = "Commands")]
pub struct CommandFlags {
    /// The commands that comments may use. You can add import and state, or write all
    #[arg(long, value_name = "COMMANDS", value_parser = allowed_commands, default_value = "version,plan,apply,unlock,approve_policies,cancel")]
    allow_commands: AllowedCommands,
    /// Which teams may use which commands on GitHub and Gitea, as in sre:*,dev:plan [default: anyone with write access]
    #[arg(long, value_name = "TEAM:COMMAND", value_delimiter = ',')]
    gh_team_allowlist: Vec<TeamGrant>,
    /// Which groups may use which commands on GitLab, as in acme/sre:*,acme/dev:plan [default: any Developer]
    #[arg(long, value_name = "GROUP:COMMAND", value_delimiter = ',')]
    gitlab_group_allowlist: Vec<TeamGrant>,
    /// Which GitHub Apps may use which commands, as in renovate:plan,github-actions:*
    #[arg(long, value_name = "BOT:COMMAND", value_delimiter = ',')]
    gh_bot_allowlist: Vec<BotGrant>,
    /// Answer only comments that start with this word, and leave slash commands such as /plan to another server
    #[arg(long, value_name = "NAME")]
    executable_name: Option<String>,
    /// Terraform flags that a comment may not give after --, as in -target,-destroy
    #[arg(long, value_name = "FLAGS", value_delimiter = ',')]
    blocked_extra_args: Vec<String>,
    /// Refuse an /apply that names no directory, project, workspace or environment
    #[arg(long)]
    disable_apply_all: bool,
    /// Plan only roots that the pull request affects, even with -d or -p
    #[arg(long)]
    restrict_file_list: bool,
    /// Read the project name after -p in a comment as a regex
    #[arg(long)]
    enable_regexp_cmd: bool,
    /// Refuse /unlock on a pull request with this label
    #[arg(long, value_name = "LABEL")]
    disable_unlock_label: Option<String>,
}

#[derive(Clone)]
struct AllowedCommands(Vec<Permission>);

impl CommandFlags {
    fn allowlists(&self, accounts: &[Account]) -> BTreeMap<String, Vec<TeamGrant>> {
        let of_forge = |account: &Account| {
            let grants = match account.kind.team_names {
                TeamNames::InOwner => &self.gh_team_allowlist,
                TeamNames::WholePath => &self.gitlab_group_allowlist,
            };
            (!grants.is_empty()).then(|| (account.host().to_owned(), grants.clone()))
        };
        accounts.iter().filter_map(of_forge).collect()
    }

    pub(super) fn resolve(&self, accounts: &[Account], team_script: Option<String>) -> CommandSettings {
        let own_name = self.executable_name.as_ref().map(|name| name.to_lowercase());
        CommandSettings {
            bot_name: BotName {
                own_name: own_name.filter(|name| !matches!(name.as_str(), "" | "atlantis" | "plangate")),
                logins: accounts.iter().map(|account| account.user.clone()).collect(),
            },
            allowed: self.allow_commands.0.clone(),
            teams: team_script.map_or_else(|| TeamRule::Listed(self.allowlists(accounts)), TeamRule::Script),
            bots: self.gh_bot_allowlist.clone(),
            blocked_args: items(&self.blocked_extra_args),
            apply_needs_a_name: self.disable_apply_all,
            only_affected: self.restrict_file_list,
            project_is_regex: self.enable_regexp_cmd,
            no_unlock_label: self.disable_unlock_label.clone(),
        }
    }
}

fn allowed_commands(list: &str) -> Result<AllowedCommands, String> {
    let named = |name: &str| match name.parse() {
        Ok(permission) => Ok(vec![permission]),
        Err(_) if name.eq_ignore_ascii_case("all") => Ok(Permission::VARIANTS.to_vec()),
        Err(_) => Err(format!("{name} is not a command: write a list such as plan,apply,unlock, or all")),
    };
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    Ok(AllowedCommands(names.map(named).collect::<Result<Vec<_>, _>>()?.concat()))
}
