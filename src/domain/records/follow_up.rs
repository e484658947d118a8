//! How far an approval reaches under `approval_covers: layers`.
//!
//! A follow-up plan is one that an upper layer gets because the same pull request has applied a layer below it.

use serde::{Deserialize, Serialize};

use crate::domain::{
    base::Digest,
    terraform::{Plan, PlanArgs, Root},
};

/// What a follow-up plan must keep to, so that an approval of what was shown before covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowUpLimits {
    /// The root's files, which include its committed lock file and what pins its engine.
    inputs: Digest,
    /// `None` for a deferred root, of which only the files have been seen.
    dependencies: Option<Digest>,
    args: Vec<String>,
    destroyed: Vec<String>,
}

impl FollowUpLimits {
    pub fn of_plan(plan: &Plan) -> Self {
        Self {
            inputs: plan.inputs.clone(),
            dependencies: plan.dependencies.clone(),
            args: plan.args.with_command(),
            destroyed: plan.destroyed.clone(),
        }
    }

    pub fn of_deferred(root: &Root) -> Self {
        Self {
            inputs: root.inputs.clone(),
            dependencies: None,
            args: PlanArgs::default().with_command(),
            destroyed: Vec::new(),
        }
    }

    /// Without JSON, nobody can tell what a plan destroys.
    pub fn allow(&self, plan: &Plan) -> bool {
        plan.has_json()
            && plan.inputs == self.inputs
            && plan.args.with_command() == self.args
            && (self.dependencies.is_none() || self.dependencies == plan.dependencies)
            && plan.destroyed.iter().all(|address| self.destroyed.contains(address))
    }
}
