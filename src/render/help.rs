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

pub fn help() -> askama::Result<String> {
    Help { commands: Verb::ALL.map(|verb| (usage(verb), purpose(verb))).into(), args: allowed_args() }.render()
}

pub fn allowed_args() -> String {
    allowed_flags().map(code).collect::<Vec<_>>().join(", ")
}

pub fn usage(verb: Verb) -> String {
    let flags = verb.flags().iter().map(|flag| match flag {
        Flag::Dir => " [-d DIR]",
        Flag::Project => " [-p NAME]",
        Flag::Workspace => " [-w WORKSPACE]",
    });
    format!("/{}{}", verb.word(), flags.chain((verb == Verb::Plan).then_some(" [-- ARGS]")).collect::<String>())
}

fn purpose(verb: Verb) -> &'static str {
    match verb {
        Verb::Plan => "Plans the affected roots, or the named ones.",
        Verb::Apply => "Applies the plans that are shown, once they are approved.",
        Verb::Approve => "Approves the plans that are shown, as a review does. It also works after the merge.",
        Verb::Unlock => "Discards this pull request's plans.",
        Verb::Help => "Shows this list.",
    }
}
