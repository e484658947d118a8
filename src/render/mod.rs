//! Domain values as Markdown. Whatever users, plans and logs say stays text, and mentions nobody.

mod checks;
mod difference;
mod drift;
mod help;
mod lines;
mod links;
mod markdown;
mod notices;
mod obstacles;
pub mod pages;
mod replies;
mod round;
mod runs;
mod status;
mod steering;
mod unclaimed;
mod waits;

use strum::VariantArray;

use crate::domain::{
    base::{SubjectId, truncate_middle},
    command::{BotName, CommandName},
    pull::{Account, MAX_COMMENT_BYTES},
    records::{Report, ReportHeading, RootLine},
    rules::ServerConfig,
    terraform::RootId,
};

pub use self::{
    drift::drift_issue,
    links::Links,
    notices::{Message, drift_as_json, of_an_apply, of_drift},
    replies::unplannable,
    status::commit_status,
};

/// Where a comment stands.
pub struct Setting<'a> {
    pub config: &'a ServerConfig,
    pub account: &'a Account,
    pub pull: &'a SubjectId,
    /// `None` on a server that does not know its address.
    pub links: Option<Links>,
}

pub fn comment(report: &Report, setting: &Setting<'_>) -> Result<String, askama::Error> {
    match &report.heading {
        ReportHeading::Reply(reply) => Ok(markdown::whole_lines(
            &addressed(&replies::reply(reply)?, &setting.config.commands.bot_name),
            MAX_COMMENT_BYTES,
        )),
        ReportHeading::Plans { head, dropped, part, unclaimed } => {
            Ok(round::render(head, dropped, *part, unclaimed, report, setting))
        }
        ReportHeading::Applies { head } => {
            let title = format!("Apply of {}", markdown::code(head.short()));
            runs::render(&title, report, &setting.account.code_url(&setting.pull.repo, head), setting)
        }
        ReportHeading::ForceUnlock => runs::render("Force-unlock", report, "", setting),
        ReportHeading::Scan => runs::render("Scan for drift", report, "", setting),
    }
}

/// All that a comment would say of one root, the engine's text last.
pub fn in_words(root: &RootId, line: &RootLine) -> String {
    let lines::Telling { result, notes, output } = lines::tell(root, line);
    [result]
        .into_iter()
        .chain(notes)
        .chain(output.map(|output| output.text.into_owned()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Our own sentences, with their commands as this server takes them.
fn addressed(text: &str, address: &BotName) -> String {
    let Some(name) = &address.own_name else { return text.to_owned() };
    let forms = CommandName::VARIANTS.iter().flat_map(|verb| ["`", "comment "].map(|before| (before, verb.word())));
    forms.fold(text.to_owned(), |text, (before, verb)| {
        text.replace(&format!("{before}/{verb}"), &format!("{before}{name} {verb}"))
    })
}

/// A short text from elsewhere, as a block.
fn quoted(text: &str) -> String {
    markdown::fenced(&truncate_middle(text, 2000))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests;
