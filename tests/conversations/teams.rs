//! Which team may give which command.

use serde_json::json;

use crate::support::{APP, DATA, Gitea, World, file, root};

const SCRIPT: &str = r#"echo "$* as $USER_NAME in $REPO_REL_PATH" >>$WORLD/asked
[ -z "$REPO_ROOT" ] || [ -f "$REPO_ROOT/$REPO_REL_PATH/main.tf" ] || exit 1
case "$1 $REPO_REL_PATH $*" in
  plan*|*/sre*|"apply  "*|"apply live/dev/app "*) echo pass ;;
  *) echo fail ;;
esac"#;
const RULES: &str = "team_authz: {command: sh, args: [$WORLD/authz]}";

#[test]
fn the_allowlist_gives_each_team_its_commands_and_a_push_needs_plan() {
    let world = World::builder().flag("--gh-team-allowlist=Site Reliability:*, dev.eu:plan").start();
    world.forge.set_team("site-reliability", &["maintainer"]);
    let pr = world.open(root(APP, "v2"));
    pr.says("author", "/plan").assert_contains("no team of `author` has the permission `plan`");

    world.forge.set_team("dev-eu", &["author"]);
    pr.push("author", root(APP, "v3"));
    pr.planned();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("no team of `author` has the permission `apply`");
    pr.says("maintainer", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v3"]);
}

#[test]
fn a_script_is_asked_about_the_command_and_then_each_root() {
    let world = World::builder().server_files(file("authz", SCRIPT)).repos(RULES).start();
    for team in ["dba", "oncall", "sre"] {
        world.forge.set_team(team, &["maintainer"]);
    }
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")));
    pr.says("author", "/apply").assert_contains("has the permission `apply` for `live/dev/data`");
    world.assert_nothing_applied();
    assert_eq!(pr.says("author", &format!("/apply -d {APP}")).roots(), [APP]);
    world.forge.fail_graphql_once("RATE_LIMITED");
    assert_eq!(pr.says("maintainer", "/apply").roots(), [DATA]);
    assert!(
        world.read("asked").contains("apply acme/infra acme/dba acme/oncall acme/sre as maintainer in live/dev/data\n")
    );
}

#[test]
fn gitea_tells_the_script_a_persons_teams() {
    let gitea = Gitea::new_repository();
    gitea.add_team("sre", json!({ "repo.code": "write", "repo.pulls": "write" }), &["author", "bot"]);
    let expected = format!("plan {0}/infra {0}/sre as author in \n", gitea.organization());
    let world = World::builder().server_files(file("authz", SCRIPT)).repos(RULES).start_with(gitea);
    assert_eq!(world.open(root(APP, "v2")).planned().roots(), [APP]);
    assert_eq!(world.read("asked"), expected);
}

#[test]
fn on_gitea_a_teams_name_keeps_its_dots() {
    let gitea = Gitea::new_repository();
    gitea.add_team("ops.prod", json!({ "repo.code": "write" }), &["author", "bot"]);
    gitea.add_team("ops-prod", json!({ "repo.code": "write" }), &["reviewer", "bot"]);
    let world = World::builder().flag("--gh-team-allowlist=Ops.Prod:*").start_with(gitea);
    let pr = world.open(root(APP, "v2"));
    assert_eq!(pr.planned().roots(), [APP]);
    pr.says("reviewer", "/plan").assert_contains("no team of `reviewer` has the permission `plan`");
}

#[test]
fn a_listed_bot_gives_its_commands_and_approves_nothing() {
    let flags = World::builder().flag("--gh-bot-allowlist=renovate:plan,deployer[bot]:*");
    let world = flags.flag("--gh-team-allowlist=dev:plan").start();
    world.forge.set_team("dev", &["author"]);
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    assert_eq!(pr.says("renovate[bot]", "/plan").roots(), [APP]);
    pr.says("renovate", "/plan").assert_contains("has no write access");
    for (bot, command) in [("renovate[bot]", "/apply"), ("other[bot]", "/plan")] {
        pr.says(bot, command).assert_contains("have the operator add it to `--gh-bot-allowlist`");
    }

    pr.approved_by("deployer[bot]");
    pr.says("renovate[bot]", "/approve")
        .assert_contains("The approval of `renovate[bot]` does not count: a bot cannot approve");
    pr.says("deployer[bot]", "/apply").assert_contains("The approval of `deployer[bot]` does not count");
    pr.approved_by("reviewer");
    pr.says("deployer[bot]", "/apply").assert_contains("Applied");
}
