//! Domain values as Markdown. Whatever users, plans and logs say stays text, and mentions nobody.

mod checks;
mod difference;
mod drift;
mod help;
mod lines;
mod markdown;
mod notices;
mod obstacles;
mod replies;
mod runs;
mod status;
mod steering;
mod waits;

use strum::VariantArray;

pub use self::{
    drift::drift_issue,
    notices::{Message, drift_as_json, of_an_apply, of_drift},
    replies::unplannable,
    status::commit_status,
};
use crate::domain::{
    account::Account,
    command::Verb,
    names::Repo,
    permission::Address,
    report::{Heading, Line, Report},
    root::RootId,
    text::clip,
};

/// GitHub takes 65,536 characters. Counting bytes is on the safe side, and the rest is for the hidden marker.
const COMMENT_BYTES: usize = 65_000;

/// Where a comment stands.
pub struct Setting<'a> {
    pub address: &'a Address,
    pub account: &'a Account,
    pub repo: &'a Repo,
}

pub fn comment(report: &Report, Setting { address, account, repo }: &Setting<'_>) -> Result<String, askama::Error> {
    let code_url = match &report.heading {
        Heading::Plans { head } | Heading::Applies { head } => account.code_url(repo, head),
        _ => String::new(),
    };
    let title = match &report.heading {
        Heading::Reply(reply) => {
            return Ok(markdown::whole_lines(&addressed(&replies::reply(reply)?, address), COMMENT_BYTES));
        }
        Heading::Plans { head } => format!("Plan for {}", markdown::code(head.short())),
        Heading::ForceUnlock => "Force-unlock".to_owned(),
        Heading::Scan => "Scan for drift".to_owned(),
        Heading::Applies { head } => format!("Apply of {}", markdown::code(head.short())),
    };
    runs::render(&title, report, &code_url, address)
}

/// All that a comment would say of one root, the engine's text last.
pub fn in_words(root: &RootId, line: &Line) -> String {
    let lines::Telling { result, notes, output } = lines::tell(root, line);
    [result]
        .into_iter()
        .chain(notes)
        .chain(output.map(|output| output.text.into_owned()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Our own sentences, with their commands as this server takes them.
fn addressed(text: &str, address: &Address) -> String {
    let Some(name) = &address.own_name else { return text.to_owned() };
    let forms = Verb::VARIANTS.iter().flat_map(|verb| ["`", "comment "].map(|before| (before, verb.word())));
    forms.fold(text.to_owned(), |text, (before, verb)| {
        text.replace(&format!("{before}/{verb}"), &format!("{before}{name} {verb}"))
    })
}

/// A short text from elsewhere, as a block.
fn quoted(text: &str) -> String {
    markdown::fenced(&clip(text, 2000))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests;
