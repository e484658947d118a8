//! What Atlantis's flags do.

use std::process::Command;

use crate::support::{APP, Certificate, DATA, PROD, World, atlantis_yaml, eventually, file, outcome, root};

fn projects() -> crate::support::Files {
    atlantis_yaml("allowed_regexp_prefixes: [dev-]\nprojects:\n- {name: dev-app, dir: live/dev/app}\n- {name: dev-data, dir: live/dev/data}").and(root(DATA, "v1"))
}

#[test]
fn a_flag_with_no_meaning_here_gets_one_warning() {
    let world = World::builder()
        .flag("--checkout-depth=5")
        .env("ATLANTIS_HIDE_PREV_PLAN_COMMENTS", "true")
        .env("ATLANTIS_REDIS_DB", "0")
        .start();
    let warnings: Vec<_> = world
        .bot()
        .logged("has no effect")
        .iter()
        .map(|entry| entry["message"].as_str().unwrap().split(' ').next().unwrap().to_owned())
        .collect();
    assert_eq!(warnings, ["--checkout-depth", "--hide-prev-plan-comments"]);
}

#[test]
fn a_server_with_a_name_of_its_own_answers_only_to_that() {
    let world = World::builder().flag("--executable-name=staging").flag("--disable-autoplan").start();
    let pr = world.open(root(APP, "v2"));
    for others in ["/plan", "atlantis plan"] {
        pr.comment("author", others);
    }
    pr.says("author", "staging help").assert_contains("`staging plan");
    pr.says("author", "@bot plan").assert_contains("comment `staging apply`");
}

#[test]
fn commands_can_be_narrowed() {
    let flags =
        ["--disable-apply-all", "--restrict-file-list", "--blocked-extra-args=-destroy", "--allow-commands=plan,apply"];
    let world =
        flags.into_iter().fold(World::builder().with(root(DATA, "v1")), |builder, flag| builder.flag(flag)).start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply").assert_contains("applies only what is named");
    pr.says("author", &format!("/plan -d {DATA}")).assert_contains("no root here matches");
    pr.says("author", "/plan -- -destroy").assert_contains("--blocked-extra-args");
    pr.says("author", "/unlock").assert_contains("does not allow `unlock`");
    assert_eq!(pr.says("author", "/apply -e dev").roots(), [APP]);
}

#[test]
fn a_regex_or_a_glob_names_several_roots() {
    let world = World::builder().flag("--enable-regexp-cmd").with(projects()).start();
    let pr = world.open(file("notes.txt", ""));
    pr.says("author", "/plan -p .*").assert_contains("Start it with one of `dev-`");
    for both in ["/plan -p dev-.*", "/plan -d 'live/*/*'"] {
        assert_eq!(pr.says("author", both).roots(), ["dev-app: live/dev/app", "dev-data: live/dev/data"]);
    }
}

#[test]
fn labels_hold_back_autoplan_and_unlock() {
    let world = World::builder().flag("--disable-autoplan-label=wait").flag("--disable-unlock-label=wait").start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.set_labels(&["Wait"]);
    pr.push("author", root(APP, "v3"));
    pr.says("author", "/unlock").assert_contains("because of the label `wait`");
    pr.set_labels(&[]);
    pr.planned().assert_contains("v3");
}

#[test]
fn each_root_gets_statuses_on_request() {
    let world = World::builder().flag("--project-statuses").with(projects()).start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")));
    pr.assert_status("plan: dev-app", "success: 1 to add");
    pr.says("author", "/apply -p dev-app");
    pr.assert_status("apply: dev-app", "success: 1 root applied or without changes");
    pr.assert_status("apply: dev-data", "pending: Not applied yet");
}

#[test]
fn parallel_apply_runs_one_requests_roots_together_and_prod_still_last() {
    let world = World::builder().with(atlantis_yaml("parallel_apply: true")).start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")).and(root(PROD, "v2")));
    let running = world.begin_apply(&pr);
    eventually("both run at once", || world.journal().len() == 2);
    assert!(!world.read("journal").contains(PROD));
    drop(running);
    assert_eq!(pr.reply().roots(), [APP, DATA, PROD]);
}

#[test]
fn autoplan_modules_outranks_when_modified() {
    let main = atlantis_yaml("projects: [{dir: live/dev/app, autoplan: {when_modified: ['*.tf']}}]")
        .and(file("live/dev/app/disk.tf", r#"module "disk" { source = "../../../modules/disk" }"#))
        .and(file("modules/disk/main.tf", ""));
    let world = World::builder().flag("--autoplan-modules").with(main).start();
    assert_eq!(world.open(file("modules/disk/main.tf", "locals {}")).planned().roots(), [APP]);
}

#[test]
fn private_modules_are_fetched_only_if_the_server_allows_it() {
    for (flag, result) in [("--write-git-creds=false", "❌ **Plan failed**"), ("--write-git-creds", "1 to add")] {
        let world =
            World::builder().flag(flag).env("GIT_TERMINAL_PROMPT", "0").with(file("modules/disk/main.tf", "")).start();
        let call = format!("module \"disk\" {{ source = \"git::{}/acme/infra.git//modules/disk\" }}", world.forge.url);
        let pr = world.open(file("live/dev/app/disk.tf", call));
        assert_eq!(pr.planned().assert_lacks(world.forge.token()).results(), format!("{APP}: {result}"));
    }
}

#[test]
fn the_token_file_is_read_again_when_it_changes() {
    let world = World::builder()
        .env("PLANGATE_GH_TOKEN", "")
        .server_files(file("token", "an-old-token\n"))
        .flag("--gh-token-file=token")
        .start();
    let pr = world.open(root(APP, "v2"));
    eventually("the old token is refused", || world.bot().log().contains("401 Unauthorized"));
    std::fs::write(world.path("token"), format!("\u{feff}{}\r\n", world.forge.token())).unwrap();
    assert_eq!(pr.planned().roots(), [APP]);
}

#[test]
fn with_a_certificate_the_server_serves_https() {
    let Certificate { chain, key } = Certificate::self_signed();
    let files = file("chain.pem", chain).and(file("key.pem", key)).and(file("flags.yaml", "ssl-cert-file: chain.pem"));
    let world = World::builder().server_files(files).flag("--config=flags.yaml").flag("--ssl-key-file=key.pem").start();
    let url = format!("{}/healthz", world.bot().url().replace("http:", "https:"));
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", &url, "--cacert"])
        .arg(world.path("chain.pem"));
    assert_eq!(outcome(&mut curl), r#"{"status":"ok"}"#);
}
