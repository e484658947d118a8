//! Text that we did not write enters a comment only through these functions, as a code span or a code block.

use std::fmt::Display;

use crate::domain::terraform::{LineMark, marked_lines};

const MAX_SPAN_BYTES: usize = 300;
/// The most names that one sentence lists.
const MAX_LISTED: usize = 10;

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or_default()
}

pub fn code(text: impl Display) -> String {
    let text = text.to_string().replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ");
    let kept = &text[..text.floor_char_boundary(MAX_SPAN_BYTES)];
    let ellipsis = if kept.len() < text.len() { "…" } else { "" };
    let ticks = "`".repeat(longest_backtick_run(kept) + 1);
    let pad = if kept.is_empty() || kept.starts_with('`') || kept.ends_with('`') { " " } else { "" };
    format!("{ticks}{pad}{kept}{ellipsis}{pad}{ticks}")
}

/// Returns a code span for a table's cell.
pub fn cell(text: impl Display) -> String {
    escape_bars(&code(text))
}

/// Replaces each `|`, which would end a table's cell even inside a code span.
pub fn escape_bars(markdown: &str) -> String {
    markdown.replace('|', "¦")
}

pub fn code_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let listed = items.by_ref().take(MAX_LISTED).map(code).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// Like [`code_list`], with `word` before the last item, as in "`a`, `b` or `c`".
pub fn code_series(items: &[impl Display], word: &str) -> String {
    match items {
        [others @ .., last] if (1..MAX_LISTED).contains(&others.len()) => {
            format!("{} {word} {}", code_list(others), code(last))
        }
        _ => code_list(items),
    }
}

/// Returns the most bytes that [`fenced`] adds around `text`, or around any part of it.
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

/// Returns a plan as a `diff` block. Forges colour a line by its first character, so each real change has its sign
/// moved there.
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

/// Shortens `markdown` to `bytes`. It cuts between lines, so that no code span is left open.
pub fn whole_lines(markdown: &str, bytes: usize) -> String {
    const MORE: &str = "\n\n… and more than fits here.";
    if markdown.len() <= bytes {
        return markdown.to_owned();
    }
    let start = &markdown[..markdown.floor_char_boundary(bytes.saturating_sub(MORE.len()))];
    format!("{}{MORE}", start.rsplit_once('\n').map_or("", |(lines, _)| lines))
}
