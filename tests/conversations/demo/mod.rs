//! What `scripts/demo` shows: pull requests that go from plan to apply on a real Gitea. Each step is narrated and checked.

pub mod repository;

use std::{io::IsTerminal, time::Duration};

use self::repository::{assert_state, service_with_smoke_test, set};
use crate::support::{APP, Gitea, PROD, PullRequest, Reply, STAGE, World, eventually, file, get, required_env};

#[test]
#[ignore = "it needs a Gitea of its own: run scripts/demo"]
fn walk() {
    narrate("Starting plangate on demo/infra, and applying the repository's nine roots so that they have state");
    let gitea = Gitea::new_repository_in("demo");
    let world = repository::start(
        World::builder().repos(include_str!("repos.yaml")),
        gitea,
        file(".gitignore", ".terraform/\n"),
    );

    plan_approve_apply(&world);
    two_pull_requests_on_one_root(&world);
    protected_prod(&world);
    stopped_on_the_way_to_prod(&world);
    narrate("Every step went as described.");

    if std::env::var_os("PLANGATE_DEMO_STAY_UP").is_some() {
        invite(&world);
        loop {
            std::thread::sleep(Duration::from_secs(1));
            // A request to a server that has stopped fails, and so ends the demo.
            world.get_from_bot("/healthz");
            get(&format!("{}/api/healthz", required_env("PLANGATE_TEST_GITEA_URL")));
        }
    }
}

fn plan_approve_apply(world: &World<Gitea>) {
    narrate("author opens a pull request that scales live/dev/app from 2 replicas to 3, and plangate plans it");
    let pr = world.open_as("author", "Run three replicas in dev", set(APP, "replicas", "3"));
    let plan = quote(checked_plan(&pr));
    assert!(plan.in_full().lines().any(|line| line.contains("replicas") && line.ends_with("= 2 -> 3")));

    narrate("author comments /apply, and is refused: nobody has approved the plan");
    quote(pr.says("author", "/apply")).assert_contains("approval");
    assert_state(world, APP, "replicas", 2);

    narrate("reviewer approves");
    pr.approved_by("reviewer");

    narrate("author comments /apply again, and plangate applies the plan that reviewer saw");
    quote(pr.says("author", "/apply")).assert_contains(APP);
    pr.assert_success("apply");
    assert_state(world, APP, "replicas", 3);
    assert_state(world, PROD, "replicas", 2);

    narrate("author merges, which frees the root for others");
    world.forge.merge_pull(pr.number, "author");
}

fn two_pull_requests_on_one_root(world: &World<Gitea>) {
    narrate("Two pull requests change live/stage/app, one its replicas and one its memory, and reviewer approves both");
    let first = world.open_as("author", "Run four replicas in stage", set(STAGE, "replicas", "4"));
    let second = world.open_as("maintainer", "Give stage more memory", set(STAGE, "memory_mb", "1024"));
    for pr in [&first, &second] {
        checked_plan(pr);
        pr.approved_by("reviewer");
    }

    narrate(&format!("#{} is applied, and holds the root until it is merged", first.number));
    quote(first.says("author", "/apply"));
    first.assert_success("apply");
    assert_state(world, STAGE, "replicas", 4);

    narrate(&format!("#{} asks to apply, and waits: its code would take the replicas back to 2", second.number));
    second.comment("maintainer", "/apply");
    quote(second.wait_for_progress(&format!("#{} holds", first.number)));
    let is_waiting = || second.status("apply").is_some_and(|status| status.contains(&format!("#{}", first.number)));
    eventually("the status names the holder", is_waiting);
    assert_state(world, STAGE, "memory_mb", 512);

    narrate(&format!(
        "#{} is merged. plangate plans #{} again by itself, and shows what differs from the reviewed plan",
        first.number, second.number
    ));
    world.forge.merge_pull(first.number, "author");
    quote(second.reply()).assert_contains("Planned again");

    narrate("reviewer approves the new plan, maintainer applies it, and the root has both changes");
    // The new plan is checked again. Statuses follow the comment, so until they change they are those of the old plan.
    eventually("the statuses are up to date", || !is_waiting());
    second.approved_by("reviewer");
    second.assert_success("checks");
    quote(second.says("maintainer", "/apply"));
    second.assert_success("apply");
    assert_state(world, STAGE, "replicas", 4);
    assert_state(world, STAGE, "memory_mb", 1024);
    world.forge.merge_pull(second.number, "maintainer");
}

