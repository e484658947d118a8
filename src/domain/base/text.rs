//! Shortening text without hiding that it was shortened, and constant regexes.

use std::borrow::Cow;

use regex::Regex;

pub const TRUNCATION_NOTE: &str = "\n[... too long: the middle is left out ...]\n";

/// Shortens `text` to at most `bytes`. The end is kept as well as the start, because the engines print their summary
/// and their errors last.
pub fn truncate_middle(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let Some(room) = bytes.checked_sub(TRUNCATION_NOTE.len()) else { return "".into() };
    let start = &text[..text.floor_char_boundary(room - room / 3)];
    let end = &text[text.ceil_char_boundary(text.len() - room / 3)..];
    let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let end = end.split_once('\n').filter(|(_, lines)| !lines.is_empty()).map_or(end, |(_, lines)| lines);
    format!("{start}{TRUNCATION_NOTE}{end}").into()
}

/// Compiles a regex that is a constant.
#[expect(clippy::unwrap_used, reason = "the tests use every such pattern")]
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::samples::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn truncated_text_fits_and_has_the_note(text in "[aé🌍\n]{0,200}", bytes in 0..300usize) {
            let truncated = truncate_middle(&text, bytes);
            prop_assert!(truncated.len() <= bytes);
            prop_assert!(truncated == text || truncated.is_empty() || truncated.contains(TRUNCATION_NOTE));
        }
    }
}
