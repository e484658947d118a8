//! The answer to `/help`.

use askama::Template;

use super::markdown::code;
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

pub fn help(verbs: &[CommandName]) -> askama::Result<String> {
    Help { commands: verbs.iter().map(|verb| (usage(*verb), purpose(*verb))).collect(), args: allowed_args() }.render()
}

pub fn allowed_args() -> String {
    allowed_flags().map(code).collect::<Vec<_>>().join(", ")
}

pub fn usage(verb: CommandName) -> String {
    let flags = verb.flags().iter().map(|flag| match flag {
        SelectorFlag::Dir if matches!(verb, CommandName::Skip | CommandName::ForceUnlock) => " -d DIR",
        SelectorFlag::Dir => " [-d DIR]",
        SelectorFlag::Project => " [-p NAME]",
        SelectorFlag::Workspace => " [-w WORKSPACE]",
        SelectorFlag::Environment => " [-e ENV]",
    });
    let rest = match verb {
        CommandName::Plan => " [-- ARGS]",
        CommandName::Cancel => " [--running]",
        CommandName::ApprovePolicies => " [--policy-set NAME] [--clear-policy-approval]",
        CommandName::ForceUnlock => " ID",
        CommandName::Import => " ADDRESS ID [-- ARGS]",
        CommandName::State => " rm ADDRESS...",
        _ => "",
    };
    format!("/{}{}{rest}", verb.word(), flags.collect::<String>())
}

fn purpose(verb: CommandName) -> &'static str {
    match verb {
        CommandName::Plan => "Plans the affected roots, or the named ones.",
        CommandName::Apply => "Applies the plans that are shown, once they are approved.",
        CommandName::Approve => "Approves the plans that are shown, as a review does. It also works after the merge.",
        CommandName::ApprovePolicies => "Lets the plans that are shown through the policies that you own.",
        CommandName::Queue => "Shows this pull request's place, and what it waits for.",
        CommandName::Cancel => "Withdraws its waiting runs and stops its plans. `--running` also interrupts its apply.",
        CommandName::Unlock => "Discards its plans and releases its holds.",
        CommandName::Skip => "Lets it merge with this root unapplied, on record.",
        CommandName::Resume => "Restarts a group that an interrupted apply has paused.",
        CommandName::ForceUnlock => "Removes the engine's lock on a root's state.",
        CommandName::Import => "Shows an import into a root's state, to be approved and applied like a plan.",
        CommandName::State => "The same for removing resources from the state.",
        CommandName::Version => "Shows the engine that made each plan.",
        CommandName::Help => "Shows this list.",
    }
}
