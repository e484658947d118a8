//! `/apply --when-ready`, and what ends it.

use insta::assert_snapshot;

use crate::support::{
    APP, DATA, PROD, STAGE, World, address_output, eventually, failure_in, file, no_root, reader_of, root,
};

const ASK: &str = "/apply --when-ready";

#[test]
fn each_environment_is_applied_once_it_has_its_approvals() {
    let world = World::builder().environments(&["{name: prod, approvals: 2, after: [stage]}"]).start();
    let pr = world.open(root(STAGE, "v2").and(root(PROD, "v2")));
    pr.planned();
    assert_snapshot!(pr.says("author", ASK), @"
    ### Apply of `[commit]` when ready, asked for by `author`

    | Root | Result |
    |---|---|
    | `live/prod/app` | Not yet |
    | `live/stage/app` | Not yet |

    - `live/prod/app`: The plan needs 2 approvals and has none. Ask a reviewer to approve this pull request (or comment `/approve`). The apply then starts by itself.
    - `live/prod/app`: It comes after `live/stage/app`.
    - `live/stage/app`: The plan needs 1 approval and has none. Ask a reviewer to approve this pull request (or comment `/approve`). The apply then starts by itself.
    ");
    pr.push("author", file("README.md", "A typo less."));
    pr.assert_success("plan");

    pr.approved_by("reviewer");
    assert_eq!(pr.reply().results(), "live/stage/app: Applied: 1 added");
    pr.approved_by("maintainer");
    assert_eq!(pr.reply().results(), "live/prod/app: Applied: 1 added");
    assert_eq!(world.audited("when_ready_requested").len(), 2);
}

#[test]
fn a_new_plan_or_a_command_ends_the_request() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let endings: [&dyn Fn(); 3] =
        [&|| pr.push("author", root(APP, "v3")), &|| _ = pr.comment("author", "/plan"), &|| {
            _ = pr.comment("author", "/cancel")
        }];
    for end in endings {
        pr.says("author", ASK).assert_contains("Not yet");
        end();
        pr.reply();
        let review = pr.approved_by("reviewer");
        pr.wait_for_top("To apply, comment `/apply`.");
        pr.dismiss(review);
    }
    pr.assert_silence();
    world.assert_nothing_applied();
    let reasons: Vec<_> = world.audited("when_ready_ended").iter().map(|record| record["reason"].clone()).collect();
    assert_eq!(reasons, ["pull_changed", "command", "command"]);
}

#[test]
fn a_failure_ends_the_request_for_the_roots_that_still_wait() {
    let world = World::builder().environments(&["{name: prod, approvals: 2}"]).start();
    let pr = world.open_approved(failure_in(APP).and(root(PROD, "v2")));
    pr.says("author", ASK).assert_contains("Apply failed");
    assert_snapshot!(pr.reply(), @"**The request to apply when ready has ended**, because `live/dev/app` has failed. Not applied: `live/dev/app`, `live/prod/app`. Fix the cause, comment `/plan`, then comment `/apply --when-ready`.");
    pr.approved_by("maintainer");
    pr.assert_silence();
    assert!(!world.journal().contains(&"live/prod/app v2".to_owned()));
}

#[test]
fn the_request_never_destroys_a_deleted_root() {
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let pr = world.open_approved(no_root(APP));
    pr.says("author", ASK).assert_contains("destroyed only by a command that names it");
    assert!(world.state(APP).contains("service"));
}

#[test]
fn an_approval_of_the_layers_does_not_cover_a_follow_up_that_replaces() {
    let layers = root(DATA, "v1")
        .and(address_output(DATA, "old"))
        .and(root(APP, "v1"))
        .and(reader_of(APP, DATA).replacing("input =", "triggers_replace ="));
    let world = World::builder().with(layers.clone()).environments(&["{name: dev, approval_covers: layers}"]).start();
    [DATA, APP].into_iter().for_each(|dir| world.apply_by_hand(dir, layers.clone()));
    let has_new_address = || world.state(APP).contains(r#""new""#);
    let pr = world.open_approved(address_output(DATA, "new"));
    pr.says("author", ASK);
    pr.reply().assert_contains("it was given before this plan was shown");
    assert!(!has_new_address());

    pr.approved_by("reviewer");
    pr.reply();
    eventually("the upper layer is applied", has_new_address);
}

#[test]
fn the_request_and_its_choice_of_automerge_outlast_what_changes_no_plan() {
    let world = World::builder().flag("--automerge").start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.says("author", "/apply --when-ready --auto-merge-disabled");
    pr.push("author", file("README.md", "A typo less."));
    pr.says("maintainer", "/apply").assert_contains("Not applied");
    pr.says("maintainer", "/plan -d nowhere").assert_contains("Nothing was done");
    pr.approved_by("reviewer");
    pr.reply().assert_contains("Applied");
    pr.assert_silence();
    assert_eq!(pr.merged_by_the_bot(), None);
}

#[test]
fn a_push_between_the_layers_keeps_the_follow_up_plan_and_the_request() {
    let layers = root(DATA, "v1").and(address_output(DATA, "old")).and(root(APP, "v1")).and(reader_of(APP, DATA));
    let world = World::builder().with(layers.clone()).start();
    [DATA, APP].into_iter().for_each(|dir| world.apply_by_hand(dir, layers.clone()));
    let pr = world.open_approved(address_output(DATA, "new"));
    pr.says("author", ASK);
    pr.planned();
    pr.push("author", file("README.md", "A typo less."));
    pr.planned().assert_contains("stands").assert_contains("The apply then starts by itself.");
    pr.approved_by("reviewer");
    pr.assert_success("apply");
    pr.read_all();
}

#[test]
fn a_request_during_the_first_plan_stands_where_no_approval_is_needed() {
    let world = World::builder().without_approvals().start();
    let hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.wait_for_a_held_plan();
    pr.comment("author", ASK);
    eventually("the request stands", || world.audited("when_ready_requested").len() == 1);
    drop(hold);

    pr.assert_success("apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
    pr.read_all();
}
