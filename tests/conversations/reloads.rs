//! Changes of `repos.yaml` while the server runs.

use rustix::process::Signal;

use crate::support::{APP, Merge, PROD, World, eventually, root};

fn prod(settings: &str) -> String {
    format!("repos: [{{id: /.*/, environments: [{{name: prod, {settings}}}]}}]")
}

fn reload(world: &World, text: &str, logged: &str) {
    let earlier = world.bot().logged(logged).len();
    std::fs::write(world.path("repos.yaml"), text).unwrap();
    world.bot().signal(Signal::HUP);
    eventually(logged, || world.bot().logged(logged).len() > earlier);
}

#[test]
fn a_wrong_or_empty_file_keeps_the_rules_and_a_changed_one_is_noticed() {
    let world = World::builder().repos(&prod("approvals: 2")).start();
    let pr = world.open_approved(root(PROD, "v2"));
    let needs_a_key = prod("credentials: {apply: {secrets: {TOKEN: NOT_SET_ANYWHERE}}}");
    for text in ["repos: [", "", "# Soon.\n", "repos:\n", &needs_a_key] {
        reload(&world, text, "the earlier rules stay in force");
    }
    assert!(world.get_from_bot("/metrics").body.contains(r#"plangate_rules_reloads_total{result="refused"} 5"#));
    pr.says("author", "/apply --when-ready").assert_contains("needs 2 approvals");
    assert_eq!(world.audited("rules_changed").len(), 0);

    std::fs::write(world.path("repos.yaml"), prod("approvals: 1")).unwrap();
    pr.reply().assert_contains("Applied");
    let changes = world.audited("rules_changed");
    assert!(changes.len() == 1 && changes[0]["rules_digest"] != changes[0]["previous_rules_digest"], "{changes:?}");
    world.assert_trail_verifies();
}

#[test]
fn new_rules_hold_for_an_apply_that_is_already_queued() {
    let world = World::builder().repos("repos: [{id: /.*/, environments: [{name: dev}]}]").start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root("live/dev/other", "v2")));
    let hold = world.begin_apply(&first);
    second.comment("author", "/apply");
    second.wait_for_progress("Waiting");
    reload(&world, "repos: [{id: /.*/, environments: [{name: dev, approvals: 2}]}]", "new rules are in force");
    drop(hold);
    first.reply();
    second.reply().assert_contains("needs 2 approvals");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn the_merges_request_ends_with_the_rule_that_made_it() {
    let world = World::builder().repos(&prod("apply: on_merge")).start();
    let pr = world.open(root(PROD, "v2"));
    pr.planned();
    pr.merge(Merge::Commit);
    pr.reply().assert_contains("Not yet");
    reload(&world, &prod("apply: after_merge"), "new rules are in force");
    pr.reply().assert_contains("The rules have changed since the merge");
    pr.says("reviewer", "/approve").assert_contains("Comment `/apply`");
    pr.assert_silence();
    world.assert_nothing_applied();
}
