//! Each run's own home directory and `TMPDIR`.

use insta::assert_snapshot;

use crate::support::{APP, Builder, DATA, World, eventually, file, root};

fn with_scripts(plan: &str, apply: &str) -> Builder {
    let steps =
        "{plan: {steps: [run: sh $WORLD/plan.sh, init, plan]}, apply: {steps: [run: sh $WORLD/apply.sh, apply]}}";
    let scripts = file("plan.sh", plan).and(file("apply.sh", apply));
    World::builder().server_files(scripts).repos(&format!("workflows: {{default: {steps}}}"))
}

#[test]
fn the_cluster_that_one_plan_chooses_reaches_no_other_run() {
    let plan = "cat ~/.kube/config >>$WORLD/seen; echo $REPO_REL_DIR | tee ~/.kube/config >~/chosen";
    let apply = "cat ~/.kube/config >>$WORLD/seen; ls ~ >>$WORLD/seen; echo apply >~/.kube/config";
    let world = with_scripts(plan, apply).server_files(file("home/.kube/config", "server\n")).start();
    let first = world.open_approved(root(APP, "v2"));
    assert_eq!(world.open(root(DATA, "v2")).planned().roots(), [DATA]);
    first.says("author", "/apply").assert_contains("Applied");

    assert_eq!(world.read("seen"), "server\n".repeat(3));
    assert_eq!((world.read("home/.kube/config").as_str(), world.files_in("home").len()), ("server\n", 1));
    world.wait_for_cleanup();
}

#[test]
fn only_an_apply_can_write_to_the_real_home_and_to_path() {
    let probe = file(
        "probe.sh",
        r#"for dir in "$HOME" $WORLD/home $WORLD/bin; do
             if touch "$dir/left-by-$1" 2>/dev/null; then printf 'yes '; else printf 'no '; fi
           done >$WORLD/$1; echo pass"#,
    );
    let repos = "team_authz: {command: sh, args: [$WORLD/probe.sh, authz]}
repos: [{id: /.*/, pre_workflow_hooks: [{run: sh $WORLD/probe.sh hook}]}]
workflows: {default: {plan: {steps: [run: sh $WORLD/probe.sh plan, init, plan]}, apply: {steps: [run: sh $WORLD/probe.sh apply, apply]}}}";
    let world = World::builder().server_files(probe).repos(repos).start();
    world.open_approved(root(APP, "v2")).says("author", "/apply").assert_contains("Applied");
    let results = ["authz", "hook", "plan", "apply"].map(|run| format!("{run}: {}", world.read(run).trim_end()));
    assert_snapshot!(results.join("\n"), @"
    authz: yes no no
    hook: yes no no
    plan: yes no no
    apply: yes yes yes
    ");
}

#[test]
fn runs_share_the_folders_that_the_flag_names() {
    let plan = "echo plan >>~/.cache/tool/shared; echo plan >>~/.cache/own; touch $WORLD/bin/installed";
    let apply = "cat ~/.cache/tool/shared ~/.cache/own >$WORLD/seen || true";
    let world = with_scripts(plan, apply).env("PLANGATE_WRITABLE_DIRS", "$WORLD,~/.cache/tool,$WORLD/bin").start();
    world.open_approved(root(APP, "v2")).says("author", "/apply").assert_contains("Applied");
    assert_eq!([world.read("seen"), world.read("home/.cache/tool/shared")], ["plan\n"; 2]);
    assert!(world.path("bin/installed").exists());

    let (is_content, report) = world.doctor(&["--writable-dirs=data/work"]);
    assert!(!is_content && report.contains("one of the server's own files: name another folder"), "{report}");
}

#[test]
fn runs_share_the_whole_home_if_the_flag_names_it() {
    let world = with_scripts("echo plan >~/new", "").env("PLANGATE_WRITABLE_DIRS", "$WORLD,~").start();
    assert_eq!(world.open(root(APP, "v2")).planned().roots(), [APP]);
    assert_eq!(world.read("home/new"), "plan\n");
}

#[test]
fn a_token_that_is_renewed_during_an_apply_reaches_it_unless_the_apply_has_written_its_own() {
    let apply = "echo own >~/.a-token; touch $WORLD/waiting
        for try in $(seq 600); do grep -q renewed ~/.b-token && break; sleep 0.1; done
        cat ~/.a-token ~/.b-token >$WORLD/seen";
    let tokens = ["home/.a-token", "home/.b-token"];
    let world =
        with_scripts("", apply).server_files(file(tokens[0], "first\n").and(file(tokens[1], "first\n"))).start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.comment("author", "/apply");
    eventually("the apply runs", || world.path("waiting").exists());
    tokens.iter().for_each(|name| std::fs::write(world.path(name), "renewed\n").unwrap());
    pr.reply().assert_contains("Applied");
    assert_eq!(world.read("seen"), "own\nrenewed\n");
}

#[test]
fn under_a_long_data_directory_providers_start_and_nothing_is_left_even_across_a_restart() {
    let data = format!("data/{}", "x".repeat(120));
    let plan = "setsid sleep 600 >/dev/null 2>&1 & echo $! >$WORLD/daemon
        rm $(dirname $(dirname $TMPDIR)) 2>$WORLD/refusal; mktemp";
    let world = with_scripts(plan, "mktemp").with_providers().flag(format!("--data-dir={data}")).start();
    let code = r#"terraform {
      required_providers { null = { source = "registry.terraform.io/hashicorp/null" } }
    }
    resource "null_resource" "name" {}"#;
    let provider = file(format!("{APP}/null.tf"), code);
    let pr = world.open_approved(root(APP, "v2").and(provider));
    assert!(world.read("refusal").contains("Permission denied"));
    let daemon = format!("/proc/{}/cwd", world.read("daemon").trim());
    eventually("the plan's daemon is killed", || std::fs::read_link(&daemon).is_err());

    let hold = world.begin_apply(&pr);
    world.restart_bot();
    drop(hold);
    pr.reply().assert_contains("Applied");
    eventually("the run's folder is gone", || world.files_in(&format!("{data}/work")).is_empty());
}
