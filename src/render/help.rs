//! The answer to `/help`.

use askama::Template;

use super::{CommandSyntax, markdown::code};
use crate::domain::{
    command::{CommandName, SelectorFlag},
    terraform::allowed_flags,
};

#[derive(Template)]
#[template(path = "help.md", config = "src/render/askama.toml", escape = "none")]
struct Help {
    commands: Vec<(String, &'static str)>,
    args: String,
}

pub fn help_comment(commands: &[CommandName], syntax: CommandSyntax<'_>) -> askama::Result<String> {
    Help {
        commands: commands.iter().map(|command| (usage(*command, syntax), purpose(*command))).collect(),
        args: allowed_args(),
    }
    .render()
}

pub fn allowed_args() -> String {
    allowed_flags().map(code).collect::<Vec<_>>().join(", ")
}

pub fn usage(command: CommandName, syntax: CommandSyntax<'_>) -> String {
    let flags = command.flags().iter().map(|flag| match flag {
        SelectorFlag::Dir if matches!(command, CommandName::Skip | CommandName::ForceUnlock) => " -d DIR",
        SelectorFlag::Dir => " [-d DIR]",
        SelectorFlag::Project => " [-p NAME]",
        SelectorFlag::Workspace => " [-w WORKSPACE]",
        SelectorFlag::Environment => " [-e ENV]",
    });
    let rest = match command {
        CommandName::Plan => " [-- ARGS]",
        CommandName::Cancel => " [--running]",
        CommandName::ApprovePolicies => " [--policy-set NAME] [--clear-policy-approval]",
        CommandName::ForceUnlock => " ID",
        CommandName::Import => " ADDRESS ID [-- ARGS]",
        CommandName::State => " rm ADDRESS...",
        _ => "",
    };
    format!("{}{}{rest}", syntax.plain(command), flags.collect::<String>())
}

fn purpose(command: CommandName) -> &'static str {
    match command {
        CommandName::Plan => "Plans the affected roots, or the named ones.",
        CommandName::Apply => "Applies the plans that are shown, once they are approved.",
        CommandName::Approve => "Approves the plans that are shown, as a review does. It also works after the merge.",
        CommandName::ApprovePolicies => "Waives the failed policies that you own, for the plans that are shown.",
        CommandName::Queue => "Shows this pull request's runs, and what they wait for.",
        CommandName::Cancel => {
            "Cancels this pull request's waiting runs and running plans. `--running` also interrupts its apply."
        }
        CommandName::Unlock => "Discards this pull request's plans and releases its holds.",
        CommandName::Skip => {
            "Lets the pull request merge without applying this root. The audit trail records the skip."
        }
        CommandName::Resume => "Resumes applies in a group that an interrupted apply has paused.",
        CommandName::ForceUnlock => "Removes the engine's lock on a root's state.",
        CommandName::Import => "Shows an import into a root's state, to be approved and applied like a plan.",
        CommandName::State => "Shows a removal from a root's state, to be approved and applied like a plan.",
        CommandName::Version => "Shows the engine that made each plan.",
        CommandName::Help => "Shows this list.",
    }
}
