//! The part of a log that goes into a comment: without noise, and of bounded size.

use std::io::{self, BufRead};

use super::lines;
use crate::domain::base::truncate_middle;

const MAX_BYTES: usize = 60_000;

#[derive(Debug, Default)]
pub struct Excerpt {
    pub text: String,
    /// Some versions of Terraform report an error and still exit as if all went well.
    pub has_error: bool,
}

impl Excerpt {
    /// Reads `log` without redacting it. The result is several times as long as a comment can show. So a secret that
    /// was cut in half here, and can no longer be recognised, lies in the middle part that [`Self::finish`] drops after
    /// redaction.
    pub fn unredacted(log: impl BufRead) -> io::Result<Self> {
        let mut excerpt = Self::default();
        lines::for_each(log, |line| {
            excerpt.push(line);
            Ok(())
        })?;
        excerpt.text.truncate(excerpt.text.trim_end().len());
        Ok(excerpt)
    }

    pub fn push(&mut self, line: &str) {
        self.has_error |= line.starts_with("Error: ");
        if lines::is_noise(line) || line.is_empty() && (self.text.is_empty() || self.text.ends_with("\n\n")) {
            return;
        }
        self.text.extend([line, "\n"]);
        if self.text.len() > 8 * MAX_BYTES {
            self.text = truncate_middle(&self.text, 4 * MAX_BYTES).into_owned();
        }
    }

    pub fn finish(self) -> String {
        truncate_middle(self.text.trim_end(), MAX_BYTES).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::base::TRUNCATION_NOTE;

    #[test]
    fn noise_is_left_out() {
        let log = "a.b: Refreshing state... [id=1]\n\n  ~ output = \"new\" \r\n\x1b[1mPlan:\x1b[0m 1 to \
                   add\n\n\n───\n\nSaved the plan to: /x\n";
        let excerpt = Excerpt::unredacted(log.as_bytes()).unwrap();
        assert!(!excerpt.has_error);
        assert_eq!(excerpt.finish(), "  ~ output = \"new\"\nPlan: 1 to add");
    }

    #[test]
    fn a_long_log_keeps_its_start_and_its_end_and_no_error_goes_unseen() {
        let filler = "filler\n".repeat(100_000);
        let excerpt = Excerpt::unredacted(format!("start\n{filler}Error: bad\n{filler}end\n").as_bytes()).unwrap();
        assert!(excerpt.has_error);
        let text = excerpt.finish();
        assert!(text.len() <= MAX_BYTES && text.starts_with("start\n") && text.ends_with("\nend"));
        assert_eq!(text.matches(TRUNCATION_NOTE).count(), 1);
    }
}
