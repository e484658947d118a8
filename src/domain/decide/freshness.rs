//! Whether a plan still describes what an apply would do.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::domain::{
    base::Serial,
    records::{NotStarted, Staleness},
    terraform::{EngineVersion, InputScope, NewPlan, Plan, Root, RootChange},
};

/// What is true now of everything that a plan depends on.
pub struct FreshnessInputs<'a> {
    pub now: Timestamp,
    /// The root as it was when the plan was made.
    pub planned_root: &'a Root,
    /// The root as it would be planned now.
    pub current_root: &'a Root,
    /// When the last apply on the plan's state ended.
    pub state_written: Option<Serial>,
    /// When an apply last changed the outputs of a state that the root reads.
    pub outputs_changed: Option<Serial>,
    /// The engine that the root would get now.
    pub engine: &'a EngineVersion,
    /// The folder in which this server would apply the plan.
    pub workdir: PathBuf,
}

/// The first reason why `plan` must be made again, or `None` if it is fresh.
pub fn staleness(plan: &Plan, present: &FreshnessInputs<'_>) -> Option<Staleness> {
    let is_after_plan = |serial: Option<Serial>| serial.is_some_and(|serial| serial.0 > plan.id.0);
    [
        (present.current_root.inputs != plan.inputs, Staleness::BaseChanged),
        (is_after_plan(present.state_written), Staleness::StateWritten),
        (is_after_plan(present.outputs_changed), Staleness::LayerChanged),
        (plan.is_expired_at(present.now), Staleness::Expired),
        (*present.engine != plan.engine, Staleness::OtherEngine),
        (present.workdir != plan.workdir, Staleness::OtherDataDir),
        (present.current_root.protected_alias != present.planned_root.protected_alias, Staleness::OtherEnvironment),
    ]
    .into_iter()
    .find_map(|(applies, staleness)| applies.then_some(staleness))
}

/// Whether the base has gained a change that is not among the root's inputs and may matter to it all the same. The two
/// roots must be of different trees.
pub fn may_matter(planned: &Root, current: &Root) -> bool {
    match (&planned.input_scope, &current.input_scope) {
        // A destroy plan is made from old code, but any new commit may have given its state to another root.
        _ if planned.change == RootChange::Removed => planned.base.tip != current.base.tip,
        (InputScope::Known { other_files: then, .. }, InputScope::Known { other_files: now, .. }) => then != now,
        _ => true,
    }
}

/// Whether a root of the repository may have changed an SSM parameter that `root` reads. Only a plan can read one.
pub fn reads_parameters_of_layers(root: &Root) -> bool {
    !root.parameters.read.is_empty() && !root.below.is_empty()
}

/// Why a plan that is not known to be stale must be checked against a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Doubt {
    /// The base has gained a change that [`may_matter`].
    pub about_the_base: bool,
    /// What the root reads of the layers below it may have been changed by hand.
    pub about_layers: bool,
}

impl Doubt {
    pub fn exists(self) -> bool {
        self.about_the_base || self.about_layers
    }

    /// Why the `requested` plan of `root` is stale, now that `check` has been made, or `None` if it may be applied.
    pub fn resolve(self, root: &Root, requested: &Plan, check: &NewPlan) -> Option<Staleness> {
        let values_read = |root: &Root| root.reported.as_ref().and_then(|reported| reported.values_read.clone());
        if self.about_layers && values_read(root) != values_read(&check.root) {
            return Some(Staleness::LayerChanged);
        }
        let is_the_same = check.plan.has_same_changes(requested) && check.root.finding() == root.finding();
        (self.about_the_base && !is_the_same).then_some(Staleness::OtherFilesChanged)
    }
}

/// With the checkout strategy `branch`, refuses a root whose inputs the base has changed: the apply would revert that.
pub fn check_not_behind_base(in_head: Root, in_merge: &Root) -> Result<Root, NotStarted> {
    if in_head.inputs == in_merge.inputs { Ok(in_head) } else { Err(NotStarted::BehindBase) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{base::Digest, samples, terraform::PLAN_LIFETIME};

    #[test]
    fn each_change_of_the_world_makes_a_plan_stale() {
        let plan = samples::plan(10, "changes");
        let root = samples::root("app");
        let other_inputs = Root { inputs: Digest::of(["other"]), ..root.clone() };
        let now_protected = Root { protected_alias: Some(samples::root_id("prod").into()), ..root.clone() };
        let other_engine = EngineVersion { version: semver::Version::new(9, 0, 0), ..plan.engine.clone() };
        let same = || FreshnessInputs {
            now: plan.made_at + PLAN_LIFETIME - jiff::SignedDuration::from_secs(1),
            planned_root: &root,
            current_root: &root,
            state_written: Some(Serial(9)),
            outputs_changed: Some(Serial(9)),
            engine: &plan.engine,
            workdir: plan.workdir.clone(),
        };
        for (present, expected) in [
            (same(), None),
            (FreshnessInputs { current_root: &now_protected, ..same() }, Some(Staleness::OtherEnvironment)),
            (FreshnessInputs { current_root: &other_inputs, ..same() }, Some(Staleness::BaseChanged)),
            (FreshnessInputs { state_written: Some(Serial(11)), ..same() }, Some(Staleness::StateWritten)),
            (FreshnessInputs { outputs_changed: Some(Serial(11)), ..same() }, Some(Staleness::LayerChanged)),
            (FreshnessInputs { now: plan.made_at + PLAN_LIFETIME, ..same() }, Some(Staleness::Expired)),
            (FreshnessInputs { engine: &other_engine, ..same() }, Some(Staleness::OtherEngine)),
            (FreshnessInputs { workdir: "/elsewhere".into(), ..same() }, Some(Staleness::OtherDataDir)),
        ] {
            assert_eq!(staleness(&plan, &present), expected);
        }
    }
}
