//! Deciding how an apply stage has ended, from its exit code and the engine's output.

use crate::{
    domain::decide::ApplyEnding,
    engine::output::lines::{self, without_margin},
};

/// The engines' errors for a stale plan. HCP Terraform gives the last of them once another run has been applied there.
const STALE: [&str; 3] =
    ["Saved plan is stale", "Saved plan does not match the given state", "Saved plan is discarded"];
const LOCKED: &str = "Error acquiring the state lock";
const COMPLETE: [&str; 4] = ["Apply complete!", "Destroy complete!", "Import successful!", "Successfully removed"];
/// What an `import`, a `state rm` or an action prints once it is under way.
const UNDER_WAY: [&str; 3] = ["Importing from ID", "Removed ", "Action started"];

/// What the apply stage's log has shown so far.
#[derive(Default)]
pub struct ApplyLog {
    first_error: Option<String>,
    /// Whether an engine has started to change anything, before or after the first error.
    has_begun: bool,
    /// How many times an engine has reported success.
    completions: usize,
}

/// Facts about the apply stage's steps that its log does not show.
#[derive(Clone, Copy, Default)]
pub struct StageFacts {
    /// Whether no step that could change anything comes before the engine.
    pub engine_comes_first: bool,
    pub has_the_apply_step: bool,
    /// How many states the engine was called to write.
    pub states: usize,
}

impl ApplyLog {
    pub fn read(&mut self, line: &str) {
        let words = without_margin(line);
        let is_complete = COMPLETE.iter().any(|sign| words.starts_with(sign));
        self.completions += usize::from(is_complete);
        self.has_begun |= is_complete || UNDER_WAY.iter().any(|sign| words.contains(sign)) || lines::is_progress(line);
        if self.first_error.is_none() {
            self.first_error = words.strip_prefix("Error: ").map(str::to_owned);
        }
    }

    /// Whether the stage has provably changed nothing.
    pub fn never_began(&self, facts: StageFacts) -> bool {
        facts.engine_comes_first && facts.states <= 1 && self.first_error.is_some() && !self.has_begun
    }

    /// `code` is the stage's exit code, or `None` if the stage was killed.
    pub fn ending(&self, code: Option<i32>, facts: StageFacts) -> ApplyEnding {
        let refusal = if self.never_began(facts) { self.first_error.as_deref().unwrap_or_default() } else { "" };
        // A pipe swallows the engine's exit code, and so does a Terragrunt that is told to ignore an error.
        let has_failed = self.first_error.is_some() && self.completions < facts.states;
        // Terragrunt also exits with 0 where it is told to leave the unit out.
        let was_left_out = facts.has_the_apply_step && facts.states == 0 && self.completions == 0;
        match code {
            None => ApplyEnding::Interrupted,
            Some(0) if !has_failed && !was_left_out => ApplyEnding::Succeeded,
            Some(_) if STALE.contains(&refusal) => ApplyEnding::Stale,
            Some(_) if refusal.contains(LOCKED) => ApplyEnding::Locked,
            Some(_) => ApplyEnding::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: StageFacts = StageFacts { engine_comes_first: true, has_the_apply_step: true, states: 1 };

    fn ending(log: &str, code: i32, facts: StageFacts) -> ApplyEnding {
        let mut summary = ApplyLog::default();
        log.lines().for_each(|line| summary.read(line));
        summary.ending(Some(code), facts)
    }

    #[test]
    fn an_apply_never_began_only_if_the_refusal_came_before_all_work() {
        for (log, expected) in [
            ("Initializing the backend...\n\nError: Saved plan is stale", ApplyEnding::Stale),
            ("10:00:00.000 STDERR tofu: │ Error: Error acquiring the state lock", ApplyEnding::Locked),
            ("Error: Error locking state: Error acquiring the state lock: busy", ApplyEnding::Locked),
            ("a.b: Creating...\nError: Error acquiring the state lock", ApplyEnding::Failed),
            ("Error: Error acquiring the state lock\na.b: Destroying...", ApplyEnding::Failed),
            ("Apply complete! Resources: 0 added.\nError: Saved plan is stale", ApplyEnding::Failed),
            ("Error: Failed to save state\nError: Saved plan is stale", ApplyEnding::Failed),
        ] {
            assert_eq!(ending(log, 1, PLAIN), expected, "{log}");
        }
        assert_eq!(ending("Error: Saved plan is stale", 1, StageFacts { states: 2, ..PLAIN }), ApplyEnding::Failed);
        let after_a_script = StageFacts { engine_comes_first: false, ..PLAIN };
        assert_eq!(ending("Error: Saved plan is stale", 1, after_a_script), ApplyEnding::Failed);
    }

    #[test]
    fn an_exit_code_of_0_is_no_success_if_the_engine_has_failed_or_never_ran() {
        assert_eq!(ending("a.b: Creating...\nError: broken", 0, PLAIN), ApplyEnding::Failed);
        assert_eq!(ending("", 0, StageFacts { states: 0, ..PLAIN }), ApplyEnding::Failed);
        let piped = StageFacts { engine_comes_first: false, has_the_apply_step: false, states: 2 };
        assert_eq!(ending("Apply complete!\na.b: Creating...\nError: broken", 0, piped), ApplyEnding::Failed);
        assert_eq!(ending("Error: of a hook\nApply complete! Resources: 1 added.", 0, PLAIN), ApplyEnding::Succeeded);
    }
}
