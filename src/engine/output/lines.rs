//! Splitting an engine's output into lines, and recognising the lines that only report progress.

use std::{
    borrow::Cow,
    io::{self, BufRead, Read},
    sync::LazyLock,
};

use regex::Regex;

use crate::domain::base::pattern;

pub const MAX_LINE_BYTES: u64 = 1 << 20;
/// The note that ends a line which was cut at [`MAX_LINE_BYTES`].
pub const LINE_CUT: &str = " [... too long: the rest of the line is left out ...]";

/// Matches a prefix before the engine's own text: Terragrunt's time and stream, or the bar of a coloured error.
pub const MARGIN: &str = r"(?:[0-9:.]{12} STD(?:OUT|ERR) (?:\[[^\]\n]*\] )?[a-z0-9.-]+:|│)";
/// Matches an instance key such as `["a"]`, and captures the text between its quotes.
const KEY: &str = r#"\["((?:[^"\\]|\\.)*)"\]"#;

static COLOURS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
static MARGINS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:{MARGIN} ?)+")));
pub static INSTANCE_KEYS: LazyLock<Regex> = LazyLock::new(|| pattern(KEY));
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    // A name can have letters of any script, and the class of all those is slow to compile.
    let name = r"[0-9A-Za-z_\x{80}-\x{10FFFF}-]+";
    let address = format!(r"{name}(?:\.{name}|\[[0-9]+\]|{KEY})+(?: \(deposed object [0-9a-f]+\))?");
    let begins = r"(?:Refreshing state|Preparing import|Reading|Creating|Modifying|Destroying|Importing|Opening|Renewing|Closing|Provisioning with '[a-z-]+')\.\.\.";
    let goes_on = r"Still [a-z]+\.\.\.(?: \[[0-9hms]+ elapsed\])?";
    let ends = r"(?:Read|Creation|Modifications|Destruction|Import|Open|Opening|Renew|Renewal|Close|Closing) complete(?: after [0-9hms]+)?";
    pattern(&format!("^{address}: (?<activity>{begins}|{goes_on}|{ends})"))
});

/// The activities of a plan, none of which changes anything.
const READING: [&str; 7] = ["Refreshing", "Preparing", "Read", "Still", "Open", "Renew", "Clos"];
const ADVICE: [&str; 8] = [
    "Saved the plan to: ",
    "To perform exactly these actions, run",
    "    tofu apply \"/",
    "    terraform apply \"/",
    "Refreshing Terraform state in-",
    "The refreshed state will be",
    "persisted to local or remote",
    "This plan was saved to: ",
];

/// Calls `take` with each line, without colour codes and trailing whitespace.
pub fn for_each(mut output: impl BufRead, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
    let mut bytes = Vec::new();
    while output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
        let is_cut = !bytes.ends_with(b"\n") && output.skip_until(b'\n')? > 0;
        let line = plain(&bytes);
        take(&if is_cut { line + LINE_CUT } else { line })?;
        bytes.clear();
    }
    Ok(())
}

fn plain(line: &[u8]) -> String {
    without_colours(&String::from_utf8_lossy(line)).trim_end().to_owned()
}

/// Colour codes must be removed before redaction, because a code inside a secret would hide the secret from the search.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    COLOURS.replace_all(text, "")
}

pub fn without_margin(line: &str) -> &str {
    MARGINS.find(line).map_or(line, |margin| &line[margin.end()..])
}

pub fn is_progress(line: &str) -> bool {
    PROGRESS.is_match(without_margin(line))
}

/// Returns the part of a line that can be shown before the run's secrets are known: the resource that the engine is
/// working on. Ids and instance keys are left out, because they may be secrets.
pub fn progress(line: &[u8]) -> Option<String> {
    let line = plain(line);
    Some(INSTANCE_KEYS.replace_all(PROGRESS.find(without_margin(&line))?.as_str(), "[…]").into_owned())
}

/// Whether the line is left out of comments, because it is of no use to a reviewer.
pub fn is_noise(line: &str) -> bool {
    let is_a_rule =
        (!line.is_empty() && line.chars().all(|c| c == '─')) || (line.len() == 72 && line.bytes().all(|b| b == b'-'));
    let is_reading = |found: regex::Captures<'_>| READING.iter().any(|word| found["activity"].starts_with(word));
    is_a_rule || ADVICE.iter().any(|start| line.starts_with(start)) || PROGRESS.captures(line).is_some_and(is_reading)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_holds_no_value() {
        for (line, shown) in [
            ("a.b: Creation complete after 2s [id=secret]\n", Some("a.b: Creation complete after 2s")),
            (r#"module.m["se\"cret"].a.b[0]: Destroying... [id=x]"#, Some("module.m[…].a.b[0]: Destroying...")),
            ("\x1b[1ma.b: Still creating... [10s elapsed]", Some("a.b: Still creating... [10s elapsed]")),
            ("10:00:00.000 STDOUT tofu: a.b: Creating...", Some("a.b: Creating...")),
            ("a.b (local-exec): secret.value: Creating...", None),
            ("secret: Creating...", None),
        ] {
            assert_eq!(progress(line.as_bytes()).as_deref(), shown);
        }
    }
}
