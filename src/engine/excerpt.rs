//! The part of a log that goes into a comment: without noise, without known secrets, and of bounded size.

use std::{
    fs::File,
    io,
    io::{BufRead, BufReader},
};

use super::sieve::{Sieve, is_noise};
use crate::domain::text::clip;

const BYTES: usize = 60_000;

#[derive(Debug, Default)]
pub struct Excerpt {
    pub text: String,
    /// Some versions of Terraform report an error and still exit as if all went well.
    pub has_error: bool,
}

impl Excerpt {
    pub fn of_file(log: File, secrets: &[String]) -> io::Result<Self> {
        Self::of(BufReader::new(log), secrets)
    }

    pub fn of(log: impl BufRead, secrets: &[String]) -> io::Result<Self> {
        let mut excerpt = Self::default();
        Sieve::new(secrets)?.lines(log, |line| {
            excerpt.has_error |= line.starts_with("Error: ");
            if !is_noise(line) {
                excerpt.push(line);
            }
            Ok(())
        })?;
        excerpt.text = clip(excerpt.text.trim_end(), BYTES).into_owned();
        Ok(excerpt)
    }

    fn push(&mut self, line: &str) {
        if line.is_empty() && (self.text.is_empty() || self.text.ends_with("\n\n")) {
            return;
        }
        self.text.extend([line, "\n"]);
        if self.text.len() > 8 * BYTES {
            self.text = clip(&self.text, 4 * BYTES).into_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::text::CUT;

    #[test]
    fn noise_and_secrets_are_left_out() {
        let log = "a.b: Refreshing state... [id=1]\n\n  ~ output = \"hunter22\" \r\n\x1b[1mPlan:\x1b[0m 1 to \
                   add\n\n\n───\n\nSaved the plan to: /x\n";
        let excerpt = Excerpt::of(log.as_bytes(), &["hunter22".to_owned()]).unwrap();
        assert_eq!(excerpt.text, "  ~ output = \"(sensitive value)\"\nPlan: 1 to add");
        assert!(!excerpt.has_error);
    }

    #[test]
    fn a_long_log_keeps_its_start_and_its_end_and_no_error_goes_unseen() {
        let filler = "filler\n".repeat(100_000);
        let excerpt = Excerpt::of(format!("start\n{filler}Error: bad\n{filler}end\n").as_bytes(), &[]).unwrap();
        assert!(excerpt.text.len() <= BYTES && excerpt.text.starts_with("start\n") && excerpt.text.ends_with("\nend"));
        assert_eq!(excerpt.text.matches(CUT).count(), 1);
        assert!(excerpt.has_error);
    }
}
