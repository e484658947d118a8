//! Making a run's output fit to be shown. What is withheld is kept for an operator.

use std::{io, io::BufRead};

use super::{Secrets, function_errors::FunctionError, masks::Masks};
use crate::{
    domain::ids::RunId,
    engine::{
        Workdir,
        excerpt::Excerpt,
        lines,
        lines::{LINE_CUT, without_margin},
    },
};

/// A wrapped secret lies within one paragraph, so lines are masked together up to this size.
const LONGEST_PARAGRAPH: usize = 256 << 10;
/// The cut of a long line may have halved a secret, so this much goes before it too.
const BEFORE_A_CUT: usize = 16 << 10;

pub struct Redactor {
    pub masks: Masks,
    has_secrets: bool,
    workdir: Workdir,
    run: RunId,
}

/// The lines since the last empty one.
#[derive(Default)]
struct Paragraph {
    shown: String,
    withheld: String,
}

impl Redactor {
    pub fn new(secrets: &Secrets, workdir: &Workdir, run: RunId) -> io::Result<Self> {
        Ok(Self { masks: Masks::new(secrets)?, has_secrets: !secrets.is_empty(), workdir: workdir.clone(), run })
    }

    /// Gives `take` each line of `output`, masked. It blocks.
    pub fn lines(&self, output: impl BufRead, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let (mut paragraph, mut error) = (Paragraph::default(), FunctionError::default());
        lines::for_each(output, |line| {
            error.read(line, &self.masks);
            let is_its_end = without_margin(line).is_empty();
            if !paragraph.withheld.is_empty() && !is_its_end {
                paragraph.withheld.extend([line, "\n"]);
            } else if let Some(start) = error.start_of_a_sensitive_cause(line).filter(|_| self.has_secrets) {
                paragraph.shown += &format!(
                    "{} withheld, because it may quote a sensitive value. {}\n",
                    &line[..start],
                    self.advice()
                );
                paragraph.withheld.extend([line, "\n"]);
            } else {
                paragraph.shown.extend([line, "\n"]);
            }
            if is_its_end || paragraph.shown.len() > LONGEST_PARAGRAPH {
                self.flush(std::mem::take(&mut paragraph), &mut take)?;
            }
            Ok(())
        })?;
        self.flush(paragraph, &mut take)
    }

    fn flush(&self, paragraph: Paragraph, take: &mut impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        if !paragraph.withheld.is_empty() {
            self.workdir.keep_withheld(paragraph.withheld.as_bytes())?;
        }
        self.masks.mask(&paragraph.shown).lines().try_for_each(|line| match line.strip_suffix(LINE_CUT) {
            Some(kept) => take(&format!(
                "{}{LINE_CUT}",
                &kept[..kept.floor_char_boundary(kept.len().saturating_sub(BEFORE_A_CUT))]
            )),
            None => take(line),
        })
    }

    /// What a comment shows of `output`. It blocks.
    pub fn excerpt(&self, output: impl BufRead) -> io::Result<String> {
        let mut excerpt = Excerpt::default();
        self.lines(output, |line| {
            excerpt.push(line);
            Ok(())
        })?;
        Ok(excerpt.finish())
    }

    /// Keeps all of `output` from the readers, and returns what they are told in its place. It blocks.
    pub fn withhold(&self, output: impl io::Read, cause: &str) -> io::Result<String> {
        self.workdir.keep_withheld(output)?;
        let cause = self.excerpt(cause.as_bytes())?;
        Ok(format!("The output is withheld, because it may hold sensitive values.\n{}\n{cause}", self.advice()))
    }

    fn advice(&self) -> String {
        format!("An operator can read it with `plangate log --withheld {}`.", self.run)
    }
}
