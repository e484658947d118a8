//! The answer to `/help`.

use askama::Template;

use super::markdown::code;
use crate::domain::{
    args::allowed_flags,
    command::{Flag, Verb},
};

#[derive(Template)]
#[template(path = "help.md", config = "src/render/askama.toml", escape = "none")]
struct Help {
    commands: Vec<(String, &'static str)>,
    args: String,
}

pub fn help(verbs: &[Verb]) -> askama::Result<String> {
    Help { commands: verbs.iter().map(|verb| (usage(*verb), purpose(*verb))).collect(), args: allowed_args() }.render()
}

pub fn allowed_args() -> String {
    allowed_flags().map(code).collect::<Vec<_>>().join(", ")
}

pub fn usage(verb: Verb) -> String {
    let flags = verb.flags().iter().map(|flag| match flag {
        Flag::Dir if matches!(verb, Verb::Skip | Verb::ForceUnlock) => " -d DIR",
        Flag::Dir => " [-d DIR]",
        Flag::Project => " [-p NAME]",
        Flag::Workspace => " [-w WORKSPACE]",
        Flag::Environment => " [-e ENV]",
    });
    let rest = match verb {
        Verb::Plan => " [-- ARGS]",
        Verb::Cancel => " [--running]",
        Verb::ApprovePolicies => " [--policy-set NAME] [--clear-policy-approval]",
        Verb::ForceUnlock => " ID",
        Verb::Import => " ADDRESS ID [-- ARGS]",
        Verb::State => " rm ADDRESS...",
        _ => "",
    };
    format!("/{}{}{rest}", verb.word(), flags.collect::<String>())
}

fn purpose(verb: Verb) -> &'static str {
    match verb {
        Verb::Plan => "Plans the affected roots, or the named ones.",
        Verb::Apply => "Applies the plans that are shown, once they are approved.",
        Verb::Approve => "Approves the plans that are shown, as a review does. It also works after the merge.",
        Verb::ApprovePolicies => "Lets the plans that are shown through the policies that you own.",
        Verb::Queue => "Shows this pull request's place, and what it waits for.",
        Verb::Cancel => "Withdraws its waiting runs and stops its plans. `--running` also interrupts its apply.",
        Verb::Unlock => "Discards its plans and releases its holds.",
        Verb::Skip => "Lets it merge with this root unapplied, on record.",
        Verb::Resume => "Restarts a group that an interrupted apply has paused.",
        Verb::ForceUnlock => "Removes the engine's lock on a root's state.",
        Verb::Import => "Shows an import into a root's state, to be approved and applied like a plan.",
        Verb::State => "The same for removing resources from the state.",
        Verb::Version => "Shows the engine that made each plan.",
        Verb::Help => "Shows this list.",
    }
}
