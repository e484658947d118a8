//! The answer to `/help`.

use askama::Template;

use super::{Spelling, markdown::code};
use crate::domain::{
    command::{CommandName, SelectorFlag},
    terraform::allowed_flags,
};

#[derive(Template)]
#[template(path = "help.md", config = "src/render/askama.toml", escape = "none")]
struct Help {
    commands: Vec<(String, String)>,
    args: String,
}

pub fn help_comment(commands: &[CommandName], spelling: Spelling<'_>) -> askama::Result<String> {
    Help {
        commands: commands.iter().map(|command| (usage(*command, spelling), purpose(*command, spelling))).collect(),
        args: allowed_args(),
    }
    .render()
}

pub fn allowed_args() -> String {
    allowed_flags().map(code).collect::<Vec<_>>().join(", ")
}

pub fn usage(command: CommandName, spelling: Spelling<'_>) -> String {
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
        CommandName::State => " (rm ADDRESS... or mv FROM TO)",
        CommandName::Apply => " [--when-ready] [--emergency REASON]",
        _ => "",
    };
    format!("{}{}{rest}", spelling.plain(command), flags.collect::<String>())
}

fn purpose(command: CommandName, spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    match command {
        CommandName::Plan => "Plans the affected roots, or the named ones.".into(),
        CommandName::Apply => "Applies the plans that are shown, once they are approved. `--when-ready` waits for \
         approvals, layers and windows. `--emergency` passes freezes, on record."
            .into(),
        CommandName::Approve => {
            "Approves the plans that are shown, as a review does. It also works after the merge.".into()
        }
        CommandName::ApprovePolicies => "Waives the failed policies that you own, for the plans that are shown.".into(),
        CommandName::Queue => format!("Shows this {pull_request}'s runs, and what they wait for."),
        CommandName::Cancel => {
            format!(
                "Cancels this {pull_request}'s waiting runs and running plans. `--running` also interrupts its apply."
            )
        }
        CommandName::Unlock => format!("Discards this {pull_request}'s plans and releases its holds."),
        CommandName::Skip => {
            format!("Lets the {pull_request} merge without applying this root. The audit trail records the skip.")
        }
        CommandName::Resume => "Resumes applies in a group that an interrupted apply has paused.".into(),
        CommandName::ForceUnlock => "Removes the engine's lock on a root's state.".into(),
        CommandName::Import => "Shows an import into a root's state, to be approved and applied like a plan.".into(),
        CommandName::State => {
            "Shows a removal from a root's state or a move within it, to be approved and applied like a plan.".into()
        }
        CommandName::Version => "Shows the engine that made each plan.".into(),
        CommandName::Help => "Shows this list.".into(),
    }
}
