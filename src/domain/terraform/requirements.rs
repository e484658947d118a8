//! Atlantis's `plan_requirements`, `apply_requirements` and `import_requirements`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Approved,
    Mergeable,
    /// Always met, because a plan is made again when the base branch changes its inputs.
    Undiverged,
}

/// A list that is `None` is not set here, so the server's list applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Requirements {
    pub plan: Option<Vec<Requirement>>,
    pub apply: Option<Vec<Requirement>>,
    pub import: Option<Vec<Requirement>>,
}

impl Requirements {
    /// The union of both sets of requirements.
    pub fn and(self, other: &Self) -> Self {
        let both = |own: Option<Vec<Requirement>>, other: &Option<Vec<Requirement>>| {
            let Some(other) = other else { return own };
            Some(own.into_iter().flatten().filter(|one| !other.contains(one)).chain(other.iter().copied()).collect())
        };
        Self {
            plan: both(self.plan, &other.plan),
            apply: both(self.apply, &other.apply),
            import: both(self.import, &other.import),
        }
    }
}
