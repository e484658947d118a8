//! Domain values as HTML. The templates escape all text, and only `Markup` that is made here goes in as it is.

mod audit;
mod layers;
mod overview;
mod pull;
mod run;

use askama::{Template, filters::HtmlSafe};
use jiff::Timestamp;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::domain::{
    base::{SubjectId, SubjectNumber},
    records::RunKind,
    terraform::{LineMark, marked_lines},
};

pub use self::{
    audit::{AuditPage, AuditQuery, Format},
    overview::{Overview, Sources},
    pull::{PullPage, Search, by_urgency},
    run::{Excerpt, RunPage, state_of_run},
};

pub const STYLE: &str = include_str!("../static/style.css");
pub const SCRIPT: &str = include_str!("../static/log.js");

/// What every page has around its content.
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

/// How something is doing. Each is a class in the style sheet.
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

/// One of the sentences that a comment would have. Only its code and emphasis become markup.
fn sentence(markdown: &str) -> Markup {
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

/// An engine's output, for a `<pre>`.
pub fn coloured(text: &str) -> Markup {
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

fn link_to_pull(prefix: &str, pull: &SubjectId) -> Link {
    Link {
        text: name_of(pull),
        href: crate::render::Links { base: prefix.to_owned(), pull: pull.clone(), pass: None }.pull(),
    }
}

fn name_of(pull: &SubjectId) -> String {
    match pull.number {
        SubjectNumber::Pull(number) => format!("{}#{number}", pull.repo.full_name()),
        SubjectNumber::ApiRequest(_) => format!("{}, API call", pull.repo.full_name()),
        SubjectNumber::DriftMonitor(_) => format!("{}, drift", pull.repo.full_name()),
    }
}

fn kind_of_run(kind: RunKind) -> &'static str {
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
