//! What follows an apply apart from its comment: Slack, HTTP webhooks and post-workflow hooks. Slack is a stand-in.

use serde_json::json;

use crate::support::{APP, DATA, Web, World, eventually, failure_in, file, root};

#[test]
fn subscribers_are_notified_of_each_apply_even_after_an_outage() {
    let (web, slack) = (Web::start(), Web::start());
    web.serve("/applies", "");
    web.fail_once(503);
    slack.serve("/chat.postMessage", r#"{"ok": false, "error": "internal_error"}"#);
    let config = format!(
        "slack-token: xoxb-for-tests\nslack-url: {}\nwebhook-http-headers: '{{\"X-Key\": [\"k\"]}}'\nwebhooks:
- {{event: apply, kind: http, url: '{1}/applies', branch-regex: ^main$}}
- {{event: apply, kind: http, url: '{1}/others', workspace-regex: ^prod$}}
- {{event: apply, kind: slack, channel: ops}}",
        slack.url, web.url
    );
    let world = World::builder().server_files(file("config.yaml", config)).flag("--config=config.yaml").start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply").assert_contains("Applied");
    eventually("both are tried again", || web.received("").len() == 2 && slack.received("").len() >= 2);

    let (told, posted) = (&web.received("/applies")[1], &slack.received("")[1]);
    let facts =
        ["/Directory", "/Success", "/User/Username", "/Pull/Num", "/Repo/FullName"].map(|path| told.body.pointer(path));
    assert_eq!(json!(facts), json!([APP, true, "author", 1, "acme/infra"]));
    assert!(told.headers["x-key"] == "k" && !told.body.to_string().contains(world.forge.token()));
    let text = "The apply of `live/dev/app` succeeded in <https://github.test/acme/infra/pull/1|acme/infra#1>, asked for by `author`.";
    assert_eq!(posted.body, json!({ "channel": "ops", "text": text }));
    assert_eq!(posted.headers["authorization"], "Bearer xoxb-for-tests");
}

#[test]
fn post_workflow_hooks_run_once_for_each_command_and_know_of_errors() {
    let hook = "{run: 'test -d live && echo $COMMAND_NAME $COMMAND_HAS_ERRORS >>$WORLD/hooks'}";
    let world = World::builder().repos(&format!("repos: [{{id: /.*/, post_workflow_hooks: [{hook}]}}]")).start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")).and(failure_in(APP)));
    eventually("the plan's hook has run", || world.read("hooks") == "plan false\n");
    pr.says("author", "/apply").assert_contains("Apply failed");
    eventually("the apply's hook has run", || world.read("hooks") == "plan false\napply true\n");
}
