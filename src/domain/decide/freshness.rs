//! Whether a plan still describes what an apply would do.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use crate::domain::{
    base::{Digest, Serial},
    records::{RootEntry, Staleness},
    terraform::{EngineVersion, InputScope, PLAN_LIFETIME, Plan, PlanArgs, Root, RootChange},
};

/// The world moves too, so a push plans an older one again.
const SHOWN_AGAIN_FOR: SignedDuration = SignedDuration::from_hours(24);

/// The world when an apply reaches the front of its queue.
pub struct FreshnessInputs<'a> {
    pub now: Timestamp,
    /// Of the root in the tree that a merge would give now.
    pub inputs: &'a Digest,
    /// When the last apply on the plan's state ended.
    pub state_written: Option<Serial>,
    /// When an apply last changed the outputs of a state that the root reads.
    pub outputs_changed: Option<Serial>,
    pub engine: &'a EngineVersion,
    /// Where this machine would run the plan.
    pub workdir: &'a Path,
}

pub fn staleness(plan: &Plan, present: &FreshnessInputs<'_>) -> Option<Staleness> {
    let since_the_plan = |serial: Option<Serial>| serial.is_some_and(|serial| serial.0 > plan.id.0);
    [
        (*present.inputs != plan.inputs, Staleness::BaseChanged),
        (since_the_plan(present.state_written), Staleness::StateWritten),
        (since_the_plan(present.outputs_changed), Staleness::LayerChanged),
        (present.now.duration_since(plan.made_at) >= PLAN_LIFETIME, Staleness::Expired),
        (*present.engine != plan.engine, Staleness::OtherEngine),
        (present.workdir != plan.workdir, Staleness::OtherDataDir),
    ]
    .into_iter()
    .find_map(|(applies, staleness)| applies.then_some(staleness))
}

/// Whether the entry's plan is what `root`, as a push has left it, would be planned as. It may still be stale.
pub fn stands_after_push(entry: &RootEntry, root: &Root, now: Timestamp) -> bool {
    let Some(plan) = entry.plan() else { return false };
    let is_plain =
        plan.args == PlanArgs::default() && plan.has_json() && now.duration_since(plan.made_at) < SHOWN_AGAIN_FOR;
    let as_it_was = Root {
        source: root.source.clone(),
        state: root.state.as_ref().and(entry.root.state.clone()),
        ..entry.root.clone()
    };
    is_plain
        && root.change == RootChange::Changed
        && matches!(root.input_scope, InputScope::Known { .. })
        && *root == as_it_was
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples;

    #[test]
    fn each_change_of_the_world_makes_a_plan_stale() {
        let plan = samples::plan(10, "changes");
        let (other_inputs, other_engine) =
            (Digest::of(["other"]), EngineVersion { version: semver::Version::new(9, 0, 0), ..plan.engine.clone() });
        let same = || FreshnessInputs {
            now: plan.made_at + PLAN_LIFETIME - jiff::SignedDuration::from_secs(1),
            inputs: &plan.inputs,
            state_written: Some(Serial(9)),
            outputs_changed: Some(Serial(9)),
            engine: &plan.engine,
            workdir: &plan.workdir,
        };
        for (present, expected) in [
            (same(), None),
            (FreshnessInputs { inputs: &other_inputs, ..same() }, Some(Staleness::BaseChanged)),
            (FreshnessInputs { state_written: Some(Serial(11)), ..same() }, Some(Staleness::StateWritten)),
            (FreshnessInputs { outputs_changed: Some(Serial(11)), ..same() }, Some(Staleness::LayerChanged)),
            (FreshnessInputs { now: plan.made_at + PLAN_LIFETIME, ..same() }, Some(Staleness::Expired)),
            (FreshnessInputs { engine: &other_engine, ..same() }, Some(Staleness::OtherEngine)),
            (FreshnessInputs { workdir: Path::new("/elsewhere"), ..same() }, Some(Staleness::OtherDataDir)),
        ] {
            assert_eq!(staleness(&plan, &present), expected);
        }
    }
}
