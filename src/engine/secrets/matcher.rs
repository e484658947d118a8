//! Finding known secrets in a text, and redacting them.

use std::{borrow::Cow, io, ops::Range, sync::LazyLock};

use aho_corasick::AhoCorasick;
use regex::Regex;

use super::Secrets;
use crate::{
    domain::base::pattern,
    engine::output::lines::{INSTANCE_KEYS, MARGIN},
};

pub const REDACTED: &str = "(sensitive value)";

/// A run's own OIDC tokens change while it runs, so they are recognised by their form.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| pattern(r"eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+"));
/// The engines wrap an error's text, so a space in a secret can become a line's end and the next line's margin.
static GAPS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?:\s|{MARGIN})+")));

/// A shorter secret could equal an instance key by chance, and guards must see that key.
const MIN_BYTES_IN_ADDRESS: usize = 12;

/// A shorter text could be part of some secret by chance.
const MIN_PART_BYTES: usize = 6;

/// Where a secret is redacted. The more a secret looks like ordinary text, the more its position must show that it is a
/// value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum MatchRule {
    /// The secret is also redacted inside a word, and in any letter case.
    Anywhere,
    WholeWord,
    WholeValue,
}

pub struct SecretMatcher {
    finder: AhoCorasick,
    secrets: Vec<(String, MatchRule)>,
}

impl MatchRule {
    fn of(secret: &str) -> Self {
        let is_a_word = secret.chars().all(char::is_alphabetic);
        let is_a_number = secret.chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | '-'));
        let is_lower_case = secret.chars().all(char::is_lowercase);
        match secret.chars().count() {
            ..4 => Self::WholeValue,
            4..6 if is_a_number || is_lower_case => Self::WholeValue,
            4..6 => Self::WholeWord,
            6..12 if is_a_word || is_a_number => Self::WholeWord,
            _ => Self::Anywhere,
        }
    }

    fn matches(self, before: &str, after: &str) -> bool {
        let is_in_a_word = |c: char| c.is_alphanumeric() || c == '_';
        match self {
            Self::Anywhere => true,
            // In a quoted text, an escaped `\n` is a word boundary too.
            Self::WholeWord => {
                (!before.ends_with(is_in_a_word) || before.ends_with("\\n")) && !after.starts_with(is_in_a_word)
            }
            Self::WholeValue => is_a_whole_value(before, after),
        }
    }
}

/// Whether the text between `before` and `after` is a whole value: all that stands in quotes, on a line, or after a
/// sign such as `=`.
fn is_a_whole_value(before: &str, after: &str) -> bool {
    let is_quoted =
        ["\"", "'"].iter().any(|quote| before.ends_with(quote) && after.trim_start_matches('\\').starts_with(quote));
    let lead = before.trim_end_matches([' ', '+', '-', '~']);
    let starts = lead.is_empty()
        || lead.ends_with(['\n', '=', ':', '>'])
        || [" is", " got"].iter().any(|word| lead.ends_with(word));
    let rest = after.strip_prefix('.').unwrap_or(after);
    let ends = rest.is_empty()
        || rest.starts_with('\n')
        || [",", "]", "}", ")", " ->", " #"].iter().any(|end| after.starts_with(end));
    let is_assigned = before.ends_with(['=', ':']) && after.starts_with([' ', '@', '&', ';']);
    is_quoted || is_assigned || (starts && ends)
}

impl SecretMatcher {
    pub fn new(secrets: &Secrets) -> io::Result<Self> {
        let secrets = secrets.0.iter().map(|secret| GAPS.replace_all(secret, " ").trim().to_owned());
        let secrets: Vec<_> = secrets
            .filter(|secret| !secret.is_empty())
            .map(|secret| {
                let rule = MatchRule::of(&secret);
                (secret, rule)
            })
            .collect();
        let finder =
            AhoCorasick::builder().ascii_case_insensitive(true).build(secrets.iter().map(|(secret, _)| secret));
        Ok(Self { finder: finder.map_err(io::Error::other)?, secrets })
    }

    pub fn redact(&self, text: &str) -> String {
        let tokens = TOKENS.find_iter(text).map(|token| token.range());
        let mut ranges: Vec<_> = self.find(text).into_iter().chain(tokens).collect();
        ranges.sort_by_key(|range| range.start);
        let mut redacted = String::with_capacity(text.len());
        let mut done = 0;
        for range in ranges {
            // Secrets that overlap are replaced together.
            if range.start >= done {
                redacted.extend([&text[done..range.start], REDACTED]);
            }
            done = done.max(range.end);
        }
        redacted + &text[done..]
    }

