//! The page of a run.

use askama::Template;
use pulldown_cmark::{CowStr, Event, Parser};

use super::{Layout, Markup, inline_markup, run_kind_label, subject_name, time};
use crate::{
    domain::{
        records::{RootLine, RunKind, RunRecord},
        rules::ServerConfig,
    },
    render::{
        Links, Spelling,
        root_line::{RootText, describe_root},
    },
};

#[derive(Template)]
#[template(path = "run.html", config = "src/web/askama.toml")]
pub struct RunPage {
    layout: Layout,
    links: Links,
    subject: String,
    record: RunRecord,
    excerpt: LogExcerpt,
}

/// The next part of a log, with the state of its run.
pub struct LogExcerpt {
    pub html: Markup,
    /// The position at which the next excerpt starts.
    pub after: String,
    pub state: Markup,
    pub is_running: bool,
    pub is_partial: bool,
}

impl RunPage {
    pub fn new(layout: Layout, links: Links, record: RunRecord, excerpt: LogExcerpt, config: &ServerConfig) -> Self {
        Self { subject: subject_name(&record.subject, config), layout, links, record, excerpt }
    }

    fn rest(&self) -> String {
        format!(
            "{}{}after={}",
            self.links.run_url(self.record.id),
            if self.links.token.is_some() { '&' } else { '?' },
            self.excerpt.after
        )
    }
}

pub fn run_banner(record: &RunRecord, line: Option<&RootLine>, is_running: bool, spelling: Spelling<'_>) -> Markup {
    let sign = match line {
        Some(RootLine::Applied { .. }) => "✅ ",
        Some(RootLine::PlanFailed { .. } | RootLine::ApplyFailed { .. } | RootLine::Interrupted { .. }) => "❌ ",
        _ => "",
    };
    let is_check = matches!(record.kind, RunKind::CheckCode | RunKind::CheckPlan);
    match line {
        Some(line) if !is_check => {
            let RootText { result, notes, .. } = describe_root(&record.root, line, spelling);
            inline_markup(&format!("{sign}**{}.** {}", plain_text(&result), notes.join(" ")))
        }
        _ if is_running => inline_markup("**Running.**"),
        _ => inline_markup("**Ended.** The plan's comment lists the findings."),
    }
}

fn plain_text(markdown: &str) -> String {
    let texts = Parser::new(markdown).filter_map(|event| if let Event::Text(text) = event { Some(text) } else { None });
    texts.map(CowStr::into_string).collect()
}
