//! Commit statuses under a rate limit, and on the commits of a merge queue.

use crate::support::{APP, DATA, Fault, Forge, World, eventually, root};

#[test]
fn a_rate_limit_loses_no_status_and_a_command_does_not_wait_for_those_of_each_root() {
    let world = World::builder().flag("--project-statuses").start();
    let pr = world.open(root(APP, "v2").and(root(DATA, "v1")).and(root("live/dev/other", "v1")));
    pr.planned();
    pr.assert_status("plan: live/dev/other/default", "success: 1 to add");
    let planned = || world.forge.statuses(&pr.head()).into_iter().filter(|status| status.state == "success").count();
    eventually("all plans are green", || planned() == 4);

    world.forge.inject(Fault::RateLimitAfter { statuses: 2 });
    pr.says("author", "/unlock").assert_contains("Discarded");
    eventually("the limit is reached", || world.forge.failed_requests() > 0);
    pr.says("author", "/help").assert_contains("### Commands");
    assert_eq!(planned(), 2);

    // The two remaining statuses arrive only if the statuses that were accepted are not sent again.
    world.forge.inject(Fault::RateLimitAfter { statuses: 2 });
    eventually("all statuses have arrived", || planned() == 0);
}

#[test]
fn a_merge_queues_commit_has_the_statuses_of_its_pull_request_until_it_leaves() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    let (dropped, queued) = ("a".repeat(40), "b".repeat(40));
    let states = |commit: &str| {
        let statuses = world.forge.statuses(commit);
        statuses.iter().map(|status| format!("{} {}", status.context, status.state)).collect::<Vec<_>>()
    };
    let unapplied = ["plangate/apply pending", "plangate/approval success", "plangate/plan success"];

    pr.merge_group("checks_requested", &dropped);
    eventually("the first commit has its statuses", || states(&dropped) == unapplied);
    pr.merge_group("checks_requested", &queued);
    pr.merge_group("destroyed", &dropped);
    pr.says("author", "/apply").assert_contains("Applied");
    eventually("the second is green", || {
        states(&queued) == ["plangate/apply success", "plangate/approval success", "plangate/plan success"]
    });
    pr.assert_silence();
    assert_eq!(states(&dropped), unapplied);
}
