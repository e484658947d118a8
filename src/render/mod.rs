//! Domain values as Markdown. Whatever users, plans and logs say stays text, and mentions nobody.

mod apply_comment;
mod checks;
pub mod drift;
mod help;
mod links;
pub mod markdown;
mod notifications;
pub mod obstacles;
mod plan_comment;
mod plan_diff;
mod queue;
mod replies;
pub mod root_line;
mod status;
mod unclaimed;
pub mod waits;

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
    notifications::{Notification, apply_notification, drift_as_json, drift_notification},
    replies::unplannable,
    status::commit_status,
};

/// Where a comment stands.
pub struct CommentContext<'a> {
    pub config: &'a ServerConfig,
    pub account: &'a Account,
    pub pull: &'a SubjectId,
    /// `None` on a server that does not know its address.
    pub links: Option<Links>,
}

pub fn comment(report: &Report, context: &CommentContext<'_>) -> Result<String, askama::Error> {
    match &report.heading {
        ReportHeading::Reply(reply) => Ok(markdown::whole_lines(
            &addressed(&replies::reply(reply)?, &context.config.commands.bot_name),
            MAX_COMMENT_BYTES,
        )),
        ReportHeading::Plans { head, dropped, part, unclaimed } => {
            Ok(plan_comment::render(head, dropped, *part, unclaimed, report, context))
        }
        ReportHeading::Applies { head } => {
            let title = format!("Apply of {}", markdown::code(head.short()));
            apply_comment::render(&title, report, &context.account.code_url(&context.pull.repo, head), context)
        }
        ReportHeading::ForceUnlock => apply_comment::render("Force-unlock", report, "", context),
        ReportHeading::Scan => apply_comment::render("Scan for drift", report, "", context),
    }
}

/// All that a comment would say of one root, the engine's text last.
pub fn root_as_text(root: &RootId, line: &RootLine) -> String {
    let root_line::RootText { result, notes, output } = root_line::describe_root(root, line);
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

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests;
