//! Signing in as a GitHub App, on the fake GitHub.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{APP, APP_ID, World, file, root, rsa_key};

/// The bot starts as a user, and then again as the App.
fn as_an_app(world: &World, token_minutes: i64) {
    let key = rsa_key();
    world.forge.install_app(&key, token_minutes);
    for (name, value) in [("GH_TOKEN", ""), ("GH_USER", ""), ("GH_APP_ID", APP_ID), ("GH_APP_KEY", &key)] {
        world.set_bot_env(&format!("PLANGATE_{name}"), value);
    }
    world.restart_bot();
}

#[test]
fn one_token_of_the_owners_installation_serves_until_it_is_refused() {
    let world = World::start();
    as_an_app(&world, 60);
    let pr = world.open_approved(root(APP, "v2"));
    let installations = || world.forge.minted().iter().map(|minted| minted.installation).collect::<Vec<_>>();
    assert_eq!(installations(), [22]);

    world.forge.revoke_tokens();
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(installations()[..2], [22, 22]);
    pr.comment("bot[bot]", "/help");
    pr.assert_silence();
}

#[test]
fn a_token_is_renewed_before_it_ends() {
    let world = World::start();
    as_an_app(&world, 5);
    world.open(root(APP, "v2")).planned();
    assert!(world.forge.minted().len() > 1 && !world.bot().log().contains("401 Unauthorized"));
}

#[test]
fn modules_are_fetched_with_a_token_that_only_reads() {
    let builder = World::builder().flag("--write-git-creds").with(file("modules/disk/main.tf", ""));
    let world = builder.before_the_engine("env >>$WORLD/seen").start();
    as_an_app(&world, 60);
    let call = format!("module \"disk\" {{ source = \"git::{}/acme/infra.git//modules/disk\" }}", world.forge.url);
    assert_eq!(world.open(file("live/dev/app/disk.tf", call)).planned().roots(), [APP]);

    let was_seen =
        |token: &str| world.read("seen").contains(&BASE64_STANDARD.encode(format!("x-access-token:{token}")));
    let seen: Vec<_> = world.forge.minted().iter().map(|minted| (minted.only_reads, was_seen(&minted.token))).collect();
    assert_eq!(seen, [(false, false), (true, true)]);
    assert!(!world.read("seen").contains("PRIVATE KEY"));
}

#[test]
fn the_doctor_names_what_the_app_lacks() {
    let world = World::start();
    let (_, as_a_user) = world.doctor(&[]);
    assert!(as_a_user.contains("127.0.0.1/acme/infra: the bot may read it"), "{as_a_user}");
    as_an_app(&world, 60);
    let (_, report) = world.doctor(&[]);
    assert!(report.contains("give the bot Issues: read, Commit statuses: write, the event issue_comment"), "{report}");
    for note in ["Checks: read", "Actions: read", "Members: read", "Issues: write", "the event merge_group"] {
        assert!(report.lines().any(|line| line.starts_with("note") && line.ends_with(note)), "{note}: {report}");
    }
    assert!(!report.contains("Contents: write"), "{report}");
}
