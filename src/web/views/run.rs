//! The page of a run.

use askama::Template;

use super::{Layout, Markup, kind_of_run, name_of, sentence, time};
use crate::{
    domain::records::{RootLine, RunKind, RunRecord},
    render::{Links, root_line::describe_root},
};

#[derive(Template)]
#[template(path = "run.html", config = "src/web/askama.toml")]
pub struct RunPage {
    layout: Layout,
    links: Links,
    record: RunRecord,
    excerpt: Excerpt,
}

/// The next portion of a log, and how its run is doing.
pub struct Excerpt {
    pub html: Markup,
    /// Where the portion after it starts.
    pub after: String,
    pub state: Markup,
    pub goes_on: bool,
    pub is_partial: bool,
}

impl RunPage {
    pub fn new(layout: Layout, links: Links, record: RunRecord, excerpt: Excerpt) -> Self {
        Self { layout, links, record, excerpt }
    }

    fn rest(&self) -> String {
        format!(
            "{}{}after={}",
            self.links.run(self.record.id),
            if self.links.pass.is_some() { '&' } else { '?' },
            self.excerpt.after
        )
    }
}

pub fn state_of_run(record: &RunRecord, line: Option<&RootLine>, goes_on: bool) -> Markup {
    let sign = match line {
        Some(RootLine::Applied { .. }) => "✅ ",
        Some(RootLine::PlanFailed { .. } | RootLine::ApplyFailed { .. } | RootLine::Interrupted { .. }) => "❌ ",
        _ => "",
    };
    match line
        .filter(|_| !matches!(record.kind, RunKind::CheckCode | RunKind::CheckPlan))
        .map(|line| describe_root(&record.root, line))
    {
        Some(root_text) => {
            sentence(&format!("{sign}**{}.** {}", root_text.result.replace("**", ""), root_text.notes.join(" ")))
        }
        None if goes_on => sentence("**Running.**"),
        None => sentence("**Ended.** The plan's comment has the findings."),
    }
}
