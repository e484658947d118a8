//! An engine's output, made fit to be shown: without colour codes, and without known secrets.

use std::{
    io,
    io::{BufRead, Read},
    sync::LazyLock,
};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;

pub const LONGEST_LINE: u64 = 1 << 20;

#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[^ \t].*: (Refreshing state\.\.\.|Reading\.\.\.|Read complete after|Preparing import\.\.\.|Still [a-z]+\.\.\.)").unwrap()
});
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static COLOURS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]").unwrap());

/// A run's own tokens change while it runs, so they are known by their form.
#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static TOKENS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+").unwrap());

const MASK: &str = "(sensitive value)";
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

pub struct Sieve {
    finder: AhoCorasick,
    masks: Vec<&'static str>,
}

impl Sieve {
    pub fn new(secrets: &[String]) -> io::Result<Self> {
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(secrets).map_err(io::Error::other)?;
        Ok(Self { finder, masks: vec![MASK; secrets.len()] })
    }

    pub fn masked(&self, text: &str) -> String {
        self.finder.replace_all(&TOKENS.replace_all(&COLOURS.replace_all(text, ""), MASK), &self.masks)
    }

    pub fn lines(&self, mut output: impl BufRead, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let mut bytes = Vec::new();
        while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            take(&self.masked(line.trim_end()))?;
            bytes.clear();
        }
        Ok(())
    }
}

/// The start of a line that tells what the engine is busy with. What follows may hold a value.
pub fn progress(line: &str) -> Option<&str> {
    PROGRESS.find(line).map(|found| found.as_str())
}

pub fn is_noise(line: &str) -> bool {
    let is_a_rule =
        (!line.is_empty() && line.chars().all(|c| c == '─')) || (line.len() == 72 && line.bytes().all(|b| b == b'-'));
    is_a_rule || ADVICE.iter().any(|start| line.starts_with(start)) || PROGRESS.is_match(line)
}
