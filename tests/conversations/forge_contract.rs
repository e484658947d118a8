//! What every forge's adapter must do alike. Each test runs on the fake GitHub, the fake GitLab and a real Gitea.

use crate::support::{APP, Builder, DATA, Forge, World, eventually, root};

/// Declares each test once for each forge. A test gets the function that starts its world on that forge.
macro_rules! on_every_forge {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_github() {
                super::$test(super::Builder::start);
            }

            #[test]
            fn on_gitlab() {
                super::$test(super::Builder::start_on_gitlab);
            }

            #[test]
            fn on_gitea() {
                super::$test(super::Builder::start_on_gitea);
            }
        }
    )*};
}

on_every_forge!(
    only_a_current_approval_by_another_writer_counts,
    a_push_outdates_the_comment_and_the_approval,
    a_hold_lasts_until_its_pull_request_is_closed,
    what_is_applied_is_merged,
    drift_has_one_issue_that_closes_once_the_drift_is_gone,
);

fn only_a_current_approval_by_another_writer_counts<F: Forge>(start: fn(Builder) -> World<F>) {
    let world = start(World::builder());
    let (has_passed, output) = world.doctor(&["--repo", &world.forge.repository()]);
    assert!(has_passed, "{output}");
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.assert_status("plan", "success: 1 root planned");
    pr.says("reader", "/apply").assert_contains("no write access");

    pr.dismiss(pr.approved_by("reviewer"));
    pr.approved_by("reader");
    pr.says("author", "/apply").assert_contains("needs 1 approval and has none");
    pr.approved_by("reviewer");
    pr.changes_requested_by("maintainer");
    pr.says("author", "/apply").assert_contains("Changes are requested by `maintainer`");
    assert!(pr.status("apply").unwrap().starts_with("pending"));
    world.assert_nothing_applied();

    pr.approved_by("maintainer");
    pr.says("author", "/apply").assert_contains("Applied");
    pr.assert_success("apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

fn a_push_outdates_the_comment_and_the_approval<F: Forge>(start: fn(Builder) -> World<F>) {
    let world = start(World::builder());
    let pr = world.open_approved(root(APP, "v2"));
    pr.push("maintainer", root(APP, "v3"));
    pr.planned();
    eventually("the first comment is edited", || pr.comment_number(0).in_full().contains("Outdated"));
    pr.approved_by("maintainer");
    pr.says("author", "/apply")
        .assert_contains("`maintainer` does not count: they pushed this commit")
        .assert_contains("`reviewer` does not count: it is for another commit");

    pr.says("reviewer", "plangate approve").assert_contains("Approved by `reviewer`");
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v3"]);
}

fn a_hold_lasts_until_its_pull_request_is_closed<F: Forge>(start: fn(Builder) -> World<F>) {
    let world = start(World::builder().without_approvals());
    let first = world.open(root(APP, "v2"));
    first.planned();
    first.says("author", "/apply").assert_contains("Applied");
    let second = world.open(root(APP, "v3"));
    second.planned().assert_contains("1 has applied here and is not merged");
    second.comment("author", "/apply");
    second.wait_for_progress("1 holds the state");

    first.close();
    first.reply().assert_contains("was closed with changes that are applied and not merged");
    second.reply().assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/app v3"]);
}

fn what_is_applied_is_merged<F: Forge>(start: fn(Builder) -> World<F>) {
    let rules = "repos: [{id: /.*/, apply_requirements: [mergeable]}]";
    let world = start(World::builder().repos(rules).flag("--automerge"));
    let pr = world.open(root(DATA, "v1"));
    pr.planned();
    pr.says("author", "/apply").assert_contains("Applied");
    pr.reply().assert_contains("plangate has merged this");
    assert!(world.forge.is_merged(pr.number));
}

fn drift_has_one_issue_that_closes_once_the_drift_is_gone<F: Forge>(start: fn(Builder) -> World<F>) {
    let world = start(World::builder().environments(&["{name: dev, drift: {}}"]));
    let scan = || world.scan_for_drift("dev");
    _ = (scan(), scan());
    assert_eq!(world.forge.open_issues(), [true]);
    world.apply_by_hand(APP, root(APP, "v1"));
    scan();
    assert_eq!(world.forge.open_issues(), [false]);
}
