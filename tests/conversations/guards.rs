//! An environment's limits on one plan. Infracost is a stand-in that prints its documented JSON.

use crate::support::{APP, World, file, resource, root};

const INFRACOST: &str = r#"grep -q '"resource_changes"' "$5" || exit 9
if grep -q as-version-2 "$5"; then echo 'target is not a directory' >&2; exit 1; fi
cost=12.5; if grep -q large "$5"; then cost=700; fi
echo "{\"version\": \"0.2\", \"currency\": \"USD\", \"projects\": [], \"totalMonthlyCost\": \"$cost\", \"diffTotalMonthlyCost\": \"$cost\"}""#;

#[test]
fn replacing_a_guarded_resource_needs_an_extra_approval_even_where_none_is_required() {
    let repos = "repos: [{id: /.*/, apply_requirements: [], environments: [{name: dev, guards: [{destroy: [terraform_data.serv*], extra_approvals: 1}]}]}]";
    let world = World::builder().repos(repos).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let pr = world.open(root(APP, "v2"));
    pr.planned().assert_contains(
        "**A guard asks for 1 extra approval**: the plan destroys or replaces `terraform_data.service`.",
    );
    pr.says("author", "/apply").assert_contains("The plan needs 1 approval and has none");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn too_many_changes_are_refused_whoever_approves() {
    let world = World::builder().environments(&["{name: dev, guards: [{max_changes: 3}]}"]).start();
    let pr = world.open_approved(file("live/dev/app/many.tf", "resource \"terraform_data\" \"many\" { count = 3 }"));
    pr.says("author", "/apply")
        .assert_contains("**A guard refuses this plan**: the plan changes 4 resources, and the limit is 3.");
    world.assert_nothing_applied();
}

#[test]
fn a_plans_cost_is_shown_and_held_to_its_limit() {
    let world = World::builder()
        .with_program("infracost", INFRACOST)
        .environments(&["{name: dev, guards: [{max_monthly_cost: 500}]}"])
        .start();
    let pr = world.open(root(APP, "large"));
    pr.checked().assert_contains("+700.00 USD a month");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("the plan costs +700.00 USD a month, and the limit is 500.00");

    pr.push("author", root(APP, "as-version-2"));
    pr.checked().assert_contains("This check needs Infracost 0.10");

    pr.push("author", root(APP, "small"));
    pr.checked().assert_contains("+12.50 USD a month");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_moved_block_does_not_hide_what_is_destroyed() {
    let kept = root(APP, "v1").and(resource(APP, "db"));
    let world = World::builder()
        .with(kept.clone())
        .environments(&["{name: dev, guards: [{destroy: [terraform_data.db]}]}"])
        .start();
    world.apply_by_hand(APP, kept);
    let pr = world.open(file("live/dev/app/db.tf", "moved {\n from = terraform_data.db\n to = terraform_data.gone\n}"));
    pr.planned().assert_contains("**A guard refuses this plan**: the plan destroys or replaces `terraform_data.db`.");
}
