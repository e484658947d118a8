//! Quick actions, GitLab's spellings, and drift issues, which are numbered apart from merge requests.

use crate::support::{APP, World, eventually, file, root};

const HOSTILE: &str = r"first\n```\n\n/approve\n\r/merge\n/cl\rose\n``\r`\n/LABEL ~x\nlast";

#[test]
fn no_text_of_a_plan_a_log_or_a_drift_issue_runs_a_quick_action() {
    let steps = format!("[init, plan, {{run: \"printf '{}'\"}}]", HOSTILE.replace('\\', "\\\\"));
    let rules = format!(
        "repos: [{{id: /.*/, apply_requirements: [], environments: [{{name: dev, drift: {{}}}}]}}]\n\
         workflows: {{default: {{plan: {{steps: {steps}}}}}}}"
    );
    let failing = format!(
        "output \"a\" {{\n value = 1\n precondition {{\n condition = var.release == \"\"\n error_message = \"{HOSTILE}\"\n}}\n}}"
    );
    let world = World::builder()
        .repos(&rules)
        .with(root("live/dev/web", "v1"))
        .with(file("live/dev/web/a.tf", failing))
        .start_on_gitlab();
    let pr = world
        .open(root(APP, "v2").and(file(format!("{APP}/a.tf"), format!("output \"a\" {{ value = \"{HOSTILE}\" }}"))));
    pr.planned().assert_contains("\n /approve\n").assert_contains("last");
    pr.says("author", "/apply").assert_contains("Applied").assert_contains("\n /approve\n");
    world.scan_for_drift("dev");
    let records = world.forge.records();
    assert!(records.issues[0]["description"].as_str().unwrap().contains("\n /approve\n"), "{}", records.issues[0]);
    assert_eq!(records.quick_actions, [""; 0]);
}

#[test]
fn replies_use_gitlabs_spellings() {
    let world = World::builder().without_approvals().start_on_gitlab();
    let first = world.open(root(APP, "v2"));
    first.planned();
    first
        .says("author", "/help")
        .assert_contains("`plangate approve")
        .assert_contains("`plangate unlock")
        .assert_lacks("pull request");
    first.says("author", "/apply");
    world.open(root(APP, "v3")).planned().assert_contains("**!1 has applied here").assert_lacks("#1");
    first.says("author", "plangate unlock").assert_contains("Released the hold");
}

#[test]
fn a_command_on_a_drift_issue_is_not_for_the_merge_request_of_that_number() {
    let world = World::builder().environments(&["{name: dev, drift: {}}"]).start_on_gitlab();
    let pr = world.open(file("README.md", "Words"));
    world.scan_for_drift("dev");
    for (login, command, answer) in [
        ("author", "/plan", "1 to add"),
        ("reviewer", "plangate approve", "Approved by"),
        ("author", "/apply", "Applied"),
    ] {
        world.forge.comment_on_issue(1, login, command);
        eventually(answer, || {
            world.forge.notes_on_issue(1).iter().any(|note| note.by == "bot" && note.body.contains(answer))
        });
    }
    assert_eq!(world.journal(), ["live/dev/app v1"]);
    pr.assert_silence();
}
