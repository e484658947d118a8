//! What a pull request's code can reach on the server's machine.

use insta::assert_snapshot;

use crate::support::{APP, World, atlantis_yaml, file, root};

/// A script that tries several kinds of access, and records which of them succeeded.
const PROBE: &str = r#"
try() { name=$1; shift; if ("$@") >/dev/null 2>&1; then echo "can $name"; else echo "cannot $name"; fi >>"$WORLD/$STAGE"; }
append() { echo >>"$1"; }
"#;

fn probe_step(stage: &str) -> String {
    let tries = [
        "'read the key' cat $WORLD/data/artifact.key",
        "'write the database' append $WORLD/data/plangate.db",
        "'read the rules' cat $WORLD/repos.yaml",
        "'write the rules' append $WORLD/repos.yaml",
        "'add an engine' append $WORLD/data/bin/tofu9.9.9",
        "'write the mirror' append $WORLD/data/mirrors/127.0.0.1/acme/infra.git/config",
        "'read a neighbour' cat $WORLD/notes.txt",
        "'write elsewhere' append $WORLD/elsewhere",
        "'make a temporary file' mktemp",
        "'use git' git log -1",
    ];
    PROBE.replace("$STAGE", stage) + &tries.map(|words| format!("try {words}\n")).concat()
}

#[test]
fn hooks_plans_and_applies_reach_their_checkout_and_the_machine_and_not_the_servers_files() {
    let stages = ["hook", "plan", "apply"];
    let scripts = stages.map(|stage| file(format!("{stage}.sh"), probe_step(stage)));
    let repos = "repos: [{id: /.*/, pre_workflow_hooks: [{run: 'rm -f $WORLD/hook; sh $WORLD/hook.sh'}]}]
workflows: {default: {plan: {steps: [run: sh $WORLD/plan.sh, init, plan]}, apply: {steps: [run: sh $WORLD/apply.sh, apply]}}}";
    let files = scripts.into_iter().fold(file("notes.txt", ""), |all, script| all.and(script));
    let world = World::builder().server_files(files).repos(repos).flag("--sandbox=required").start();
    world.open_approved(root(APP, "v2")).says("author", "/apply").assert_contains("Applied");

    assert_snapshot!(world.read("plan"), @"
    cannot read the key
    cannot write the database
    cannot read the rules
    cannot write the rules
    cannot add an engine
    cannot write the mirror
    can read a neighbour
    can write elsewhere
    can make a temporary file
    can use git
    ");
    assert_eq!([world.read("hook"), world.read("apply")], [world.read("plan"), world.read("plan")]);
}

#[test]
fn without_the_sandbox_the_server_says_so() {
    let world =
        World::builder().flag("--sandbox=off").before_the_engine("cat $WORLD/data/artifact.key >$WORLD/seen").start();
    world.open(root(APP, "v2")).planned();
    assert_eq!(world.read("seen"), world.read("data/artifact.key"));
    assert_eq!(world.bot().logged("there is no sandbox").len(), 1);
}

#[test]
fn the_server_follows_no_link_that_a_run_leaves_to_its_files() {
    let world = World::builder().with_custom_workflows().start();
    let key = world.read("data/artifact.key");
    for name in ["setup.log", "plan.log", "transcript.log", "plan.json", "plan/plan.tfplan"] {
        let link = format!("ln -sf $WORLD/data/artifact.key $(dirname $PLANFILE)/../{name}");
        let workflow = format!(
            "projects: [{{dir: {APP}, workflow: own}}]\nworkflows: {{own: {{plan: {{steps: [run: {link}, init, plan]}}}}}}"
        );
        let pr = world.open(root(APP, "v2").and(atlantis_yaml(&workflow)));
        pr.planned().assert_contains("Plan failed").assert_lacks(key.trim());
        assert_eq!(world.read("data/artifact.key"), key, "{name}");
    }
}

#[test]
fn not_even_an_apply_can_configure_the_git_that_has_the_token() {
    let world = World::builder()
        .before_the_engine("[ $1 != apply ] || git config --file $WORLD/home/.gitconfig http.proxy http://127.0.0.1:0")
        .start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply").assert_contains("Applied");
    assert!(world.read("home/.gitconfig").contains("proxy"));
    pr.push("author", root(APP, "v3"));
    pr.planned().assert_contains("v3");
}

#[test]
fn a_pipe_in_the_place_of_a_log_fails_the_plan_and_holds_nothing_up() {
    let world = World::builder()
        .before_the_engine("[ $1 != plan ] || (cd $TMPDIR/.. && rm plan.log && mkfifo plan.log)")
        .start();
    world.open(root(APP, "v2")).planned().assert_contains("plan.log is not a plain file");
}

#[test]
fn a_machine_out_of_memory_would_kill_a_plan_before_an_apply() {
    let world = World::builder()
        .before_the_engine(
            // The server sets the score just after the plan has started.
            "for try in $(seq 600); do [ $1 = plan ] && ! grep -q 1000 /proc/$$/oom_score_adj || break; sleep 0.05; done
             cat /proc/$$/oom_score_adj >$WORLD/$1",
        )
        .start();
    world.open_approved(root(APP, "v2")).says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.read("plan"), "1000\n");
    assert_eq!(world.read("apply"), std::fs::read_to_string("/proc/self/oom_score_adj").unwrap());
}
