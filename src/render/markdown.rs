//! The only ways in which foreign text enters a comment: as a code span or a code block.

use std::fmt::Display;

use crate::domain::terraform::{LineMark, marked_lines};

const LONGEST_SPAN: usize = 300;
/// How many names a sentence lists.
const LISTED: usize = 10;

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or_default()
}

pub fn code(text: impl Display) -> String {
    let text = text.to_string().replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ");
    let kept = &text[..text.floor_char_boundary(LONGEST_SPAN)];
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    let ticks = "`".repeat(longest_backtick_run(kept) + 1);
    let pad = if kept.is_empty() || kept.starts_with('`') || kept.ends_with('`') { " " } else { "" };
    format!("{ticks}{pad}{kept}{ellipsis}{pad}{ticks}")
}

/// In a table, a bar ends the cell even within a code span.
pub fn cell(text: impl Display) -> String {
    code(text.to_string().replace('|', "¦"))
}

pub fn code_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let listed = items.by_ref().take(LISTED).map(code).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// What [`fenced`] adds to `text`, or to any part of it.
pub fn fence_bytes(text: &str) -> usize {
    2 * fence(text).len() + "text\n\n".len()
}

pub fn fenced(text: &str) -> String {
    fenced_as("text", text)
}

pub fn fenced_as(language: &str, text: &str) -> String {
    let fence = fence(text);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// The forges colour a line by its first character, so each real change gets its sign there.
pub fn diff(text: &str) -> String {
    let line = |(line, mark): (&str, _)| match mark {
        Some((_, 0)) if line.starts_with('+') => format!("- {line}"),
        Some((_, 0)) => line.to_owned(),
        Some((mark, column)) => {
            let sign = match mark {
                LineMark::Added => '+',
                LineMark::Removed => '-',
                LineMark::Changed => '!',
            };
            format!("{sign}{}{}", &line[..column], &line[column + 1..])
        }
        None => line.to_owned(),
    };
    fenced_as("diff", &marked_lines(text).into_iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn fence(text: &str) -> String {
    "`".repeat(longest_backtick_run(text).max(2) + 1)
}

/// Cuts between lines, so that no code span is left open.
pub fn whole_lines(markdown: &str, bytes: usize) -> String {
    const MORE: &str = "\n\n… and more than fits here.";
    if markdown.len() <= bytes {
        return markdown.to_owned();
    }
    let start = &markdown[..markdown.floor_char_boundary(bytes.saturating_sub(MORE.len()))];
    format!("{}{MORE}", start.rsplit_once('\n').map_or("", |(lines, _)| lines))
}
