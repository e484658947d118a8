//! Webhooks that someone has captured and sends again, and genuine webhooks that only look like replays.

use http::Request;

use crate::support::{APP, Forge, Gitea, Web, Webhook, World, eventually, root, send, unique_name};

/// Does what the server does by itself after 30 days.
fn forget_handled_events<F: Forge>(world: &World<F>) {
    assert_ne!(world.psql("DELETE FROM inbox WHERE state <> 'pending'"), "DELETE 0");
}

/// Gets a copy of each webhook that Gitea sends from now on.
fn capture(world: &World<Gitea>) -> Web {
    let web = Web::start();
    web.serve("/copy", "");
    world.forge.send_webhooks_to(&format!("{}/copy", web.url));
    web
}

/// Sends the first captured webhook that has `words` under a new delivery id, and returns the answer.
fn replay(world: &World<Gitea>, captured: &Web, words: &str) -> String {
    let find = || captured.received("/copy").into_iter().find(|webhook| webhook.text.contains(words));
    eventually("Gitea has sent the copy", || find().is_some());
    let webhook = find().unwrap();
    let request = Request::post(format!("{}/events", world.bot().url())).header("x-gitea-delivery", unique_name());
    let kept = ["x-gitea-event", "x-gitea-signature"];
    let request = kept.into_iter().fold(request, |request, name| request.header(name, &webhook.headers[name]));
    send(request, webhook.text.into()).to_string()
}

#[test]
fn a_form_is_checked_as_each_forge_signs_it_and_counts_once_however_it_is_encoded() {
    let world = World::builder().start_on_gitea();
    let captured = Web::start();
    captured.serve("/copy", "");
    world.forge.add_webhook(&format!("{}/copy", captured.url), "form");
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.push("maintainer", root(APP, "v3"));
    pr.planned();
    assert_eq!(replay(&world, &captured, "%22opened%22"), "200 stored");
    assert_eq!(replay(&world, &captured, "%22synchronized%22"), "200 known already");

    let world = World::start();
    assert_eq!(world.forge.deliver(&Webhook::new("ping", "payload=%7B%7D")).to_string(), "200 ignored");
}

#[test]
fn on_github_a_replay_changes_nothing_and_a_late_delivery_is_handled() {
    let world = World::builder().on_postgres().start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.says("author", "/unlock").assert_contains("Discarded");
    let command = world.forge.last_webhook();
    world.forge.without_webhooks(|| pr.comment("author", "/version"));
    let lost = world.forge.last_webhook();
    pr.push("maintainer", root(APP, "v3"));
    let push = world.forge.last_webhook();
    pr.planned();
    forget_handled_events(&world);

    for captured in [command, push] {
        for again in [Webhook { delivery: unique_name(), ..captured.clone() }, captured] {
            assert_eq!(world.forge.deliver(&again).to_string(), "200 known already");
        }
    }
    pr.assert_silence();

    assert_eq!(world.forge.deliver(&lost).to_string(), "200 stored");
    pr.reply().assert_contains(APP);
}

#[test]
fn on_gitea_a_replay_changes_nothing() {
    let world = World::builder().on_postgres().start_on_gitea();
    let captured = capture(&world);
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.says("author", "/unlock").assert_contains("Discarded");
    pr.push("maintainer", root(APP, "v3"));
    pr.planned();
    forget_handled_events(&world);

    for words in [r#""/unlock""#, r#""synchronized""#] {
        assert_eq!(replay(&world, &captured, words), "200 known already", "{words}");
    }
    pr.assert_silence();
}

#[test]
fn a_command_on_a_drift_issue_is_not_run_again() {
    let world = World::builder().on_postgres().environments(&["{name: dev, drift: {}}"]).start_on_gitea();
    let captured = capture(&world);
    world.scan_for_drift("dev");
    let issue = world.issue(1);
    assert_eq!(issue.says("author", "/plan").roots(), [APP]);
    forget_handled_events(&world);

    assert_eq!(replay(&world, &captured, r#""/plan""#), "200 known already");
    issue.assert_silence();
}

#[test]
fn a_second_push_of_the_same_commit_is_no_replay() {
    fn back_and_forth<F: Forge>(world: &World<F>) {
        let pr = world.open(root(APP, "v2"));
        pr.planned();
        let heads = ["v3", "v4"].map(|release| {
            pr.push("author", root(APP, release));
            pr.planned();
            (release, pr.head())
        });
        for (release, head) in heads {
            pr.push_again("author", &head);
            pr.planned().assert_contains(release);
        }
    }
    back_and_forth(&World::start());
    back_and_forth(&World::builder().start_on_gitea());
}
