//! A change reaches an environment with `after` only through the earlier one, whichever pull request carries it.

use insta::assert_snapshot;

use crate::support::{
    Files, Merge, PROD, PullRequest, STAGE, World, atlantis_yaml, call_of_shared_module, file, no_file, no_root,
    resource, root, shared_module,
};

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
    assert_snapshot!(carrier.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/prod/app` | **Not applied** |

    - **This plan carries #1, which has not passed `live/stage/app`**, where the last apply failed. Apply it there first, with a fix that is then merged, or as it is: comment `/plan -d live/stage/app` on #1, have that plan approved, and comment `/apply -d live/stage/app`. To let it pass unapplied, an approver comments `/skip -d live/stage/app` after that plan. Then comment `/apply` here.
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

    broken.says("reviewer", &skip).assert_contains("**Its change can now reach `prod` without being applied there.**");
    broken.says("author", &format!("/plan -d {STAGE}"));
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
    let carrier = world.open_approved(resource(PROD, "more"));
    world.push("maintainer", "main", shared_module("two"));
    carrier.says("author", "/apply").assert_contains("carries the commit `");
    let other = world.open(root(STAGE, "v2"));
    other.planned();
    other.says("reviewer", &format!("/skip -d {STAGE}"));
    carrier.says("author", "/apply").assert_contains("carries the commit `");
    assert!(!has_reached_prod(&world));

    carrier.says("author", &format!("/plan -d {STAGE}"));
    carrier.says("reviewer", &format!("/skip -d {STAGE}")).assert_contains("each direct push that its plan carried");
    assert!(world.run_cli(&["audit", "--pull=1"]).contains("pushes_up_to"));
    carrier.says("author", "/apply").assert_contains("Planned again");
}

#[test]
fn a_fix_that_stage_has_does_not_let_the_broken_version_pass_before_it_is_merged() {
    let world = start("comment");
    let _broken = merge_what_failed_in_stage(&world);
    std::fs::remove_file(world.path("break-stage")).unwrap();
    let carrier = world.open_approved(root(PROD, "v2"));
    let fix = world.open_approved(shared_module("three"));
    fix.says("author", "/apply -e stage").assert_contains("Applied");
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app behind #1", "live/stage/app ahead"]);
    carrier.says("author", "/apply").assert_contains("without the unmerged changes of #3");

    fix.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app behind #1 #3", "live/stage/app current"]);
    carrier.says("author", "/apply").assert_contains("Planned again");
    carrier.approved_by("reviewer");
    carrier.says("author", "/apply").assert_contains("Applied");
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

fn projects(dirs: &[&str], more: &str) -> Files {
    let projects: Vec<_> = dirs.iter().map(|dir| format!("{{dir: {dir}{more}}}")).collect();
    atlantis_yaml(&format!("projects: [{}]", projects.join(", ")))
}

#[test]
fn no_edit_of_the_projects_takes_a_change_past_stage() {
    let world = start("comment");
    world.push("maintainer", "main", projects(&[STAGE, PROD], ""));
    let unlisting = world.open(shared_module("two").and(projects(&[PROD], "")));
    assert_eq!(unlisting.planned().roots(), [PROD, STAGE]);
    unlisting.close();

    world.push("maintainer", "main", projects(&[STAGE, PROD], ", autoplan: {when_modified: ['*.tf']}"));
    assert_eq!(world.open(shared_module("two").and(root(PROD, "v2"))).planned().roots(), [PROD, STAGE]);
}

#[test]
fn a_debt_outlasts_the_unlisting_of_its_root_and_its_replacement_by_another() {
    const WEB: &str = "live/stage/web";
    let deleted = no_root(STAGE).and(no_file(&format!("{STAGE}/call.tf")));
    for (files, owing) in
        [(projects(&[PROD], ""), STAGE), (deleted.and(root(WEB, "v1")).and(call_of_shared_module(WEB)), WEB)]
    {
        let world = start("comment");
        let _broken = merge_what_failed_in_stage(&world);
        world.push("maintainer", "main", files);
        let refusal = world.open_approved(root(PROD, "v2")).says("author", "/apply");
        refusal.assert_contains(&format!("carries #1, which has not passed `{owing}`"));
    }
}

#[test]
fn destroying_stage_does_not_count_as_passing_it() {
    let world = start("comment");
    world.apply_by_hand(STAGE, root(STAGE, "v1"));
    let pr = world.open(shared_module("two"));
    pr.planned();
    pr.says("author", &format!("/plan -d {STAGE} -- -destroy"));
    pr.approved_by("reviewer");
    pr.says("author", "/apply -e stage").assert_contains("1 destroyed");
    pr.says("author", "/apply").assert_contains("`live/stage/app` must be applied first");
    pr.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app behind #1", "live/stage/app behind #1"]);
}

#[test]
fn a_merge_is_owed_to_an_open_root_that_was_named_for_it() {
    let world = start("comment");
    std::fs::write(world.path("where"), "../../../config/size.txt").unwrap();
    let reads = |dir| file(format!("{dir}/size.tf"), "output \"size\" { value = file(file(\"$WORLD/where\")) }");
    world.push("maintainer", "main", reads(STAGE).and(reads(PROD)).and(file("config/size.txt", "small")));
    let untraced = world.open(file("config/size.txt", "large"));
    untraced.reply();
    untraced.says("author", &format!("/plan -d {STAGE}"));
    untraced.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app unknown", "live/stage/app behind #1"]);
    world.open_approved(root(PROD, "v2")).says("author", "/apply").assert_contains("carries #1, which has not passed");
}

#[test]
fn a_root_that_starts_to_read_any_file_of_a_stuck_merge_carries_it() {
    let world = start("comment");
    let stuck = world.open(root(STAGE, "v2").and(file("config/size.txt", "large")));
    stuck.planned();
    stuck.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app unknown", "live/prod/app unknown", "live/stage/app behind #1"]);
    let reads = file(format!("{PROD}/size.tf"), "output \"size\" { value = file(\"../../../config/size.txt\") }");
    world.open_approved(reads).says("author", "/apply").assert_contains("carries #1, which has not passed");
}
