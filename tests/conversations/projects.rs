//! The projects of an `atlantis.yaml`: which are planned, in what order they apply, and what the file may not say.

use insta::assert_snapshot;

use crate::support::{APP, DATA, PROD, World, atlantis_yaml, failure_in, file, root, symlink};

const WEB: &str = "live/dev/web";

#[test]
fn a_project_is_planned_and_applied_by_its_name() {
    let projects = atlantis_yaml("projects: [{name: app, dir: live/dev/app}, {name: data, dir: ./live/dev/data/}]");
    let world = World::builder().with(root(DATA, "v1").and(projects)).start();
    let pr = world.open(root(APP, "v2"));
    assert_eq!(pr.planned().roots(), ["app: live/dev/app"]);
    assert_eq!(pr.says("author", "/plan -p data").roots(), ["data: live/dev/data"]);
    assert_snapshot!(pr.says("author", "/plan -p date"), @"Nothing was done: no root here matches `-p date`. This pull request has `app: live/dev/app`, `data: live/dev/data`.");

    pr.approved_by("reviewer");
    pr.says("author", "atlantis apply -p data");
    assert_eq!(world.journal(), ["live/dev/data v1"]);
}

#[test]
fn each_workspace_has_its_own_variables_and_state() {
    let projects =
        atlantis_yaml("projects: [{dir: live/dev/app, workspace: blue}, {dir: live/dev/app, workspace: green}]");
    let blue = file("live/dev/app/env/blue.tfvars", r#"release = "for-blue""#);
    let world = World::builder().with(projects.and(blue)).start();
    let pr = world.open(root(APP, "v2"));
    assert_eq!(pr.planned().roots(), ["live/dev/app (blue)", "live/dev/app (green)"]);

    pr.approved_by("reviewer");
    pr.says("author", "/apply -w green");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/app for-blue"]);
    assert!(world.state("live/dev/app/blue").contains("for-blue"));
    assert!(world.state("live/dev/app/green").contains("v2"));
}

#[test]
fn a_glob_makes_a_project_of_each_directory_with_code() {
    let projects =
        atlantis_yaml("projects: [{dir: 'live/dev/*', autoplan: {when_modified: ['*.tf', '../shared.txt']}}]");
    let others = root(DATA, "v1").and(root(PROD, "v1")).and(file("live/dev/docs/README.md", "No code here"));
    let world = World::builder().with(projects.and(others)).start();

    assert_eq!(world.open(root(APP, "v2").and(root(PROD, "v2"))).planned().roots(), [APP]);
    assert_eq!(world.open(file("live/dev/shared.txt", "new")).planned().roots(), [APP, DATA]);
}

#[test]
fn when_modified_replaces_the_default_and_its_last_match_wins() {
    let projects = atlantis_yaml(
        "
projects:
- dir: live/dev/app
  autoplan:
    when_modified: ['../../../config', '!../../../config/**/*.md', '../../../config/banner.md']",
    );
    let world = World::builder().with(projects).start();

    let pr = world.open(root(APP, "v2").and(file("config/deep/notes.md", "excluded")));
    pr.assert_status("plan", "success: No root is affected");
    pr.assert_silence();
    for path in ["config/deep/size.json", "config/banner.md"] {
        assert_eq!(world.open(file(path, "1")).planned().roots(), [APP], "{path}");
    }
}

#[test]
fn a_project_without_autoplan_waits_to_be_asked() {
    let projects = atlantis_yaml("projects: [{dir: live/dev/app}, {dir: live/dev/data, autoplan: {enabled: false}}]");
    let world = World::builder().with(projects).start();
    let pr = world.open(root(APP, "v2").and(root(DATA, "v1")));
    assert_eq!(pr.planned().roots(), [APP]);
    pr.assert_status("plan", "pending: 1 root without a plan: comment /plan");

    assert_eq!(pr.says("author", "/plan").roots(), [APP, DATA]);
    pr.assert_status("plan", "success: 2 roots planned");
}

#[test]
fn branch_picks_the_projects_for_the_base() {
    let projects = atlantis_yaml(
        "
projects:
- {name: app, dir: live/dev/app, branch: /^main$/}
- {name: app, dir: live/dev/app, branch: /^release-/, workspace: next}",
    );
    let world = World::builder().with(projects).start();
    world.push("maintainer", "release-1", file("NOTES", "A release"));

    assert_eq!(world.open(root(APP, "v2")).planned().roots(), ["app: live/dev/app"]);
    assert_eq!(world.open_into("release-1", root(APP, "v2")).planned().roots(), ["app: live/dev/app (next)"]);
}

#[test]
fn autodiscover_decides_about_roots_that_are_not_listed() {
    let world = World::start();
    let open = |discovery: &str| {
        let projects = atlantis_yaml(&format!("projects: [{{dir: live/dev/app}}]\nautodiscover: {discovery}"));
        world.open(projects.and(root(APP, "v2")).and(root(DATA, "v1")).and(root(WEB, "v1")))
    };
    assert_eq!(open("{mode: enabled, ignore_paths: ['**/web']}").planned().roots(), [APP, DATA]);

    let auto = open("{mode: auto}");
    assert_eq!(auto.planned().roots(), [APP]);
    assert_eq!(auto.says("author", "/plan -d live/dev/web").roots(), [WEB]);

    let disabled = open("{mode: disabled}");
    assert_eq!(disabled.planned().roots(), [APP]);
    assert_snapshot!(disabled.says("author", "/plan -d live/dev/web"), @"Nothing was done: no root here matches `-d live/dev/web`. This pull request has `live/dev/app`.");
}

#[test]
fn depends_on_and_execution_order_group_order_the_applies() {
    // The reverse of both the file's order and the alphabet's.
    let projects = atlantis_yaml(
        "
projects:
- {name: app, dir: live/dev/app, execution_order_group: 2}
- {name: data, dir: live/dev/data, execution_order_group: 1, depends_on: [web]}
- {name: web, dir: live/dev/web, execution_order_group: 1}",
    );
    let world = World::builder().with(projects).start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")).and(root(WEB, "v2")));

    assert_snapshot!(pr.says("author", "/apply -p data"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `data: live/dev/data` | **Not applied** |

    - `web: live/dev/web` must be applied first, or skipped with `/skip`. Then comment `/apply`.
    ");
    world.assert_nothing_applied();

    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/web v2", "live/dev/data v2", "live/dev/app v2"]);
}

#[test]
fn a_failed_project_stops_those_that_depend_on_it() {
    let projects = atlantis_yaml(
        "projects: [{name: app, dir: live/dev/app, depends_on: [data]}, {name: data, dir: live/dev/data}]",
    );
    let world = World::builder().with(projects.and(root(DATA, "v1"))).start();
    let pr = world.open_approved(root(APP, "v2").and(failure_in(DATA)));

    assert_eq!(
        pr.says("author", "/apply").results(),
        "app: live/dev/app: Stopped\ndata: live/dev/data: **Apply failed**"
    );
    assert!(!world.journal().contains(&"live/dev/app v2".to_owned()));
}

#[test]
fn anchors_merge_keys_a_byte_order_mark_and_crlf_are_read() {
    let text = "\u{feff}version: 3
projects:
- &first
  name: app
  dir: live/dev/app
  workspace: blue
  autoplan:
    when_modified: [../../../VERSION]
- <<: *first
  name: data
  dir: live/dev/data
";
    let world = World::builder().with(root(DATA, "v1").and(file("atlantis.yaml", text.replace('\n', "\r\n")))).start();
    let pr = world.open(file("VERSION", "2"));
    assert_eq!(pr.planned().roots(), ["app: live/dev/app (blue)", "data: live/dev/data (blue)"]);
}

#[test]
fn an_invalid_file_gets_its_line_and_cause_and_nothing_runs() {
    let world = World::builder().before_the_engine("echo $1 >>$WORLD/ran").start();
    let pr = world.open(root(APP, "v2").and(atlantis_yaml("projects:\n- dir: live/dev/app\n  workspce: blue")));
    assert_snapshot!(pr.reply(), @"Nothing was planned. The configuration is wrong: ``atlantis.yaml:4: unknown field `workspce`: did you mean `workspace`?``. Fix it and push.");
    pr.assert_status("plan", "failure: Nothing could be planned: see the comment");
    pr.assert_status("apply", "pending: Not applied yet");
    pr.says("author", "/plan -d live/dev/app").assert_contains("atlantis.yaml:4: unknown field");

    for dir in ["../elsewhere", "live/../live/dev/app"] {
        pr.push("author", atlantis_yaml(&format!("projects:\n- dir: {dir}")));
        pr.reply().assert_contains("atlantis.yaml:3:").assert_contains("must be a path inside the repository");
        pr.assert_status("plan", "failure: Nothing could be planned: see the comment");
    }
    assert!(world.read("ran").lines().all(|command| command == "version"), "{}", world.read("ran"));

    pr.push("author", atlantis_yaml("projects:\n- dir: live/dev/app"));
    assert_eq!(pr.planned().roots(), [APP]);
    pr.assert_status("plan", "success: 1 root planned");
}

#[test]
fn a_pull_request_can_fix_a_file_that_is_broken_on_the_base() {
    let world = World::builder().with(atlantis_yaml("projects: [")).start();
    let pr = world.open_approved(root(APP, "v2").and(atlantis_yaml("projects: [{dir: live/dev/app}]")));
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_project_sets_only_what_allowed_overrides_lists_and_never_loosens_prod() {
    let world = World::builder().repos("repos: [{id: /.*/, allowed_overrides: [apply_requirements]}]").start();
    let pr = world.open(root(APP, "v2").and(atlantis_yaml("projects:\n- dir: live/dev/app\n  plan_requirements: []")));
    pr.reply().assert_contains("atlantis.yaml:4: a project may set plan_requirements only if");

    let loose = "projects: [{dir: live/dev/app, apply_requirements: []}, {dir: live/prod/app, apply_requirements: []}]";
    pr.push("author", root(PROD, "v2").and(atlantis_yaml(loose)));
    pr.planned();
    pr.says("author", "/apply").assert_contains("needs 1 approval");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_protected_root_keeps_the_requirements_that_the_default_branch_gives_it() {
    let strict = atlantis_yaml("projects: [{dir: live/prod/app, apply_requirements: [approved, mergeable]}]");
    let rules = "repos: [{id: /.*/, allowed_overrides: [apply_requirements]}]";
    let world = World::builder().repos(rules).with(root(PROD, "v1").and(strict)).start();
    world.forge.require_checks(&["ci"]);
    let pr = world.open_approved(root(PROD, "v2").and(atlantis_yaml("projects: [{dir: live/prod/app}]")));
    pr.report_check("ci", "failure");

    pr.says("author", "/apply").assert_contains("must be mergeable");
    world.assert_nothing_applied();
}

#[test]
fn rules_as_json_can_name_another_file() {
    let rules = r#"{"repos": [{"id": "/.*/", "repo_config_file": "ci/projects.yaml", "apply_requirements": []}]}"#;
    let named = file("ci/projects.yaml", "version: 3\nprojects: [{name: app, dir: live/dev/app}]");
    let builder = World::builder().flag(format!("--repo-config-json={rules}"));
    let world = builder.with(named.and(atlantis_yaml("this is not read: ["))).start();
    let pr = world.open(root(APP, "v2"));
    assert_eq!(pr.planned().roots(), ["app: live/dev/app"]);

    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_symlink_that_leaves_the_repository_is_refused() {
    let world = World::builder().server_files(file("outside/main.tf", "a secret")).start();
    let pr = world.open(symlink("live/dev/app/more.tf", "$WORLD/outside/main.tf"));
    pr.planned()
        .assert_contains("live/dev/app/more.tf is a symlink that leaves the repository")
        .assert_lacks("a secret");

    let pr = world.open(atlantis_yaml("projects: [{dir: away}]").and(symlink("away", "../../../../outside")));
    pr.planned().assert_contains("away is a symlink that leaves the repository").assert_lacks("a secret");

    let pr = world.open(symlink("atlantis.yaml", "$WORLD/outside/main.tf"));
    pr.reply().assert_contains("atlantis.yaml is a symlink that leaves the repository").assert_lacks("a secret");
}

#[test]
fn a_file_with_nearly_the_right_name_is_not_silently_ignored() {
    let world = World::start();
    let pr = world.open(file("Atlantis.yml", "version: 3").and(root(APP, "v2")));
    pr.reply().assert_contains("Atlantis.yml would be ignored: rename it to atlantis.yaml");
}

#[test]
fn a_pull_request_cannot_hide_its_change_to_a_protected_root() {
    let world = World::builder().with(root(PROD, "v1")).start();
    for (hiding, planned) in [
        ("projects: [{dir: live/prod/app, autoplan: {when_modified: []}}]", &[PROD][..]),
        ("projects: [{dir: live/dev/app}]", &[APP, PROD]),
    ] {
        assert_eq!(world.open(atlantis_yaml(hiding).and(root(PROD, "v2"))).planned().roots(), planned);
    }
}

#[test]
fn a_protected_project_that_is_taken_off_the_list_is_still_planned() {
    let world = World::builder()
        .with(atlantis_yaml("projects: [{dir: live/dev/app}, {name: it, dir: live/dev/app, workspace: prod}]"))
        .start();
    let pr = world.open(atlantis_yaml("projects: [{dir: live/dev/app}]").and(root(APP, "v2")));
    assert_eq!(pr.planned().roots(), ["it: live/dev/app (prod)", APP]);
}
