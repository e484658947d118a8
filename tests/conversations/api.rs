//! Atlantis's API.

use serde_json::{Value, json};

use crate::support::{APP, Answer, Builder, PROD, World, atlantis_yaml, eventually, file, root};

const SECRET: &str = "the-secret-of-the-api";

fn with_api() -> Builder {
    World::builder().env("ATLANTIS_API_SECRET", SECRET)
}

fn request_body(reference: &str, dir: &str) -> Value {
    json!({ "Repository": "acme/infra", "Ref": reference, "Type": "Github", "Paths": [{ "Directory": dir }] })
}

#[track_caller]
fn assert_answer(answer: &Answer, status: u16, words: &str) {
    assert!(answer.status == status && answer.body.contains(words), "expected {status} with {words:?}, got {answer}");
}

#[test]
fn the_api_is_off_without_its_secret_and_refuses_a_wrong_token() {
    let (off, on) = (World::start(), with_api().start());
    for (route, body) in [
        ("/api/plan", request_body("main", APP)),
        ("/api/apply", request_body("main", APP)),
        ("/api/locks", Value::Null),
    ] {
        assert_answer(&off.call_api(route, "", body.clone()), 503, "--api-secret");
        assert_answer(&on.call_api(route, "", body.clone()), 401, "X-Atlantis-Token");
        assert_answer(&on.call_api(route, &SECRET[1..], body), 401, "X-Atlantis-Token");
    }
    assert_eq!(off.get_from_bot("/readyz").json(), json!({ "status": "ok" }));
    assert_eq!(off.get_from_bot("/status").json()["in_progress_operations"], 0);
}

#[test]
fn a_branch_is_planned_and_applied_and_the_audit_trail_has_it() {
    let world = with_api().with(atlantis_yaml("projects: [{name: app, dir: live/dev/app}]")).start();
    let by_name = json!({ "repository": "acme/infra", "ref": "main", "type": "github", "projects": ["app"], "PR": 0 });
    let planned = world.call_api("/api/plan", SECRET, by_name.clone()).json()["ProjectResults"][0].take();
    assert_eq!(json!([planned["Command"], planned["RepoRelDir"], planned["ProjectName"]]), json!([1, APP, "app"]));
    assert!(planned["PlanSuccess"]["TerraformOutput"].as_str().unwrap().contains("1 to add"));
    world.assert_nothing_applied();

    assert_answer(&world.call_api("/api/apply", SECRET, by_name.clone()), 200, "Apply complete!");
    assert_answer(&world.call_api("/api/apply", SECRET, by_name), 200, "No changes");
    assert_eq!(world.journal(), ["live/dev/app v1"]);
    assert!(world.run_cli(&["audit"]).contains(r#""event":"apply_finished""#));
}

#[test]
fn the_api_never_applies_in_a_protected_environment() {
    let world = with_api().with(root(PROD, "v1")).start();
    assert_answer(&world.call_api("/api/plan", SECRET, request_body("main", PROD)), 200, "1 to add");
    assert_answer(
        &world.call_api("/api/apply", SECRET, request_body("main", PROD)),
        500,
        "never applies in a protected environment",
    );
    world.assert_nothing_applied();
}

#[test]
fn an_api_request_that_names_a_pull_request_needs_its_approval_and_takes_its_hold() {
    let world = with_api().start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let apply = |reference: &str| {
        let mut request_body = request_body(reference, APP);
        request_body["PR"] = pr.number.into();
        world.call_api("/api/apply", SECRET, request_body)
    };
    assert_answer(&apply(&pr.head()), 500, "needs 1 approval");
    pr.approved_by("reviewer");
    assert_answer(&apply("main"), 500, "its approvals do not count");
    assert_eq!(world.call_api("/api/locks", SECRET, Value::Null).json(), json!({ "Locks": null }));

    assert_answer(&apply(&pr.head()), 200, "Apply complete!");
    let lock = world.call_api("/api/locks", SECRET, Value::Null).json()["Locks"][0].take();
    assert_eq!(json!([lock["PullID"], lock["ProjectRepoPath"], lock["Workspace"]]), json!(["1", APP, "default"]));
}

#[test]
fn an_apply_waits_for_a_pull_requests_hold_and_never_undoes_it_unseen() {
    let world = with_api().start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply").assert_contains("Applied");
    let call = world.call_api_meanwhile("/api/apply", SECRET, request_body("main", APP));
    eventually("the call has planned", || world.run_cli(&["audit"]).matches("apply_requested").count() == 2);
    assert!(!call.is_finished());

    pr.merge(crate::support::Merge::Squash);
    assert_answer(&call.join().unwrap(), 200, "No changes");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_commit_that_the_base_has_overtaken_is_not_applied() {
    let world = with_api().start();
    world.push("author", "old", file("notes.txt", ""));
    world.push("maintainer", "main", root(APP, "v2"));
    assert_answer(
        &world.call_api("/api/apply", SECRET, request_body("old", APP)),
        500,
        "The base branch has changed what this root reads",
    );
    world.assert_nothing_applied();
}

#[test]
fn an_invalid_api_request_gets_the_reason() {
    let world = with_api().with(file("broken/main.tf", "resource {")).start();
    let with = |key: &str, value: Value| {
        let mut request_body = request_body("main", APP);
        request_body[key] = value;
        world.call_api("/api/plan", SECRET, request_body)
    };
    assert_answer(&with("Type", "Gitlab".into()), 400, "Type must be");
    assert_answer(&with("Repository", "acme/other".into()), 403, "--repo-allowlist");
    assert_answer(&with("Ref", "nowhere".into()), 400, "no branch, tag or commit nowhere");
    assert_answer(&with("Paths", json!([])), 400, "give Projects or Paths");
    assert_answer(&with("Paths", json!([{ "Directory": "../up" }])), 400, "inside the repository");
    assert_answer(&with("Projects", json!(["typo"])), 400, "no root matches -p typo");
    assert_answer(&with("Paths", json!([{ "Directory": "broken" }])), 500, r#""Error":"#);
}

#[test]
fn what_the_api_applies_for_a_pull_request_is_recorded_on_that_pull_request() {
    let world = with_api().start();
    let pr = world.open_approved(root(APP, "v2"));
    let mut request_body = request_body(&pr.head(), APP);
    request_body["PR"] = pr.number.into();
    assert_answer(&world.call_api("/api/apply", SECRET, request_body.clone()), 200, "Apply complete!");
    pr.close();
    pr.reply().assert_contains("closed with changes that are applied and not merged");
    assert_answer(&world.call_api("/api/apply", SECRET, request_body), 400, "the pull request is closed");
}

#[test]
fn a_push_ends_an_api_request_that_waits_for_its_pull_request() {
    let world = with_api().start();
    let holder = world.open_approved(root(APP, "v2"));
    holder.says("author", "/apply").assert_contains("Applied");
    let pr = world.open_approved(root(APP, "v3"));
    let mut request_body = request_body(&pr.head(), APP);
    request_body["PR"] = pr.number.into();
    let call = world.call_api_meanwhile("/api/apply", SECRET, request_body);
    eventually("the call waits", || world.run_cli(&["audit"]).matches("apply_requested").count() == 2);
    pr.push("author", root(APP, "v4"));
    pr.planned();

    holder.says("author", "/unlock");
    assert_answer(&call.join().unwrap(), 500, "The pull request has");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}
