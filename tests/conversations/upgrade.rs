//! Plans whose records are in format 1. Each test makes a plan, and rewrites its record as that format had it.

use crate::support::{APP, DATA, Files, World, file, root, run, submodule};

/// `checked_out` is the only folder whose code the plan had, if it did not have all.
fn rewrite_as_format_1(world: &World, checked_out: Option<&str>) {
    let confinement = checked_out.map_or("null".to_owned(), |dir| format!(r#"{{"places": ["{dir}"]}}"#));
    let record = "record::jsonb #- '{root,input_scope}' #- '{root,presence}' #- '{root,plain_backend}'";
    let record = format!("jsonb_set({record}, '{{root,confinement}}', '{confinement}')");
    let record = format!(r#"jsonb_set({record}, '{{standing,planned,inputs}}', '"made by other rules"')"#);
    let (update, database) =
        (format!("UPDATE entries SET record = {record}::text"), world.setting("PLANGATE_DATABASE_URL"));
    run(world.with_the_bots_settings("psql").args(["--set=ON_ERROR_STOP=1", "--command", &update, &database]));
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