    /// Redacts the instance keys in a resource's address. The engines refuse a sensitive key, but accept a copy of a
    /// secret that has lost its mark.
    pub fn redact_address<'a>(&self, address: &'a str) -> Cow<'a, str> {
        INSTANCE_KEYS.replace_all(address, |key: &regex::Captures<'_>| {
            let has_a_secret = self.find(&key[1]).iter().any(|range| range.len() >= MIN_BYTES_IN_ADDRESS);
            if has_a_secret { format!("[\"{}\"]", self.redact(&key[1])) } else { key[0].to_owned() }
        })
    }

    /// Whether `text` is part of a secret, such as `split` or `substr` returns. This is slow, so it is used only for
    /// errors.
    pub fn has_part(&self, text: &str) -> bool {
        text.len() >= MIN_PART_BYTES && self.secrets.iter().any(|(secret, _)| secret.contains(text))
    }

    /// Returns the ranges of the secrets in `text`. The search runs on a copy of the text in which each gap is a single
    /// space.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.secrets.is_empty() {
            return Vec::new();
        }
        // Each entry of `offsets` pairs an offset in the copy with the same position in the text.
        let mut copy = String::with_capacity(text.len());
        let mut offsets = vec![(0, 0)];
        let mut done = 0;
        for gap in GAPS.find_iter(text).filter(|gap| gap.as_str() != " ") {
            copy.extend([&text[done..gap.start()], " "]);
            done = gap.end();
            offsets.push((copy.len(), done));
        }
        copy.push_str(&text[done..]);
        let in_the_text = |at: usize| {
            let (in_copy, in_text) = offsets[offsets.partition_point(|(in_copy, _)| *in_copy <= at) - 1];
            in_text + (at - in_copy)
        };
        let matches = self.finder.find_overlapping_iter(&copy).filter_map(|found| {
            let (secret, rule) = &self.secrets[found.pattern()];
            let range = in_the_text(found.start())..in_the_text(found.end());
            let has_its_case = *rule == MatchRule::Anywhere || copy.get(found.range()) == Some(secret);
            (has_its_case && rule.matches(text.get(..range.start)?, text.get(range.end..)?)).then_some(range)
        });
        matches.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(secrets: &[&str], text: &str) -> String {
        SecretMatcher::new(&secrets.iter().collect()).unwrap().redact(text).replace(REDACTED, "*")
    }

    #[test]
    fn a_secret_is_redacted_in_each_form_that_it_is_printed_in() {
        for (secret, text, expected) in [
            ("hunter22", "url = \"u:HUNTER22@host\"", "url = \"u:*@host\""),
            ("a\"b<c${d}", r#""a\"b<c$${d}" {"k":"a\"b\u003cc${d}"}"#, r#""*" {"k":"*"}"#),
            ("p@ss word!", "cEBzcyB3b3JkIQ== p%40ss+word%21", "*== *"),
            ("p*ss word!", "dXNlcjpwKnNzIHdvcmQh p%2Ass%20word%21", "dXNlcjpw* *"),
            ("first line\nsecond line", "<<-EOT\n  - first line\n  - second line\nEOT", "<<-EOT\n  - *\n  - *\nEOT"),
            (
                r#"{"user": "application", "pin": 4711}"#,
                "- user = \"application\"\n- pin  = 4711",
                "- user = \"*\"\n- pin  = *",
            ),
            ("correct horse battery", "is not valid: correct\n│ horse battery.", "is not valid: *."),
            ("ünï cödé pass", "é ünï  cödé\npass é", "é * é"),
        ] {
            assert_eq!(redacted(&[secret], text), expected);
        }
    }

    #[test]
    fn a_short_secret_is_redacted_only_as_a_whole_value() {
        for (secret, text, expected) in [
            ("to", "~ name = \"to\" -> \"into\"\nPlan: 1 to add", "~ name = \"*\" -> \"into\"\nPlan: 1 to add"),
            (
                "1",
                "~ size = 1 -> 10\n  - 1,\na.b[1]\nPlan: 1 to add",
                "~ size = * -> 10\n  - *,\na.b[1]\nPlan: 1 to add",
            ),
            ("abc", "invalid address: abc.\n[id=abc] abc-def", "invalid address: *.\n[id=*] abc-def"),
            ("4821", "pin=4821 url=u:4821@host 14821", "pin=* url=u:*@host 14821"),
            ("Zq8jx", "the Zq8jx is no aZq8jx", "the * is no aZq8jx"),
            ("terraform", "terraform_data.a: \"terraform\"", "terraform_data.a: \"*\""),
            ("true", "enabled = true", "enabled = true"),
        ] {
            assert_eq!(redacted(&[secret], text), expected);
        }
    }

    #[test]
    fn secrets_that_overlap_leave_no_part_behind() {
        assert_eq!(redacted(&["abc-123-def", "def-456-ghi"], "x abc-123-def-456-ghi y"), "x * y");
    }

    #[test]
    fn only_a_long_secret_is_redacted_in_an_address_and_only_in_a_key() {
        let matcher = SecretMatcher::new(&["database", "a-long-secret-key"].iter().collect()).unwrap();
        let address = matcher.redact_address(r#"module.database["database"].a.b["a-long-secret-key"]"#);
        assert_eq!(address, r#"module.database["database"].a.b["(sensitive value)"]"#);
    }
}
