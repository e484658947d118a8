//! Keeps GitLab from running a line of the bot's text as a quick action, with the bot's rights.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::base::pattern;

/// Each version of GitLab knows more names, so any name counts. A path such as `/usr/bin` does not.
static QUICK_ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^/\w+(?:[^\w/.\-]|$)"));

/// Indents each line that could be a quick action. A code block alone would not do: older versions end it at any line of
/// three backticks. GitLab also deletes carriage returns first, which could join two runs of backticks into a fence.
pub fn disarm(text: &str) -> String {
    QUICK_ACTION.replace_all(&text.replace("\r\n", "\n").replace('\r', "\n"), " $0").into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn other_lines_stay_as_they_are() {
        let text = "/usr/bin/tofu\n/etc.d\nsee /close\n`/apply`\n// a comment\n";
        assert_eq!(disarm(text), text);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_line_is_left_that_gitlab_would_run(text in r"(/close|/MERGE|/label ~x|/|cl|ose|\r|\n|\t| |```){0,12}") {
            let run_by_gitlab = Regex::new(r"(?mi)^/(close|merge|label)( .*)?\s*$").unwrap();
            prop_assert!(!run_by_gitlab.is_match(&disarm(&text).replace('\r', "")));
        }
    }
}
