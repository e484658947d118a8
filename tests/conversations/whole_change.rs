//! One change through three environments with two layers each, on a real Gitea, and what it costs a team.

use crate::support::{Files, Gitea, PullRequest, World, address_output, eventually, reader_of, root};

const ENVIRONMENTS: [&str; 3] = ["dev", "stage", "prod"];

fn in_each_environment(files: impl Fn(&str, &str) -> Files) -> Files {
    let of = |name: &str| files(&format!("live/{name}/network"), &format!("live/{name}/app"));
    ENVIRONMENTS.into_iter().map(of).reduce(Files::and).unwrap()
}

fn applied_world() -> World<Gitea> {
    let before = in_each_environment(|network, app| {
        root(network, "v1").and(address_output(network, "old")).and(root(app, "v1")).and(reader_of(app, network))
    });
    let environments = [
        "{name: dev, approval_covers: layers}",
        "{name: stage, approval_covers: layers, after: [dev]}",
        "{name: prod, after: [stage]}",
    ];
    let world = World::builder().with(before.clone()).environments(&environments).start_on_gitea();
    for name in ENVIRONMENTS {
        ["network", "app"]
            .into_iter()
            .for_each(|layer| world.apply_by_hand(&format!("live/{name}/{layer}"), before.clone()));
    }
    world
}

/// Takes `change` to prod with two rounds of approval and one command. `look` gets each step's name and its page.
pub fn play(change: Files, look: impl Fn(&str, &str)) {
    let world = applied_world();
    let pr = world.open(change);
    let page = format!("{}/pulls/{}", world.forge.repository_url(), pr.number);
    pr.planned().assert_contains("Then comment `/apply --when-ready`");
    look("planned", &page);

    pr.approved_by("reviewer");
    pr.wait_for_top("To apply, comment `/apply --when-ready`");

    pr.assert_success("approval");
    look("approved", &page);

    pr.comment("author", "/apply --when-ready");
    let has_new_address = |name: &str| world.state(&format!("live/{name}/app")).contains(r#""new""#);
    eventually("stage has the change", || has_new_address("stage"));
    pr.wait_for_top("The apply then starts by itself.").assert_contains("✅ **`stage`**: 2 roots applied");
    assert!(has_new_address("dev") && !has_new_address("prod"));
    pr.assert_status("approval", "pending: A plan is still to be made or approved: see the comment");
    look("follow-up", &page);

    pr.approved_by("reviewer");
    pr.assert_success("apply");
    pr.wait_for_top("Everything is applied. Merge this pull request.");
    assert!(has_new_address("prod"));
    look("applied", &page);

    assert_few_comments(&pr);
}

#[track_caller]
fn assert_few_comments(pr: &PullRequest<'_, Gitea>) {
    let comments = pr.read_all();
    assert!(comments.len() <= 6, "{}", comments.iter().map(|comment| format!("{comment}\n\n")).collect::<String>());
}

pub fn new_addresses() -> Files {
    in_each_environment(|network, _| address_output(network, "new"))
}

#[test]
fn a_change_to_the_lower_layers_takes_two_approvals_and_one_command() {
    play(new_addresses(), |_, _| {});
}

#[test]
fn so_does_a_change_to_both_layers() {
    play(new_addresses().and(in_each_environment(|_, app| root(app, "v2"))), |_, _| {});
}

#[test]
fn the_command_may_come_before_the_first_approval() {
    let world = applied_world();
    let pr = world.open(new_addresses());
    pr.planned();
    pr.says("author", "/apply --when-ready").assert_contains("Not yet");
    pr.approved_by("reviewer");
    pr.wait_for_top("**`prod`**: 1 root planned, 1 applied");
    pr.approved_by("reviewer");
    pr.assert_success("apply");
    assert_few_comments(&pr);
}
