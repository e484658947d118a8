//! The data behind each HTML template. The templates escape all text, except for the `Markup` that is built here.

mod audit;
mod inventory;
mod layers;
mod overview;
mod pull;
mod run;

use askama::{Template, filters::HtmlSafe};
use jiff::Timestamp;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::{
    domain::{
        base::{SubjectId, SubjectNumber},
        records::RunKind,
        rules::ServerConfig,
        terraform::{LineMark, marked_lines},
    },
    render::Spelling,
};

pub use self::{
    audit::{AuditPage, AuditQuery, ExportFormat},
    inventory::{InventoryPage, InventoryQuery},
    overview::{Overview, OverviewData},
    pull::{PlanSearch, PullPage, entries_by_urgency},
    run::{LogExcerpt, RunPage, run_banner},
};

pub const STYLE: &str = include_str!("../static/style.css");
pub const SCRIPT: &str = include_str!("../static/log.js");

/// The data for the header that every page has.
#[derive(Default)]
pub struct Layout {
    pub prefix: String,
    pub person: Option<String>,
    pub can_sign_out: bool,
    pub form_token: String,
}

#[derive(Template)]
#[template(path = "notice.html", config = "src/web/askama.toml")]
pub struct Notice<'a> {
    pub layout: Layout,
    pub title: &'a str,
    pub text: &'a str,
}

#[derive(Clone, Default, serde::Serialize)]
pub struct Markup(String);

impl HtmlSafe for Markup {}

impl std::fmt::Display for Markup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The color of a status. Each variant is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Color {
    Plain,
    Good,
    Busy,
    Warning,
    Bad,
}

struct Link {
    text: String,
    href: String,
}

/// Converts a comment's sentence to HTML. Only code spans and bold text become markup.
fn inline_markup(markdown: &str) -> Markup {
    let events = Parser::new(markdown).filter_map(|event| match event {
        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) | Event::Code(_) | Event::Text(_) | Event::SoftBreak => {
            Some(event)
        }
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        _ => None,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    Markup(html)
}

/// Returns the engine's output as colored HTML for a `<pre>` element.
pub fn highlight(text: &str) -> Markup {
    let mut html = String::with_capacity(text.len() * 2);
    for (line, mark) in marked_lines(text) {
        let class = match mark {
            Some((LineMark::Added, _)) => Some("added"),
            Some((LineMark::Removed, _)) => Some("removed"),
            Some((LineMark::Changed, _)) => Some("changed"),
            None if line.starts_with("Error: ") => Some("error"),
            None if line.starts_with("Warning: ") => Some("changed"),
            None if line.starts_with("Apply complete!") || line.contains(" complete after ") => Some("added"),
            None => ["  # ", "Plan: ", "No changes."].iter().any(|start| line.starts_with(start)).then_some("heading"),
        };
        let Ok(escaped) = askama::filters::escape(line, askama::filters::Html);
        html += &class
            .map_or_else(|| format!("{escaped}\n"), |class| format!("<span class=\"{class}\">{escaped}</span>\n"));
    }
    Markup(html)
}

fn subject_link(prefix: &str, subject_id: &SubjectId, config: &ServerConfig) -> Link {
    Link {
        text: subject_name(subject_id, config),
        href: crate::render::Links { base: prefix.to_owned(), subject_id: subject_id.clone(), token: None }
            .subject_url(),
    }
}

fn subject_name(subject_id: &SubjectId, config: &ServerConfig) -> String {
    let spelling = Spelling::new(config, &subject_id.repo);
    match subject_id.number {
        SubjectNumber::Pull(number) => format!("{}{}", subject_id.repo.full_name(), spelling.pull(number)),
        SubjectNumber::ApiRequest(_) => format!("{}, API request", subject_id.repo.full_name()),
        SubjectNumber::DriftMonitor(_) => format!("{}, drift", subject_id.repo.full_name()),
    }
}

fn run_kind_label(kind: RunKind) -> &'static str {
    match kind {
        RunKind::Plan => "Plan",
        RunKind::Apply => "Apply",
        RunKind::ForceUnlock => "Force-unlock",
        RunKind::CheckCode => "Code checks",
        RunKind::CheckPlan => "Plan checks",
        RunKind::Scan => "Scan for drift",
    }
}

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