fn protected_prod(world: &World<Gitea>) {
    narrate("author proposes 5 replicas for live/prod/app, which the server's repos.yaml protects");
    let pr = world.open_as("author", "Run five replicas in prod", set(PROD, "replicas", "5"));
    quote(checked_plan(&pr)).assert_contains("2 approvals");

    narrate("reviewer approves, but one approval is not enough here");
    pr.approved_by("reviewer");
    quote(pr.says("author", "/apply -e prod")).assert_contains("needs 2 approvals");
    assert_state(world, PROD, "replicas", 2);

    narrate("maintainer approves too, and prod is applied");
    pr.approved_by("maintainer");
    quote(pr.says("author", "/apply -e prod"));
    pr.assert_success("apply");
    assert_state(world, PROD, "replicas", 5);
    world.forge.merge_pull(pr.number, "author");
}

fn stopped_on_the_way_to_prod(world: &World<Gitea>) {
    narrate(
        "author gives the module of all three apps a timeout. Its apply fails in stage, and author merges it anyway",
    );
    std::fs::write(world.path("stage-shop-is-down"), "").unwrap();
    let change = world.open_as("author", "Give the service a timeout", service_with_smoke_test());
    checked_plan(&change);
    change.approved_by("reviewer");
    change.says("author", "/apply -e dev").assert_contains("Applied");
    quote(change.says("author", "/apply -e stage")).assert_contains("Apply failed");
    world.forge.merge_pull(change.number, "author");
    let owed = format!("{STAGE} failed #{}", change.number);
    eventually("the inventory has the merge", || world.inventory().contains(&owed));
    show_inventory(world);

    narrate("author changes one line of prod. Its plan would carry the timeout there, so the apply is refused");
    world.pull_main();
    let carrier = world.open_as("author", "Run six replicas in prod", set(PROD, "replicas", "6"));
    quote(checked_plan(&carrier)).assert_contains(&format!("also carries #{}", change.number));
    carrier.approved_by("reviewer");
    carrier.approved_by("maintainer");
    quote(carrier.says("author", "/apply")).assert_contains(&format!("which has not passed `{STAGE}`"));
    assert_state(world, PROD, "replicas", 5);

    narrate(&format!("Stage is up again. author plans and applies it on the merged #{}", change.number));
    std::fs::remove_file(world.path("stage-shop-is-down")).unwrap();
    change.comment("author", &format!("/plan -d {STAGE}"));
    change.checked();
    change.says("reviewer", "/approve -e stage");
    quote(change.says("author", "/apply -e stage")).assert_contains("Applied");

    narrate("The change has passed stage, so the same plan and approvals now take it to prod");
    quote(carrier.says("author", "/apply")).assert_contains("Applied");
    assert_state(world, PROD, "timeout_seconds", 30);
    world.forge.merge_pull(carrier.number, "author");
    eventually("prod is current", || world.inventory().contains(&format!("{PROD} current")));
    show_inventory(world);
}

fn show_inventory(world: &World<Gitea>) {
    println!("\n$ plangate inventory\n{}", world.run_cli(&["inventory"]));
}

fn invite(world: &World<Gitea>) {
    narrate("Your turn");
    println!("  Repository  {}/pulls", world.forge.repository_url());
    println!("  Logins      author, reviewer, maintainer, admin");
    println!("  Password    {}", Gitea::password());
    println!("  State       {}", world.path("state").display());
    println!("  Bot's log   {}\n", world.path("bot.log").display());
    println!("Edit a file under live/ or modules/ and open a pull request, or comment /help on one.");
    println!("Ctrl-C stops both servers and deletes all of this.");
}

/// The plan comment, once the plan and its checks have succeeded.
#[track_caller]
fn checked_plan(pr: &PullRequest<'_, Gitea>) -> Reply {
    pr.assert_success("plan");
    pr.assert_success("checks");
    pr.checked()
}

fn narrate(step: &str) {
    if std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        println!("\n\x1b[1m==> {step}\x1b[0m");
    } else {
        println!("\n==> {step}");
    }
}

/// Prints one of the bot's comments without its hidden marker, and hands the comment back.
fn quote(reply: Reply) -> Reply {
    println!();
    for line in reply.in_full().lines().filter(|line| !line.starts_with("<!-- plangate:")) {
        println!("    | {line}");
    }
    println!();
    reply
}
