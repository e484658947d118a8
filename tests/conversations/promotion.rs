//! A change reaches an environment with `after` only through the earlier one, whichever pull request carries it.

use insta::assert_snapshot;

use crate::support::{Merge, PROD, PullRequest, STAGE, World, call_of_shared_module, file, root, shared_module};

fn start(prod: &str) -> World {
    let roots = [STAGE, PROD].map(|dir| root(dir, "v1").and(call_of_shared_module(dir)));
    let files = roots.into_iter().fold(shared_module("one"), |files, root| files.and(root));
    let prod = format!("{{name: prod, after: [stage], approvers: [reviewer, author], apply: {prod}}}");
    World::builder().with(files).environments(&[&prod]).start()
}

/// The first pull request changes the module, fails in stage, and is merged.
fn merge_what_failed_in_stage(world: &World) -> PullRequest<'_> {
    std::fs::write(world.path("break-stage"), "").unwrap();
    let broken = world.open_approved(shared_module("two"));
    broken.says("author", "/apply -e stage").assert_contains("Apply failed");
    broken.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app behind #1", "live/stage/app failed #1"]);
    broken
}

fn has_reached_prod(world: &World) -> bool {
    world.journal().iter().any(|line| line.starts_with("live/prod/") && line.ends_with("module two"))
}

#[test]
fn a_change_that_failed_in_stage_is_stopped_and_then_promoted() {
    let world = start("comment");
    let broken = merge_what_failed_in_stage(&world);
    let carrier = world.open(root(PROD, "v2"));
    carrier.planned().assert_contains("**This plan also carries #1**");
    carrier.approved_by("reviewer");
    assert_snapshot!(carrier.says("author", "/apply"), @r"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/prod/app` | **Not applied** |

    - **This plan carries #1, which has not passed `live/stage/app`**, where the last apply failed. Apply it there first: merge a fix, or comment `/plan -d live/stage/app` and then `/apply -d live/stage/app` on #1. To let it pass unapplied, an approver comments `/skip -d live/stage/app` on #1. Then comment `/apply` here.
    ");
    assert!(!has_reached_prod(&world));

    std::fs::remove_file(world.path("break-stage")).unwrap();
    broken.says("author", &format!("/plan -d {STAGE}"));
    broken.approved_by("reviewer");
    broken.says("author", "/apply -e stage").assert_contains("Applied");
    carrier.says("author", "/apply").assert_contains("Applied");
    assert!(has_reached_prod(&world));
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app ahead", "live/stage/app current"]);
}

#[test]
fn only_an_approver_of_prod_who_is_not_the_author_lets_a_change_pass() {
    let world = start("comment");
    let broken = merge_what_failed_in_stage(&world);
    let carrier = world.open_approved(root(PROD, "v2"));
    let skip = format!("/skip -d {STAGE}");
    broken.says("author", &skip).assert_contains("its author cannot give it");
    broken.says("maintainer", &skip).assert_contains("is not an approver");
    // A skip on another pull request is about that pull request's own change.
    carrier.says("author", &format!("/plan -d {STAGE}"));
    carrier.says("reviewer", &skip);
    carrier.says("author", "/apply").assert_contains("carries #1, which has not passed");

    broken.says("reviewer", &skip);
    carrier.says("author", "/apply").assert_contains("Applied");
    assert!(has_reached_prod(&world));
}

#[test]
fn a_new_root_in_prod_is_stopped_only_if_it_reads_the_change() {
    let world = start("comment");
    let _broken = merge_what_failed_in_stage(&world);
    let unrelated = world.open_approved(root("live/prod/dns", "v1"));
    unrelated.says("author", "/apply").assert_contains("Applied");
    let caller = world.open_approved(root("live/prod/web", "v1").and(call_of_shared_module("live/prod/web")));
    caller.says("author", "/apply").assert_contains("carries #1, which has not passed");
    assert!(!has_reached_prod(&world));
}

#[test]
fn a_fix_for_both_environments_goes_through_with_one_apply() {
    let world = start("comment");
    let _broken = merge_what_failed_in_stage(&world);
    std::fs::remove_file(world.path("break-stage")).unwrap();
    let fix = world.open_approved(shared_module("three"));
    assert_eq!(fix.says("author", "/apply").roots(), [PROD, STAGE]);
    fix.assert_success("apply");
}

#[test]
fn a_direct_push_is_stopped_like_a_merge() {
    let world = start("comment");
    let carrier = world.open_approved(file(format!("{PROD}/more.tf"), "resource \"terraform_data\" \"more\" {}"));
    world.push("maintainer", "main", shared_module("two"));
    carrier.says("author", "/apply").assert_contains("carries the commit `");
    assert!(!has_reached_prod(&world));
}

#[test]
fn an_apply_on_merge_goes_on_by_itself_once_stage_has_the_change() {
    let world = start("on_merge");
    std::fs::write(world.path("break-stage"), "").unwrap();
    let broken = world.open_approved(shared_module("two"));
    broken.says("author", "/apply -e stage").assert_contains("Apply failed");
    broken.says("reviewer", &format!("/skip -d {PROD}"));
    broken.merge(Merge::Squash);
    let carrier = world.open_approved(root(PROD, "v2"));
    carrier.merge(Merge::Squash);
    carrier.reply().assert_contains("carries #1, which has not passed");

    broken.says("reviewer", &format!("/skip -d {STAGE}"));
    carrier.reply().assert_contains("Applied");
}
