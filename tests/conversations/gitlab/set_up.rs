//! Webhooks, `doctor`, the pages, checkouts, and one server on all three forges.

use jiff::Timestamp;
use serde_json::json;

use crate::support::{
    APP, Browser, DATA, Forge, GitHub, Gitea, PullRequest, WEBHOOK_SECRET, WorkingCopy, World, app_reading, file,
    location, root, submodule,
};

#[test]
fn only_a_wrong_token_is_refused() {
    let world = World::builder().without_approvals().start_on_gitlab();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let note = |more: (&str, serde_json::Value)| {
        let mut attributes = json!({ "id": 99, "note": "/apply", "created_at": "2030-01-01T00:00:00.000Z" });
        attributes[more.0] = more.1;
        json!({ "object_kind": "note", "user": { "id": 1, "username": "author" }, "merge_request": { "iid": 1 }, "object_attributes": attributes })
    };
    let command = note(("action", "create".into()));
    let mut elsewhere = command.clone();
    elsewhere["project"] = json!({ "id": 8, "path_with_namespace": "acme/other" });
    let status = |payload, token| world.forge.deliver(payload, token).unwrap().status;
    assert_eq!(status(&command, "wrong"), 401);
    let ignored = [
        note(("action", "update".into())),
        note(("internal", true.into())),
        elsewhere,
        json!({ "object_kind": "emoji" }),
    ];
    assert_eq!(ignored.each_ref().map(|payload| status(payload, WEBHOOK_SECRET)), [200; 4]);
    pr.assert_silence();

    // The group's webhook and the project's both report a note.
    assert_eq!([&command; 2].map(|payload| status(payload, WEBHOOK_SECRET)), [200; 2]);
    pr.reply().assert_contains("Applied");
    pr.assert_silence();
}

#[test]
fn doctor_checks_the_token_the_role_and_the_webhook() {
    let world = World::builder().flag("--atlantis-url=https://plangate.test").start_on_gitlab();
    let hook = json!({
        "url": "https://plangate.test/events", "alert_status": "executable",
        "push_events": true, "merge_requests_events": true, "note_events": true, "pipeline_events": false,
    });
    let assert_fails = |words: &str| {
        let (has_passed, output) = world.doctor(&[]);
        assert!(!has_passed && output.contains(words), "{output}");
    };
    world.forge.records().hooks.push(hook);
    assert_fails("have it send Pipeline events");
    world.forge.records().roles.insert("bot".into(), 20);
    assert_fails("give the bot the role Developer");
    world.forge.records().token["scopes"] = json!(["read_api"]);
    assert_fails("a token with the scope api");
    world.forge.records().token["expires_at"] = Timestamp::now().strftime("%F").to_string().into();
    assert_fails("replace it now");
}

#[test]
fn the_pages_of_a_nested_project_open_for_those_who_may_read_its_code() {
    let builder = World::builder().flag("--atlantis-url=https://plangate.test").flag("--web-client-id=pages");
    let world = builder.env("PLANGATE_WEB_CLIENT_SECRET", "the-secret-of-the-client").start_on_gitlab();
    let pr = world.open(root(APP, "v2"));
    let page = "/pulls/localhost/acme/platform/infra/1";
    pr.planned().assert_contains(&format!("(https://plangate.test{page})"));
    for (login, status) in [("reader", 200), ("guest", 404)] {
        let mut browser = Browser::default();
        let (entrance, query) = browser.begin_sign_in(&world);
        assert!(entrance.starts_with(&format!("{}/oauth/authorize?", world.forge.url)) && query["scope"] == "read_api");
        location(&browser.get(&format!("{}/auth/callback?code={login}&state={}", world.bot().url(), query["state"])));
        let answer = browser.get(&format!("{}{page}", world.bot().url()));
        assert_eq!((answer.status, answer.body.contains("acme/platform/infra!1")), (status, status == 200), "{answer}");
    }
}

#[test]
fn a_checkout_has_submodules_and_lfs_files_and_a_finding_links_to_the_code() {
    let rules = "repos: [{id: /.*/, apply_requirements: [], checks: {fmt: warn}}]";
    let world = World::builder().repos(rules).start_on_gitlab();
    let commit = world.publish(&world.forge.add_project("acme/shared/site/pages"), file("page", "pinned"));
    world.push("maintainer", "main", submodule("live/dev/app/site", "../../shared/site/pages.git", &commit));
    let bundle = file("live/dev/app/bundle.zip", world.forge.store_in_lfs("large"));
    let reader = app_reading(&["site/page", "bundle.zip"]);
    let untidy = file("live/dev/app/untidy.tf", "locals {\na=1\n}\n");
    let pr = world.open(file(".gitattributes", "*.zip filter=lfs -text\n").and(bundle).and(reader).and(untidy));
    pr.checked().assert_contains(&format!(
        "({}/acme/platform/infra/-/blob/{}/live/dev/app/untidy.tf",
        world.forge.url,
        pr.head()
    ));
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app pinned-large"]);
}

#[test]
fn one_server_serves_all_three_forges_and_a_hold_counts_on_each() {
    let folder = tempfile::tempdir().unwrap();
    let (github, gitea) = (GitHub::start_on("127.0.0.2", folder.path()), Gitea::new_repository());
    let settings = github.bot_settings().into_iter().chain(gitea.bot_settings());
    let builder =
        settings.fold(World::builder().without_approvals(), |builder, (name, value)| builder.env(name, &value));
    let world = builder.env("PLANGATE_REPO_ALLOWLIST", "*").start_on_gitlab();
    let on_gitlab = world.open(root(APP, "v2"));
    on_gitlab.planned();
    on_gitlab.says("author", "/apply").assert_contains("Applied");

    fn open<'a, F: Forge>(
        forge: &'a F,
        copy: &'a WorkingCopy,
        url: &str,
        (branch, dir): (&str, &str),
    ) -> PullRequest<'a, F> {
        forge.send_webhooks_to(&format!("{url}/events"));
        copy.git(&["push", &forge.remote("maintainer"), "main"]);
        copy.push(forge, "author", branch, &root(dir, "v3"));
        PullRequest::new(forge, copy, forge.open(branch, "main"), branch.to_owned())
    }
    let (copy, url) = (world.working_copy(), world.bot().url());
    open(&github, copy, &url, ("on-github", APP))
        .planned()
        .assert_contains("Another repository's pull request has applied here");
    assert_eq!(open(&gitea, copy, &url, ("on-gitea", DATA)).planned().roots(), [DATA]);
}
