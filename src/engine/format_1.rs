//! The parts of format 1 whose types are private to the engine. `crate::format_1` tests the rest.

use super::{
    calls::replay::SavedContext,
    output::plan_json::{Drift, PlanJson},
};
use crate::format_1::{assert_pinned, key, parse_without_loss, read};

/// A plan's artifact holds this record, and the plan's apply fails without it.
#[test]
fn the_saved_variables_of_a_plan_are_parsed_and_nothing_of_them_is_lost() {
    let replay: SavedContext = parse_without_loss(&read("saved-variables.json"));
    assert_eq!(replay.workspace.as_str(), "blue");
}

/// If the digests changed, a plan that is made again after an upgrade would differ from the approved plan.
#[test]
fn the_changes_of_a_plan_have_the_same_digests() {
    let json = r#"{
        "resource_changes": [
            {"address": "a.new", "change": {"actions": ["create"], "after": {"size": 1}}},
            {"address": "a.moved", "previous_address": "a.old", "change": {"actions": ["no-op"]}},
            {"address": "a.deposed", "deposed": "0001", "change": {"actions": ["delete"]}}
        ],
        "resource_drift": [{"address": "a.drifted", "change": {"actions": ["update"]}}],
        "output_changes": {"name": {"actions": ["create"], "after": "app"}}
    }"#;
    let plan = PlanJson::parse(json.as_bytes()).unwrap();
    let changes = plan.read(&key().for_digests(), Drift::IsTheChange).unwrap().0.changes;
    let digests = changes.into_iter().map(|change| (change.address, change.values.as_str().to_owned()));
    assert_pinned("change-digests.txt", &digests.collect::<Vec<_>>());
}
