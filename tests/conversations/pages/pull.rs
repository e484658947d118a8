//! The pages of a pull request and of its runs.

use crate::support::{APP, DATA, PAGES_URL, PROD, Visitor, World, eventually, file, pull_page, root, run_page};

#[test]
fn the_page_says_what_the_comment_does() {
    let prod = "{name: prod, dirs: [live/prod/**], approvals: 2, checks: {fmt: warn}, freezes: [{from: 2000-01-01, to: 2999-01-01, reason: holidays}]}";
    let world = World::builder().with_sign_in(PAGES_URL).environments(&[prod]).start();
    let (holder, visitor) = (world.open_approved(root(APP, "v2")), Visitor::sign_in(&world, "reader"));
    holder.says("author", "/apply");
    visitor.read(&pull_page(1)).assert_says(&[
        "it holds the state of live/dev/app",
        "Next: Everything is applied",
        "Applied: 1 added",
    ]);

    let untidy = file("live/prod/app/untidy.tf", "locals {\na=1\n}\n");
    let pr = world.open(root(APP, "v3").and(root(PROD, "v1")).and(untidy).and(file("other/prod.tfvars", "")));
    pr.checked();
    pr.approved_by("reviewer");
    pr.wait_for_top("has that of `reviewer`");
    visitor.read(&pull_page(2)).assert_says(&[
        "dev: 1 root planned · approved by reviewer",
        "needs 2 approvals, has that of reviewer",
        "holidays",
        "Next:",
        "#1 has applied here and is not merged",
        "Replace terraform_data.service",
        "live/prod/app/untidy.tf",
        "other/prod.tfvars",
        "Code checks live/prod/app 1 finding",
    ]);
    holder.says("author", "/unlock");
    visitor.read(&pull_page(2)).assert_lacks(&["has applied here"]);
}

#[test]
fn a_failure_is_shown_with_its_cause() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    let visitor = Visitor::sign_in(&world, "reader");
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.push("author", file("live/dev/app/wrong.tf", "output \"a\" { value = var.undeclared }"));
    pr.planned();
    let expected = [
        "Push a fix",
        "Reference to undeclared input variable",
        "Plan live/dev/app Plan failed",
        "Plan live/dev/app 1 to add",
    ];
    visitor.read(&pull_page(1)).assert_says(&expected).assert_lacks(&["No resource matches", "will be created"]);

    world.push("maintainer", "main", root(APP, "v3"));
    pr.comment("author", "/plan");
    eventually("the page has the conflict", || visitor.read(&pull_page(1)).0.contains("conflicts with main"));
    world.stop_bot();
    pr.read_all();
}

#[test]
fn the_search_takes_words_and_root_names_and_destroy_includes_replacements() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    world.open(root(APP, "v2").and(root(DATA, "v2"))).planned();
    let visitor = Visitor::sign_in(&world, "reader");
    for (query, expected) in [
        ("", "2 resources in 2 roots."),
        ("action=destroy", "1 resource matches, in 1 root. live/dev/app replace terraform_data.service"),
        ("q=V2+service", "2 resources match, in 2 roots."),
        ("q=dev/data", "1 resource matches, in 1 root. live/dev/data add"),
        ("q=created+dev/app", "No resource matches."),
        ("root=nope", "No resource matches."),
    ] {
        visitor.read(&format!("{}?{query}", pull_page(1))).assert_says(&[expected]);
    }
}

#[test]
fn the_run_of_a_plan_says_what_has_become_of_it() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    let (visitor, pr) = (Visitor::sign_in(&world, "reader"), world.open(root(APP, "v2")));
    let first = run_page(&pr.planned());
    visitor.read(&first).assert_says(&["1 to add. Next: Ask"]);

    pr.push("author", root(APP, "v3"));
    let second = run_page(&pr.planned());
    visitor
        .read(&first)
        .assert_says(&["1 to add. This plan is no longer current", "The root's latest run"])
        .assert_lacks(&["/apply"]);
    pr.approved_by("reviewer");
    pr.wait_for_top("approved by");
    visitor.read(&second).assert_says(&["Next: To apply, comment /apply"]);
    pr.says("author", "/apply");
    visitor.read(&second).assert_says(&["What has become of this plan: Applied"]).assert_lacks(&["/apply"]);
}
