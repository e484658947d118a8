//! `plangate doctor`, beside a running server.

use insta::assert_snapshot;

use crate::support::{Forge, World};

#[test]
fn a_working_installation_passes_and_each_problem_gets_its_fix() {
    let world = World::builder().for_replicas().start_on_gitea();
    let repo = world.forge.repository();
    let named = format!("--repo={repo}");
    let (is_content, report) = world.doctor(&[&named]);
    assert!(is_content, "{report}");
    assert_snapshot!(report.replace(&repo, "[repo]"), @"
    ok    credentials: there are no OIDC keys, and none is needed
    ok    token: 127.0.0.1 accepts it as the token of bot
    ok    [repo]: the bot may read it, comment and set statuses
    ok    sandbox: Landlock keeps child processes away from the server's files
    ok    git: its version is new enough
    ok    engine: tofu 1.11.5
    ok    bucket: files can be written, read, listed and deleted
    ok    database: its tables are up to date
    ok    stalls: there are none
    ok    replicas: 1 running; counting a server with these flags, every stage of every environment has a worker
    ");

    for (flag, remedy) in [
        ("--gitea-token=wrong", "give a token that has not expired"),
        ("--gitea-user=reviewer", "the token belongs to bot, not reviewer"),
        ("--artifact-url=ftp://bucket", "write s3://, gs://, az:// or file://"),
        (
            "--artifact-key=HyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4=",
            "give each the other's key in --other-artifact-keys",
        ),
        (&format!("--database-url={}_missing", world.setting("PLANGATE_DATABASE_URL")), "check --database-url"),
        ("--default-tf-version=9.9.9", "install it as tofu9.9.9"),
        ("--sandbox=off", "there is no sandbox"),
    ] {
        let (is_content, report) = world.doctor(&[&named, flag]);
        assert!(!is_content && report.contains(remedy), "{flag}: {report}");
    }

    world.set_bot_env("PLANGATE_BUCKET_AWS_SECRET_ACCESS_KEY", "wrong");
    world.forge.add_collaborator("bot", "read");
    let (_, report) = world.doctor(&[&named]);
    assert!(
        report.contains("may put, get, list and delete") && report.contains("give the bot write access"),
        "{report}"
    );
}

#[test]
fn a_webhook_that_lacks_events_is_named() {
    let world = World::builder().flag("--atlantis-url=https://plangate.test").start_on_gitea();
    let named = format!("--repo={}", world.forge.repository());
    world.forge.make_the_bot_an_admin();
    world.forge.add_idle_webhook("https://plangate.test/events");
    let (_, report) = world.doctor(&[&named]);
    assert!(
        report
            .contains("have it send pull_request, pull_request_sync, pull_request_comment, pull_request_review, push"),
        "{report}"
    );
    let (_, report) = world.doctor(&[&named, &format!("--atlantis-url={}", world.bot().url())]);
    assert!(report.contains("the bot may read it"), "{report}");
}
