//! Checks on a root's code, with the real tools.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, file, in_app, on_both_engines, outcome, plangate, root};

const UNUSED: &str = "variable \"unused\" {\n  type = string\n  default = \"\"\n}\n";
const ONE_RULE: &str =
    "config {\n  disabled_by_default = true\n}\nrule \"terraform_unused_declarations\" {\n  enabled = true\n}\n";

#[test]
fn both_scanners_find_a_public_bucket_whatever_the_pull_request_tells_them() {
    let world = World::builder().with_checks("{trivy: block, checkov: block}").with_providers().start_on_gitea();
    let bucket = "#trivy:ignore:*\nresource \"aws_s3_bucket\" \"site\" {\n  acl = \"public-read\"\n}\n";
    let access = "resource \"aws_s3_bucket_public_access_block\" \"site\" {\n  #checkov:skip=CKV_AWS_53:trust me\n  block_public_acls = false\n}\n";
    let settings =
        in_app(".trivyignore", "AWS-0092\nAVD-AWS-0092\n").and(in_app(".checkov.yaml", "skip-check: [CKV_AWS_53]\n"));
    let pr = world.open(in_app("bucket.tf", &[bucket, access].concat()).and(settings));

    let reply = pr.checked();
    let link = format!("/infra/src/commit/{}/live/dev/app/bucket.tf#L", pr.head());
    for rule in ["`AWS-0092` `aws_s3_bucket.site`", "`CKV_AWS_53` `aws_s3_bucket_public_access_block.site`"] {
        let row = reply.in_full().lines().find(|line| line.contains(rule));
        assert!(
            row.is_some_and(|row| row.contains(" blocks** ") && row.contains(&link)),
            "{rule} in {}",
            reply.in_full()
        );
    }
    pr.assert_status("checks", "failure: 1 root blocked: see the comment");
}

