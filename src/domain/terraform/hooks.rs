//! Pre-workflow and post-workflow hooks.

use super::Script;

/// A pre-workflow or post-workflow hook: a script from `repos.yaml` that runs at the top of a checkout.
#[derive(Clone, Debug)]
pub struct Hook {
    pub time: HookTime,
    pub script: Script,
    /// The commands that the hook runs for. An empty list means every command.
    pub commands: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookTime {
    /// The hook runs before `atlantis.yaml` and the code are read.
    Before,
    /// The hook runs once the last run of a command has ended.
    After,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum HookResult {
    #[default]
    Passed,
    /// A hook failed, and the server is configured to continue anyway.
    Failed,
}
