//! How the server answers `POST /events`.

use insta::assert_snapshot;

use crate::support::{APP, Webhook, World, root};

#[test]
fn the_server_says_that_it_is_healthy() {
    assert_snapshot!(World::start().get_from_bot("/healthz"), @r#"200 {"status":"ok"}"#);
}

#[test]
fn a_wrong_signature_stores_nothing() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    world.forge.without_webhooks(|| pr.comment("author", "/unlock"));
    let genuine = world.forge.last_webhook();

    assert_snapshot!(
        world.forge.deliver(&Webhook { secret: Some("a guess"), ..genuine.clone() }),
        @"401 the signature or the secret token is wrong: give the webhook and the server the same secret"
    );
    assert_eq!(world.forge.deliver(&Webhook { secret: None, ..genuine.clone() }).status, 401);
    pr.assert_silence();

    assert_snapshot!(world.forge.deliver(&genuine), @"200 stored");
    assert_snapshot!(pr.reply(), @"There was no plan to discard, and no hold to release.");
}

#[test]
fn a_malformed_body_is_refused() {
    let world = World::start();
    assert_snapshot!(
        world.forge.deliver(&Webhook::new("pull_request", "not JSON")),
        @"400 the webhook is malformed: expected ident at line 1 column 2"
    );
    assert_snapshot!(
        world.forge.deliver(&Webhook::new("issue_comment", r#"{"action": "created"}"#)),
        @"400 the webhook is malformed: missing field `issue` at line 1 column 21"
    );
}

#[test]
fn a_body_may_have_25_mebibytes_and_no_more() {
    let world = World::start();
    let of_size = |bytes: usize| Webhook::new("ping", format!("{{}}{}", " ".repeat(bytes - 2)));
    assert_snapshot!(world.forge.deliver(&of_size(25 << 20)), @"200 ignored");
    assert_snapshot!(
        world.forge.deliver(&Webhook { secret: None, ..of_size((25 << 20) + 1) }),
        @"413 the body is larger than the limit of 25 MiB"
    );
}

#[test]
fn a_repository_outside_the_allowlist_is_refused() {
    let world = World::start();
    world.open_draft(root(APP, "v2"));
    assert_snapshot!(
        world.forge.deliver(&world.forge.last_webhook().replacing("acme/infra", "acme/other")),
        @"403 127.0.0.1/acme/other is not in the server's --repo-allowlist"
    );
}

#[test]
fn an_irrelevant_event_is_acknowledged() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    let opened = world.forge.last_webhook();
    world.forge.without_webhooks(|| pr.comment("author", "/unlock"));
    let command = world.forge.last_webhook();

    for (what, webhook) in [
        ("another event", Webhook::new("star", "{}")),
        ("another action", opened.replacing("opened", "labeled")),
        ("an edit", command.replacing(r#""created""#, r#""edited""#)),
        ("a comment on an issue", command.replacing(r#""pull_request":{}"#, r#""pull_request":null"#)),
        ("the bot's own comment", command.replacing(r#""author""#, r#""bot""#)),
    ] {
        assert_eq!(world.forge.deliver(&webhook).to_string(), "200 ignored", "{what}");
    }
    pr.assert_silence();
}

#[test]
fn a_redelivery_is_handled_once() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    let opened = world.forge.last_webhook();
    pr.planned();
    pr.says("author", "/unlock");
    let command = world.forge.last_webhook();

    let under_a_new_id = Webhook { delivery: "another".into(), ..command.clone() };
    for again in [opened, command, under_a_new_id] {
        assert_eq!(world.forge.deliver(&again).to_string(), "200 known already");
    }
    pr.assert_silence();
}