#[test]
fn a_blocking_check_stops_the_apply_and_takes_its_settings_from_the_base() {
    let world = World::builder().with_checks("{tflint: block, fmt: warn}").with(file(".tflint.hcl", ONE_RULE)).start();
    let own_settings = in_app(".tflint.hcl", "config {\n  disabled_by_default = true\n}\n");
    let pr = world.open(in_app("more.tf", &format!("# tflint-ignore: all\n{UNUSED}")).and(own_settings));
    let reply = pr.checked();
    assert_snapshot!(reply.checks().replace(&world.forge.url, "").replace(&pr.head(), "HEAD"), @r#"
    | Check | Severity | Where | Finding |
    |---|---|---|---|
    | **`tflint` blocks** | warning | [`live/dev/app/more.tf:2`](/acme/infra/blob/HEAD/live/dev/app/more.tf#L2) | `terraform_unused_declarations` `variable "unused" is declared but not used` |
    | `fmt` | warning | [`live/dev/app/more.tf`](/acme/infra/blob/HEAD/live/dev/app/more.tf) | `It is not formatted: run tofu fmt or terraform fmt.` |
    "#);

    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("The check `tflint` blocks this apply");
    world.assert_nothing_applied();

    // An exception that has been reviewed and merged counts.
    world.push("maintainer", "main", in_app("more.tf", &format!("# tflint-ignore: all\n{UNUSED}")));
    pr.comment("author", "/plan");
    pr.checked().assert_contains("1 finding");
    pr.assert_status("checks", "success: No check blocks the apply");
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_check_that_only_warns_uses_the_pull_requests_settings() {
    let world = World::builder().with_checks("{tflint: warn}").with(file(".tflint.hcl", ONE_RULE)).start();
    world.open(in_app("more.tf", &format!("# tflint-ignore: all\n{UNUSED}"))).checked().assert_contains("passed");
}

#[test]
fn the_engines_own_checks_point_at_their_lines() {
    on_both_engines(|engine| {
        let test = "run \"release\" {\n  command = plan\n\n  assert {\n    condition     = var.release == \"v1\"\n    error_message = \"Not v1.\"\n  }\n}\n";
        let module = file("modules/disk/main.tf", "locals {\n a=1\n}\n")
            .and(in_app("disk.tf", "module \"disk\" {\n  source = \"../../../modules/disk\"\n}\n"));
        let world = World::builder()
            .with_checks("{validate: block, test: block, fmt: block}")
            .engine(engine)
            .with(in_app("app.tftest.hcl", test))
            .start();
        let broken = file(format!("{DATA}/main.tf"), "\noutput \"a\" {\n  value = var.missing\n}\n");
        let reply = world.open(root(APP, "v2").and(module).and(broken)).checked();
        for words in [
            "[`live/dev/app/app.tftest.hcl:5`]",
            "`Not v1.`",
            "[`live/dev/data/main.tf:3`]",
            "[`modules/disk/main.tf`]",
        ] {
            reply.assert_contains(words);
        }
    });
}

#[test]
fn a_slow_check_delays_no_comment_and_its_apply_waits_for_it() {
    let sarif = r#"{"runs": [{"results": [{"ruleId": "own-1", "level": "note", "message": {"text": "<b>@team</b> a|b"},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": "main.tf"}, "region": {"startLine": 2}}}]}]}]}"#;
    let run = "while [ ! -e $WORLD/go ]; do sleep 0.05; done; cat $WORLD/own.sarif";
    let world = World::builder()
        .with_checks(&format!("{{own: {{mode: block, run: '{run}'}}}}"))
        .server_files(file("own.sarif", sarif))
        .start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.assert_status("plan", "success: 1 root planned");
    pr.assert_status("checks", "pending: Not finished yet");
    pr.says("author", "/apply").assert_contains("The check `own` has no result yet");

    std::fs::write(world.path("go"), "").unwrap();
    pr.assert_status("checks", "success: No check blocks the apply");
    assert!(pr.comment_number(0).in_full().contains("`own-1` `<b>@team</b> a¦b`"));
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_blocking_check_that_is_turned_on_later_needs_a_new_plan() {
    let world = World::builder().with_checks("{}").start();
    let pr = world.open_approved(root(APP, "v2"));
    std::fs::write(world.path("repos.yaml"), "repos: [{id: /.*/, checks: {validate: block}}]").unwrap();
    world.restart_bot();
    pr.says("author", "/apply").assert_contains("`/plan` if it was stopped or was turned on after the plan");

    pr.says("author", "/plan");
    pr.assert_status("checks", "success: No check blocks the apply");
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_check_that_is_missing_crashes_or_prints_nonsense_does_not_pass() {
    let checks = r#"{infracost: block, crash: {mode: block, run: 'echo ''{"runs": [{"results": []}]}''; exit 1'}, chat: {mode: block, run: echo All good}}"#;
    let world = World::builder().with_checks(checks).start();
    let pr = world.open(root(APP, "v2"));
    pr.checked()
        .assert_contains("There is no infracost on the server's PATH")
        .assert_contains("All good")
        .assert_contains("exited with code 1");
    pr.approved_by("reviewer");
    let refusal = pr.says("author", "/apply");
    ["infracost", "crash", "chat"]
        .iter()
        .for_each(|name| _ = refusal.assert_contains(&format!("The check `{name}` could not run")));
    world.assert_nothing_applied();
}

#[test]
fn an_apply_on_merge_waits_for_the_checks() {
    let run = r#"while [ ! -e $WORLD/go ]; do sleep 0.05; done; echo ''{"runs": [{"results": []}]}''"#;
    let world = World::builder()
        .environments(&[&format!("{{name: dev, apply: on_merge, checks: {{own: {{mode: block, run: '{run}'}}}}}}")])
        .start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.merge(crate::support::Merge::Commit);
    pr.assert_silence();
    std::fs::write(world.path("go"), "").unwrap();
    pr.reply().assert_contains("Applied");
}

#[test]
fn a_wrong_check_guard_or_schedule_is_refused_with_its_line() {
    let home = tempfile::tempdir().unwrap();
    let judge = |entry: &str| {
        std::fs::write(
            home.path().join("repos.yaml"),
            format!("repos:\n- id: /.*/\n  environments:\n  - name: dev\n    {entry}\n"),
        )
        .unwrap();
        outcome(plangate(home.path()).args(["validate", "--repo-config=repos.yaml"]))
    };
    let entries = [
        "checks: {tfsec: block}",
        "checks: {fmt: true}",
        "checks: {fmt: off, TFLint: Warn}",
        "guards: [{destroy: [a], max_changes: 1}]",
        "drift: {schedule: nightly}",
        "drift: {schedule: 0 0 30 2 *}",
    ];
    assert_snapshot!(entries.map(judge).concat(), @r#"
    exit 1: plangate: repos.yaml:5: tfsec is not a check: write one of fmt, tflint, trivy, checkov, conftest, infracost, validate, test, or give it a `run` that prints SARIF
    exit 1: plangate: repos.yaml:5: the check fmt must be off, warn or block
    repos.yaml is valid.
    exit 1: plangate: repos.yaml:5: a guard takes one of destroy, max_changes and max_monthly_cost: give each a `-` of its own
    exit 1: plangate: repos.yaml:5: "nightly" is not a schedule, such as "0 3 * * *": Invalid pattern: Pattern must have between 5 and 7 fields.
    exit 1: plangate: repos.yaml:5: the schedule "0 0 30 2 *" never comes: fix its day and month
    "#);
}

#[test]
fn a_tool_that_cannot_read_the_code_does_not_pass_it() {
    let world = World::builder().with_checks("{tflint: block}").start();
    let pr = world.open(file("live/dev/app/more.tofu", "variable \"unused\" { default = 1 }"));
    pr.checked().assert_contains("blocked by `tflint`").assert_contains("cannot read .tofu files");
}
