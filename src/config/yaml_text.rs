//! The text of a YAML file, as editors save it and as people paste it from web pages and chats.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::yaml::LineError;

const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];
const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];
const INVISIBLE: [char; 2] = ['\u{200b}', '\u{2060}'];

/// Returns the text with `\n` as its line end, and with spaces in place of the no-break spaces that are outside
/// quotes and block texts. YAML would read those as part of a key or a pattern, which then matches nothing.
pub fn decode(bytes: &[u8]) -> Result<String, LineError> {
    let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (text, is_malformed) = encoding.decode_without_bom_handling(&bytes[mark_length..]);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() as u64 + 1;
        return Err(LineError { line, cause: "this line is not in UTF-8: save the file as UTF-8".to_owned() });
    }
    if text.starts_with("```") {
        let cause = "this line is a Markdown code fence: remove it, and the one at the end".to_owned();
        return Err(LineError { line: 1, cause });
    }
    if text.is_ascii() {
        return Ok(text);
    }
    let mut literal = literal_ranges(&text.replace(NO_BREAK_SPACES, " "))?.into_iter().peekable();
    let mut is_indentation = true;
    let replace = |(index, character): (usize, char)| {
        while literal.next_if(|range| range.end <= index).is_some() {}
        let is_no_break_space = NO_BREAK_SPACES.contains(&character);
        is_indentation = character == '\n' || (is_indentation && (character == ' ' || is_no_break_space));
        let is_literal = !is_indentation && literal.peek().is_some_and(|range| range.contains(&index));
        if is_no_break_space && !is_literal { ' ' } else { character }
    };
    Ok(text.chars().enumerate().map(replace).collect())
}

/// The characters that are in quotes or in block texts. The scan ends at a syntax error, which the caller's own parse
/// then reports.
fn literal_ranges(text: &str) -> Result<Vec<Range<usize>>, LineError> {
    let mut ranges = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Event::Scalar { value, style, .. } = event else { continue };
        let refuse = |cause: &str| Err(LineError { line: span.start.line() as u64, cause: cause.to_owned() });
        if !matches!(style, ScalarStyle::Plain { .. }) {
            ranges.push(span.start.index()..span.end.index());
        } else if value.starts_with(CURLY_QUOTES) {
            return refuse("this line has curly quotes, which YAML reads as part of the text: write \" instead");
        } else if value.contains(INVISIBLE) {
            return refuse("this line has an invisible zero-width character: type the line again");
        }
    }
    Ok(ranges)
}
