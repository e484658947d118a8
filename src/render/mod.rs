//! Domain values as Markdown. Whatever users, plans and logs say stays text, and mentions nobody.

mod difference;
mod help;
mod lines;
mod markdown;
mod obstacles;
mod replies;
mod runs;
mod status;
mod steering;
mod waits;

pub use self::status::commit_status;
use crate::domain::{
    report::{Heading, Report},
    text::clip,
};

/// GitHub takes 65,536 characters. Counting bytes is on the safe side, and the rest is for the hidden marker.
const COMMENT_BYTES: usize = 65_000;

pub fn comment(report: &Report) -> Result<String, askama::Error> {
    match &report.heading {
        Heading::Reply(reply) => Ok(markdown::whole_lines(&replies::reply(reply)?, COMMENT_BYTES)),
        Heading::Plans { head } => runs::render(&format!("Plan for {}", markdown::code(head.short())), &report.lines),
        Heading::ForceUnlock => runs::render("Force-unlock", &report.lines),
        Heading::Applies { head } => runs::render(&format!("Apply of {}", markdown::code(head.short())), &report.lines),
    }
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
