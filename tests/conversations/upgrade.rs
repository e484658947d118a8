//! Records in format 1. Each test makes some, and rewrites them as that format had them.

use crate::support::{
    APP, DATA, Files, Merge, PAGES_URL, PROD, STAGE, Visitor, World, eventually, failure_in, file, pull_page, root,
    submodule,
};

/// `checked_out` is the only folder whose code the plan had, if it did not have all.
fn rewrite_as_format_1(world: &World, checked_out: Option<&str>) {
    let confinement = checked_out.map_or("null".to_owned(), |dir| format!(r#"{{"places": ["{dir}"]}}"#));
    let record = "record::jsonb #- '{root,input_scope}' #- '{root,presence}' #- '{root,plain_backend}'";
    let record = format!("jsonb_set({record}, '{{root,confinement}}', '{confinement}')");
    let record = format!(r#"jsonb_set({record}, '{{standing,planned,inputs}}', '"made by other rules"')"#);
    // The new version makes the running server read the records again.
    world.psql(&format!("UPDATE entries SET record = {record}::text; UPDATE pulls SET version = 'rewritten'"));
}

fn reading(path: &str) -> Files {
    file(
        "live/dev/app/reads.tf",
        format!("locals {{ up = \"..\" }}\noutput \"read\" {{ value = file(\"${{local.up}}/{path}\") }}"),
    )
}

#[test]
fn an_approved_plan_is_applied_unless_the_base_has_changed_its_inputs() {
    for (changed, is_stale) in [("live/dev/other.txt", false), ("live/dev/size.txt", true)] {
        let world = World::builder().on_postgres().with(file("live/dev/size.txt", "small")).start();
        let pr = world.open_approved(reading("size.txt"));
        rewrite_as_format_1(&world, Some(APP));
        world.push("maintainer", "main", file(changed, "large"));
        let reply = pr.says("author", "/apply");
        assert_eq!((reply.in_full().contains("stale"), world.journal().is_empty()), (is_stale, is_stale), "{changed}");
    }
}

#[test]
fn a_plan_from_an_incomplete_tree_is_made_again() {
    for (path, checked_out) in [("data/main.tf", Some(APP)), ("library/page", None)] {
        let world = World::builder().on_postgres().with(root(DATA, "v1")).flag("--discard-approval-on-plan").start();
        let commit = world.publish(&world.forge.add_repository("acme/library"), file("page", "text"));
        world.push("maintainer", "main", submodule("live/dev/library", "../library.git", &commit));
        let pr = world.open_approved(reading(path));
        rewrite_as_format_1(&world, checked_out);
        pr.says("author", "/apply").assert_contains("it was made without files that the root may read");
        world.assert_nothing_applied();

        pr.approved_by("reviewer");
        pr.says("author", "/apply").assert_contains("Applied");
    }
}

#[test]
fn the_inventory_is_filled_from_the_audit_trail_where_that_tells() {
    let world = World::builder().on_postgres().with(root("live/dev/dns", "v1")).start();
    let merged = world.open_approved(root(APP, "v2").and(root(DATA, "v1")));
    merged.says("author", "/apply");
    merged.merge(Merge::Squash);
    world.push("maintainer", "main", root(DATA, "v2"));
    world.open_approved(root(STAGE, "v1").and(failure_in(STAGE))).says("author", "/apply");
    let open = world.open_approved(root(PROD, "v1"));
    open.says("author", "/apply");
    world.crash_bot();
    world.psql(
        "DROP TABLE branch_marks, inventory, inventory_keys, interests; ALTER TABLE states DROP COLUMN writer;
         DELETE FROM _sqlx_migrations WHERE version = 3",
    );
    world.restart_bot();
    world.assert_inventory(&[
        "live/dev/app current",
        "live/dev/data unknown",
        "live/dev/dns unknown",
        "live/prod/app ahead",
        "live/stage/app failed",
    ]);
}

#[test]
fn the_page_of_an_approved_pull_request_has_its_approvals_read() {
    let world = World::builder().on_postgres().with_sign_in(PAGES_URL).start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.wait_for_top("approved by");
    let header = "cover::jsonb - 'last_reviews' - 'reviews_read_under' - 'living_comment'";
    world.psql(&format!("UPDATE pulls SET cover = ({header})::text, version = 'rewritten'"));
    let visitor = Visitor::sign_in(&world, "reader");
    visitor.read(&pull_page(1)).assert_says(&["The approvals are being read"]);
    eventually("the page has the approval", || visitor.read(&pull_page(1)).0.contains("approved by reviewer"));
}
