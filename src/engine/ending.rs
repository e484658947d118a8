//! How an apply stage has ended, by its exit code and by what the engine has said.

use super::{lines, lines::without_margin};
use crate::domain::desk::Ending;

/// The last is HCP Terraform's, once another run has been applied there.
const STALE: [&str; 3] =
    ["Saved plan is stale", "Saved plan does not match the given state", "Saved plan is discarded"];
const LOCKED: &str = "Error acquiring the state lock";
const COMPLETE: [&str; 2] = ["Apply complete!", "Destroy complete!"];
/// What an `import`, a `state rm` or an action prints once it is under way.
const UNDER_WAY: [&str; 4] = ["Importing from ID", "Removed ", "Successfully removed", "Action started"];

/// What the stage's log says, line by line.
#[derive(Default)]
pub(super) struct Account {
    first_error: Option<String>,
    /// Whether the engine was at work before that error, or at all if there is none.
    has_begun: bool,
    is_complete: bool,
}

/// What the stage was made of.
#[derive(Clone, Copy, Default)]
pub(super) struct Steps {
    /// Whether nothing that could change anything comes before the engine.
    pub engine_comes_first: bool,
    pub has_the_apply_step: bool,
    pub has_called_the_engine: bool,
}

impl Account {
    pub fn read(&mut self, line: &str) {
        let words = without_margin(line);
        self.is_complete |= COMPLETE.iter().any(|sign| words.starts_with(sign));
        if self.first_error.is_none() {
            self.first_error = words.strip_prefix("Error: ").map(str::to_owned);
            let is_under_way = UNDER_WAY.iter().any(|sign| words.contains(sign));
            self.has_begun |= self.is_complete || is_under_way || lines::is_progress(line);
        }
    }

    /// Whether the stage has provably changed nothing.
    pub fn never_began(&self, steps: Steps) -> bool {
        steps.engine_comes_first && self.first_error.is_some() && !self.has_begun && !self.is_complete
    }

    /// `code` is missing if the stage was killed.
    pub fn ending(&self, code: Option<i32>, steps: Steps) -> Ending {
        let refusal = self.first_error.as_deref().filter(|_| self.never_began(steps)).unwrap_or_default();
        // Terragrunt exits with 0 where it is told to ignore an error, or to leave a unit out.
        let has_not_applied = self.first_error.is_some() || !steps.has_called_the_engine;
        match code {
            None => Ending::Interrupted,
            Some(0) if self.is_complete || !(steps.has_the_apply_step && has_not_applied) => Ending::Succeeded,
            Some(_) if STALE.contains(&refusal) => Ending::Stale,
            Some(_) if refusal.contains(LOCKED) => Ending::Locked,
            Some(_) => Ending::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Steps = Steps { engine_comes_first: true, has_the_apply_step: true, has_called_the_engine: true };

    fn ending(log: &str, code: i32, steps: Steps) -> Ending {
        let mut account = Account::default();
        log.lines().for_each(|line| account.read(line));
        account.ending(Some(code), steps)
    }

    #[test]
    fn an_apply_never_began_only_if_the_refusal_came_before_all_work() {
        for (log, expected) in [
            ("Initializing the backend...\n\nError: Saved plan is stale", Ending::Stale),
            ("10:00:00.000 STDERR tofu: │ Error: Error acquiring the state lock", Ending::Locked),
            ("Error: Error locking state: Error acquiring the state lock: busy", Ending::Locked),
            ("a.b: Creating...\nError: Error acquiring the state lock", Ending::Failed),
            ("Apply complete! Resources: 0 added.\nError: Saved plan is stale", Ending::Failed),
            ("Error: Failed to save state\nError: Saved plan is stale", Ending::Failed),
        ] {
            assert_eq!(ending(log, 1, PLAIN), expected, "{log}");
        }
        let after_a_script = Steps { engine_comes_first: false, ..PLAIN };
        assert_eq!(ending("Error: Saved plan is stale", 1, after_a_script), Ending::Failed);
    }

    #[test]
    fn an_exit_code_of_0_is_no_success_if_the_engine_has_failed_or_never_ran() {
        assert_eq!(ending("a.b: Creating...\nError: broken", 0, PLAIN), Ending::Failed);
        assert_eq!(ending("", 0, Steps { has_called_the_engine: false, ..PLAIN }), Ending::Failed);
        assert_eq!(ending("Error: of a hook\nApply complete! Resources: 1 added.", 0, PLAIN), Ending::Succeeded);
    }
}
