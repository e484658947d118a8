//! What the plan comment shows a reviewer.

use insta::assert_snapshot;

use crate::support::{APP, DATA, Files, World, file, on_both_engines, root};

fn code(text: &str) -> Files {
    root(APP, "v1").and(file(format!("{APP}/more.tf"), text))
}

#[test]
fn the_root_that_differs_stands_out_and_a_push_says_what_is_new() {
    let tenant = |number: usize, release| {
        root(&format!("live/dev/t{number}"), release).replacing("$WORLD/deploy live/dev/t", "$WORLD/deploy ")
    };
    let world = World::start();
    let pr = world.open((2..=5).map(|number| tenant(number, "usual")).fold(tenant(1, "odd"), Files::and));
    let first = pr.planned();
    assert_snapshot!(first, @"
    ### Plan for `[commit]`: 5 to add in 5 roots

    - 👀 **`dev`**: 5 roots planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/t1` | `dev` | 1 | | | |
    | <details><summary>Each of 4 roots</summary>`live/dev/t2`, `live/dev/t3`, `live/dev/t4`, `live/dev/t5`</details> | `dev` | 1 | | | |
    ");
    assert_eq!(first.in_full().matches("will be created").count(), 2);

    pr.push("author", tenant(2, "odd"));
    pr.planned()
        .assert_contains("**Since the last push:** other changes in `live/dev/t2`; the same as before in 4 roots.");
    pr.assert_silence();
    pr.comment_number(0).assert_contains("<details><summary><b>Outdated:</b>").assert_lacks("**Next:**");
}

#[test]
fn destructive_changes_are_unfolded_with_their_cause_and_a_working_moved_block() {
    on_both_engines(|engine| {
        let before = code("resource \"terraform_data\" \"old\" { input = \"the data\" }");
        let after = code("resource \"terraform_data\" \"new\" { input = \"the data\" }").replacing("\"v1\"", "\"v2\"");
        let world = World::builder().engine(engine).with(before.clone()).start();
        world.apply_by_hand(APP, before);
        let pr = world.open(after);
        let plan = pr.planned();
        let (unfolded, _) = plan.in_full().split_once("<details").unwrap();
        for words in
            ["**Destroy** `terraform_data.old`", "**Replace** `terraform_data.service`, forced by `triggers_replace`"]
        {
            assert!(unfolded.contains(words), "{unfolded}");
        }

        let moved = unfolded.split("```hcl\n").nth(1).unwrap().split("```").next().unwrap();
        pr.push("author", file(format!("{APP}/moved.tf"), moved));
        assert_eq!(pr.planned().results(), "live/dev/app: 1 to replace, 1 to move");
    });
}

#[test]
fn a_removed_output_names_the_root_that_reads_it() {
    let reader = "data \"terraform_remote_state\" \"app\" {\n backend = \"local\"\n config = { path = \"$WORLD/state/live/dev/app/terraform.tfstate\" }\n}
        output \"copy\" { value = data.terraform_remote_state.app.outputs.address }";
    let before = code("output \"address\" { value = 1 }\noutput \"unread\" { value = 2 }");
    let world = World::builder()
        .with(before.clone().and(root(DATA, "v1")).and(file(format!("{DATA}/reads.tf"), reader)))
        .start();
    world.apply_by_hand(APP, before);
    world
        .open(code(""))
        .planned()
        .assert_contains("The output `address` is removed, and is still read by `live/dev/data`")
        .assert_lacks("output `unread`");
}

#[test]
fn only_real_changes_get_a_colour() {
    let listing = |last: &str| {
        code(&format!("resource \"terraform_data\" \"list\" {{\n input = <<-END\n - kept\n - {last}\n END\n}}"))
    };
    let world = World::builder().with(listing("before")).start();
    world.apply_by_hand(APP, listing("before"));
    let pr = world.open(listing("after"));
    let plan = pr.planned();
    let signs = |item: &str| plan.in_full().lines().find(|line| line.ends_with(item)).unwrap().chars().next().unwrap();
    assert_eq!(["- kept", "- before", "- after"].map(signs), [' ', '-', '+']);
}

#[test]
fn a_comment_keeps_a_plan_that_is_gone_and_says_so() {
    let world = World::start();
    let pr = world.open(root(APP, "first").and(root(DATA, "second")));
    pr.planned();
    pr.says("author", "/plan -d live/dev/app");
    pr.assert_silence();
    pr.comment_number(0)
        .assert_contains("first")
        .assert_contains("No longer current")
        .assert_contains("second")
        .assert_contains("A newer plan takes its place");

    pr.says("author", "/unlock");
    pr.assert_silence();
    (0..2).for_each(|number| _ = pr.comment_number(number).assert_contains("Outdated"));
}
