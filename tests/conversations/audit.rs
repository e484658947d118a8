//! `plangate audit`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{PROD, World, root};

#[test]
fn the_trail_tells_who_asked_who_approved_what_was_applied_and_under_which_rules() {
    let world = World::start();
    let pr = world.open(root(PROD, "v2"));
    pr.planned();
    pr.says("author", "/apply");
    let earlier = world.run_cli(&["audit"]);
    pr.approved_by("reviewer");
    pr.says("maintainer", "/apply");

    let trail = world.run_cli(&["audit"]);
    assert!(trail.starts_with(&earlier));
    let records: Vec<Value> = trail.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let deeds: Vec<_> = records.iter().map(|record| format!("{} by {}", record["event"], record["by"])).collect();
    assert_snapshot!(deeds.join("\n"), @r#"
    "apply_refused" by "author"
    "apply_requested" by "maintainer"
    "apply_started" by "maintainer"
    "apply_finished" by "maintainer"
    "#);

    let [_, requested, started, finished] = &records[..] else { panic!("{trail}") };
    assert_eq!(started["approved_by"], json!(["reviewer"]));
    assert_snapshot!(started["rules"], @r#"{"apply":"comment","approval_covers":"plan","approvals":1,"approvers":[],"environment":"prod","group":"prod","protected":true}"#);
    assert!(started["plan"]["digest"].is_string() && started["plan"]["commit"].is_string());
    assert_eq!((&requested["plan"], &finished["plan"]), (&started["plan"], &started["plan"]));
    assert_snapshot!(finished["result"], @r#""succeeded""#);
    assert_eq!(world.run_cli(&["audit", "--pull=2"]), "");
}
