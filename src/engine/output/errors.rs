//! Recognising an engine's errors by their text, because its exit code is the same for all of them.
//!
//! The errors that decide how an apply has ended are in `apply/ending.rs`.

pub fn is_about_a_workspace(stderr: &str) -> bool {
    stderr.to_lowercase().contains("workspace")
}

pub fn backend_has_no_workspaces(stderr: &str) -> bool {
    stderr.contains("workspaces not supported")
}

pub fn state_is_missing(stderr: &str) -> bool {
    stderr.contains("No state file was found")
}

/// Whether the backend was denied a write to the state or its lock. A plan writes there only to create a new state.
pub fn is_denied_state_write(stderr: &str) -> bool {
    let has_any = |signs: &[&str]| signs.iter().any(|sign| stderr.contains(sign));
    has_any(&["failed to lock", "failed to upload state"]) && has_any(&["AccessDenied", "403"])
}

/// Whether running `init` may fix the error. A false match costs only one more `init` and plan.
pub fn may_need_init(stderr: &str) -> bool {
    stderr.contains(" init") || stderr.contains("provider")
}

/// Whether the workspace uses HCP Terraform's remote execution, which cannot save or show a plan.
pub fn is_remote_execution(stderr: &str) -> bool {
    ["Saving a generated plan is currently not supported", "Saved plans not allowed", "Couldn't show cloud plan"]
        .iter()
        .any(|error| stderr.contains(error))
}

/// Whether Terragrunt has warned that it uses mocks for the outputs of a dependency.
pub fn warns_of_mock_outputs(output: &str) -> bool {
    output.contains("mock outputs provided")
}
