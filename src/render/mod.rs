//! Turns domain values into the Markdown of comments, and the text of commit statuses and notifications. Text from
//! users, plans and logs goes through `markdown`, so it stays text and mentions nobody.

mod apply_comment;
pub mod checks;
mod debts;
pub mod drift;
mod help;
pub mod inventory;
mod links;
pub mod markdown;
mod notifications;
pub mod obstacles;
mod plan_comment;
mod plan_diff;
mod progress;
mod queue;
mod replies;
pub mod root_line;
mod spelling;
mod status;
mod unclaimed;
pub mod waits;

use std::collections::BTreeMap;

use crate::domain::{
    base::{Sha, SubjectId, truncate_middle},
    command::CommandName,
    pull::{Account, MAX_COMMENT_BYTES},
    records::{Report, ReportHeading, RootLine},
    rules::ServerConfig,
    terraform::RootId,
};

pub use self::{
    drift::drift_issue,
    links::Links,
    notifications::{Notification, apply_notification, drift_as_json, drift_notification},
    plan_comment::findings,
    progress::{next_step, progress},
    replies::{reply, unplannable},
    spelling::Spelling,
    status::{commit_status, status_named},
};

/// What rendering a comment needs besides its report.
pub struct CommentContext<'a> {
    pub config: &'a ServerConfig,
    pub account: &'a Account,
    pub subject_id: &'a SubjectId,
    /// `None` if the server does not know its own URL.
    pub links: Option<Links>,
}

impl<'a> CommentContext<'a> {
    fn code_url(&self, commit: &Sha) -> String {
        self.account.code_url(&self.config.repo_names.current(&self.subject_id.repo), commit)
    }

    fn spelling(&self) -> Spelling<'a> {
        Spelling::new(self.config, &self.subject_id.repo)
    }
}

pub fn comment(report: &Report, context: &CommentContext<'_>) -> Result<String, askama::Error> {
    match &report.heading {
        ReportHeading::Reply(reply) => {
            Ok(markdown::whole_lines(&replies::reply(reply, context.spelling())?, MAX_COMMENT_BYTES))
        }
        ReportHeading::Plans { head, dropped, part, unclaimed, is_recheck } => {
            Ok(plan_comment::render(head, dropped, *part, unclaimed, *is_recheck, report, context))
        }
        ReportHeading::Applies { head, mode, by, .. } => apply_comment::render(
            &apply_comment::title(head, mode, by.as_ref()),
            report,
            &context.code_url(head),
            context,
        ),
        ReportHeading::ForceUnlock => apply_comment::render("Force-unlock", report, "", context),
        ReportHeading::Scan => apply_comment::render("Scan for drift", report, "", context),
    }
}

/// What the bot says in place of a comment whose text the forge refuses. It has no text from a user or an engine.
pub fn refused_comment(report: &Report, context: &CommentContext<'_>) -> String {
    let pull_request = context.spelling().terms.pull_request;
    let what = match report.heading {
        ReportHeading::Plans { .. } => "a comment with plans. A plan that no comment shows counts as failed",
        ReportHeading::Applies { .. } => "a comment about applies. The `apply` status says how they went",
        ReportHeading::Reply(_) | ReportHeading::ForceUnlock | ReportHeading::Scan => "the answer to a command",
    };
    let page = context
        .links
        .as_ref()
        .map(|links| format!(" [The {pull_request}'s page]({}) has the runs and their logs.", links.subject_url()));
    format!(
        "The forge has refused the text of {what}.{} A firewall in front of the forge may dislike a word in it: ask an \
         operator to let the bot's comments through{}.\n",
        page.unwrap_or_default(),
        if report.plans().next().is_some() {
            format!(", then comment {}", context.spelling().code(CommandName::Plan))
        } else {
            String::new()
        }
    )
}

/// Returns everything that a comment would say about one root, with the engine's output last. The API answers with this
/// text.
pub fn root_as_text(root: &RootId, line: &RootLine) -> String {
    let root_line::RootText { result, notes, output } = root_line::describe_root(root, line, Spelling::default());
    [result]
        .into_iter()
        .chain(notes)
        .chain(output.map(|output| output.text.into_owned()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Returns another program's message as a code block, shortened if it is long.
fn quoted(text: &str) -> String {
    markdown::fenced(&truncate_middle(text, 2000))
}

/// Groups the items by key. The groups are in the order of their first items.
fn group_by<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut places = BTreeMap::new();
    let mut groups = Vec::<Vec<T>>::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Makes the first letter a capital, for words that may stand at the start of a sentence or in its middle.
pub fn capitalized(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

#[cfg(test)]
mod tests;
