//! Redacting a run's output. Output that cannot be redacted safely is withheld, and kept for an operator.

use std::io::{self, BufRead};

use super::{Secrets, diagnostics::Diagnostic, matcher::SecretMatcher};
use crate::{
    domain::base::RunId,
    engine::{
        Workdir,
        output::{
            excerpt::Excerpt,
            lines::{self, LINE_CUT, without_margin},
        },
    },
};

/// A wrapped secret lies within one paragraph, so a paragraph's lines are redacted together, up to this size.
const MAX_PARAGRAPH_BYTES: usize = 256 << 10;
/// The cut of a long line may have halved a secret, so this many bytes before the cut are dropped too.
const DROPPED_BEFORE_CUT: usize = 16 << 10;

pub struct Redactor {
    pub matcher: SecretMatcher,
    workdir: Workdir,
    run: RunId,
}

impl Redactor {
    pub fn new(secrets: &Secrets, workdir: &Workdir, run: RunId) -> io::Result<Self> {
        Ok(Self { matcher: SecretMatcher::new(secrets)?, workdir: workdir.clone(), run })
    }

    /// Calls `take` with each line of `output`, redacted. This function blocks.
    pub fn lines(&self, output: impl BufRead, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let mut paragraph = String::new();
        let mut diagnostic = Diagnostic::default();
        lines::for_each(output, |line| {
            let is_empty = without_margin(line).is_empty();
            // An error's last paragraph must be judged before the next error's title is read.
            if is_empty || paragraph.len() > MAX_PARAGRAPH_BYTES || without_margin(line).starts_with("Error: ") {
                self.flush(std::mem::take(&mut paragraph), &diagnostic, &mut take)?;
            }
            paragraph.extend([&diagnostic.read(line, &self.matcher), "\n"]);
            Ok(())
        })?;
        self.flush(paragraph, &diagnostic, &mut take)
    }

    fn flush(
        &self,
        mut paragraph: String,
        diagnostic: &Diagnostic,
        take: &mut impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(start) = diagnostic.start_of_a_sensitive_cause(&paragraph, &self.matcher) {
            self.workdir.keep_withheld(paragraph.as_bytes())?;
            paragraph.replace_range(
                start..,
                &format!(" withheld, because it may quote a sensitive value. {}", self.advice()),
            );
        }
        self.matcher.redact(&paragraph).lines().try_for_each(|line| match line.strip_suffix(LINE_CUT) {
            Some(kept) => take(&format!(
                "{}{LINE_CUT}",
                &kept[..kept.floor_char_boundary(kept.len().saturating_sub(DROPPED_BEFORE_CUT))]
            )),
            None => take(line),
        })
    }

    /// Returns the redacted excerpt of `output` for a comment. This function blocks.
    pub fn excerpt(&self, output: impl BufRead) -> io::Result<String> {
        let mut excerpt = Excerpt::default();
        self.lines(output, |line| {
            excerpt.push(line);
            Ok(())
        })?;
        Ok(excerpt.finish())
    }

    /// Keeps `output` for operators only, and returns the notice that users see instead. This function blocks.
    pub fn withhold(&self, output: impl io::Read, cause: &str) -> io::Result<String> {
        self.workdir.keep_withheld(output)?;
        let cause = self.excerpt(cause.as_bytes())?;
        Ok(format!("The output is withheld, because it may hold sensitive values.\n{}\n{cause}", self.advice()))
    }

    fn advice(&self) -> String {
        format!("An operator can read it with `plangate log --withheld {}`.", self.run)
    }
}
