//! Turns the bot's Markdown and the engine's output into HTML.

use std::fmt;

use askama::filters::HtmlSafe;
use pulldown_cmark::{CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::domain::terraform::{LineMark, marked_lines};

#[derive(Clone, Default, PartialEq, serde::Serialize)]
pub struct Markup(String);

impl HtmlSafe for Markup {}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Markup {
    /// Converts a comment's sentence. Only code spans and bold text become markup.
    pub(super) fn inline(markdown: &str) -> Self {
        Self::of(Parser::new(markdown).filter_map(|event| match event {
            Event::Start(Tag::Strong)
            | Event::End(TagEnd::Strong)
            | Event::Code(_)
            | Event::Text(_)
            | Event::SoftBreak => Some(event),
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            _ => None,
        }))
    }

    /// Converts a part of a comment, with its lists, tables and code blocks. HTML stays text, and nothing loads an image.
    pub(super) fn blocks(markdown: &str) -> Self {
        Self::of(Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => None,
            Event::Start(Tag::Link { link_type, dest_url, title, id }) => {
                let is_web = ["https://", "http://"].iter().any(|scheme| dest_url.starts_with(scheme));
                Some(Event::Start(Tag::Link {
                    link_type,
                    dest_url: if is_web { dest_url } else { "#".into() },
                    title,
                    id,
                }))
            }
            Event::Start(Tag::Heading { id, classes, attrs, .. }) => {
                Some(Event::Start(Tag::Heading { level: HeadingLevel::H3, id, classes, attrs }))
            }
            Event::End(TagEnd::Heading(_)) => Some(Event::End(TagEnd::Heading(HeadingLevel::H3))),
            other => Some(other),
        }))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn of<'a>(events: impl Iterator<Item = Event<'a>>) -> Self {
        let mut html = String::new();
        pulldown_cmark::html::push_html(&mut html, events);
        Self(html)
    }
}

pub(super) fn plain_text(markdown: &str) -> String {
    let texts = Parser::new(markdown).filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text),
        _ => None,
    });
    texts.map(CowStr::into_string).collect()
}

/// Returns the engine's output as colored HTML for a `<pre>` element.
pub fn highlight(text: &str) -> Markup {
    let mut html = String::with_capacity(text.len() * 2);
    // An excerpt of a log can begin in the middle of a resource.
    let mut is_in_a_plan = true;
    for (line, mark) in marked_lines(text) {
        is_in_a_plan = continues_a_plan(line).unwrap_or(is_in_a_plan);
        let class = match mark.filter(|_| is_in_a_plan) {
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

/// A dash is a change only in a plan. `init` and the warnings use it for lists. Returns `None` if the line does not tell.
fn continues_a_plan(line: &str) -> Option<bool> {
    let starts = ["  # ", "-/+ ", "+/- ", "Changes to Outputs:"].iter().any(|start| line.starts_with(start))
        || ["the following symbols:", "the following actions:"].iter().any(|end| line.ends_with(end));
    (starts || !(line.is_empty() || line.starts_with(' '))).then_some(starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dash_is_red_only_in_a_plan() {
        let log = "- Installing hashicorp/null\nWarning: no checksums for:\n  - hashicorp/null\n\n  # a.b will be destroyed\n  \
                   - resource {\n\n      - id = 1\nPlan: 1 to destroy.\n  - a list\nChanges to Outputs:\n  - name";
        let html = highlight(log).0;
        let red: Vec<_> = html
            .lines()
            .filter_map(|line| line.strip_prefix("<span class=\"removed\">")?.strip_suffix("</span>"))
            .collect();
        assert_eq!(red, ["  - resource {", "      - id = 1", "  - name"]);
    }

    #[test]
    fn markdown_can_neither_run_nor_load_anything() {
        let html = Markup::blocks("<script>a</script>\n\n![b](https://other.test/b) [c](javascript:c) <i>d</i>").0;
        assert_eq!(html, "&lt;script&gt;a&lt;/script&gt;\n<p>b <a href=\"#\">c</a> &lt;i&gt;d&lt;/i&gt;</p>\n");
    }
}
