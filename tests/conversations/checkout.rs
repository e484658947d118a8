//! Every run has the whole tree at its root's own path, and nothing that another run wrote.

use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    APP, DATA, Files, Merge, PullRequest, World, atlantis_yaml, eventually, file, large_file, poll, root, symlink,
};

/// A file keeps its inode and its change time only in a checkout that is reused.
const RECORD_CHECKOUT: &str = "stat -c '%i %z' ../../../untouched >>$WORLD/checkouts";

/// [`APP`] runs its `step.sh` before each plan and each apply.
fn world_with(files: Files) -> World {
    let steps = atlantis_yaml(&format!(
        "projects: [{{dir: {APP}, workflow: own}}, {{dir: {DATA}}}]
workflows: {{own: {{plan: {{steps: [run: sh -e step.sh, init, plan]}}, apply: {{steps: [run: sh -e step.sh, apply]}}}}}}"
    ));
    World::builder()
        .with_custom_workflows()
        .with(steps.and(root(DATA, "v1")).and(file("untouched", "")).and(files))
        .start()
}

fn step(script: &str) -> Files {
    file(format!("{APP}/step.sh"), format!("{RECORD_CHECKOUT}\n{script}\n"))
}

#[track_caller]
fn planned(world: &World, files: Files) -> PullRequest<'_> {
    let pr = world.open(files);
    pr.planned().assert_lacks("Plan failed");
    eventually("the run's folder is gone", || world.path("data/work").read_dir().unwrap().next().is_none());
    pr
}

fn claimed_runs(world: &World) -> u64 {
    world.get_from_bot("/status").json()["in_progress_operations"].as_u64().unwrap()
}

fn reused_the_checkout(world: &World) -> bool {
    let noted = world.read("checkouts");
    noted.lines().next_back() == noted.lines().nth_back(1)
}

/// Plans both in turn until the second plan reuses the first plan's checkout. Retries are needed because a stray
/// process of another test can keep a checkout out of the pool.
#[track_caller]
fn plan_in_one_checkout(world: &World, first: &Files, second: &Files) {
    let is_reused = |_| {
        planned(world, first.clone());
        planned(world, second.clone());
        reused_the_checkout(world)
    };
    assert!((0..10).any(is_reused), "no checkout was reused");
}

#[test]
fn a_step_finds_a_clean_clone_with_its_remote_and_both_branches() {
    let world = world_with(file("teams/payments.tfvars", ""));
    world.push("maintainer", "release", file("of-the-release", ""));
    let script = "test -e ../../../teams/payments.tfvars
        { git status --short; git remote get-url origin; git branch --remotes
          git diff --name-only origin/$BASE_BRANCH_NAME...HEAD; git diff --name-only origin/main origin/release
        } >$WORLD/seen";
    world.open_into("release", step(script)).planned().assert_lacks("Plan failed");
    let expected = format!(
        "{}/acme/infra.git\n  origin/HEAD -> origin/main\n  origin/main\n  origin/release\n{APP}/step.sh\nof-the-release\n",
        world.forge.url
    );
    assert_eq!(world.read("seen"), expected);
}

#[test]
fn nothing_that_a_run_wrote_is_in_the_pool_or_reaches_the_next_run() {
    let tracked =
        ["same-size", "mode", "linked", "gone", "folder/file", "replaced/file"].map(|name| file(name, "clean"));
    let world = world_with(tracked.into_iter().fold(file(".gitignore", "*.ignored\n"), Files::and));
    let litter = step(
        "cd ../../..
        touch -r same-size was; printf $((1000 + 234))5 >same-size; touch -r was same-size
        chmod +x mode; chmod 701 folder; ln linked twin; rm gone; rm -r replaced; ln -s folder replaced
        mkdir -p empty/below; echo 123$((40 + 5)) | tee stray.auto.tfvars secret.ignored .git/note >/dev/null
        git config core.fsmonitor 'touch $WORLD/hooked'; git -c core.fsmonitor= update-index --assume-unchanged same-size",
    );
    let inspect = step(
        "cd ../../..
        { find . -path ./.git -prune -o -printf '%p %y %m %n\\n' | sort; cat same-size; ls .git; cat .git/config
          git status --short --ignored; git ls-files -v; } >$WORLD/seen",
    );
    planned(&world, inspect.clone());
    let in_a_new_checkout = world.read("seen");

    planned(&world, litter.clone());
    for path in world.files_in("data/checkouts") {
        let is_the_runs = std::fs::read(&path).unwrap().starts_with(b"12345") || path.ends_with("terraform.tfstate");
        assert!(!is_the_runs, "{} is in the pool", path.display());
    }
    plan_in_one_checkout(&world, &litter, &inspect);
    assert_eq!(world.read("seen"), in_a_new_checkout);
    assert!(!world.path("hooked").exists(), "the server has run git in a .git that a run had written");
}

#[test]
fn another_pull_requests_files_and_attributes_are_gone_from_a_reused_checkout() {
    let world = world_with(file("notes.txt", "line\n"));
    let inspect = step("test ! -e ../../../only; od -An -c ../../../notes.txt | tr -d ' ' >$WORLD/seen");
    plan_in_one_checkout(&world, &step("rm -r ../../../only/in").and(file("only/in/one", "")), &inspect);

    planned(&world, inspect.clone().and(file(".gitattributes", "*.txt eol=crlf\n")));
    assert_eq!(world.read("seen"), "line\\r\\n\n");
    planned(&world, inspect);
    assert_eq!(world.read("seen"), "line\\n\n");
}

#[test]
fn a_reused_checkout_follows_files_that_become_folders_or_links() {
    let world = world_with(file("kept", ""));
    let list =
        step("cd ../../..; { git status --short --ignored; find shape -printf '%p %y\\n' | sort; } >$WORLD/seen");
    let shapes = [
        (file("shape", ""), "shape f\n"),
        (file("shape/below/file", ""), "shape d\nshape/below d\nshape/below/file f\n"),
        (symlink("shape", "kept"), "shape l\n"),
    ];
    for (from, to) in [(0, 1), (1, 2), (2, 1), (1, 0)] {
        plan_in_one_checkout(
            &world,
            &list.clone().and(shapes[from].0.clone()),
            &list.clone().and(shapes[to].0.clone()),
        );
        assert_eq!(world.read("seen"), shapes[to].1);
    }
}

#[test]
fn a_large_repositorys_apply_gets_a_checkout_that_was_written_before_and_that_no_plan_has_had() {
    let many = (0..1000).map(|number| file(format!("many/{}/{number}", number % 100), ""));
    let world = world_with(many.fold(step(""), Files::and));
    let in_the_pool = || {
        let pooled = world.path("data/checkouts").read_dir().into_iter().flatten().flatten();
        let files = pooled.filter_map(|folder| folder.path().join("repo/untouched").metadata().ok());
        files.map(|file| format!("{} ", file.ino())).collect::<Vec<_>>()
    };
    // A stray process of another test can keep a checkout out of the pool.
    let is_prepared = |attempt: usize| {
        let pr = world.open_approved(root(APP, &format!("v{attempt}0")));
        let noted = world.read("checkouts");
        let unused = || in_the_pool().into_iter().find(|inode| !noted.lines().any(|line| line.starts_with(inode)));
        let spare = poll(unused);
        pr.says("author", "/apply").assert_contains("Applied");
        pr.merge(Merge::Commit);
        spare.is_some_and(|inode| world.read("checkouts").lines().next_back().unwrap().starts_with(&inode))
    };
    assert!((1..4).any(is_prepared), "no apply has got a spare checkout");
}

#[test]
fn git_asks_the_forge_again_only_for_a_large_push() {
    let world = World::start();
    planned(&world, root(APP, "v2"));
    let fetches = || world.forge.git_requests("/info/refs").len();
    for (more, expected) in [(file("small.md", ""), 1), (large_file(), 2)] {
        let count = |attempt| {
            let (before, release) = (fetches(), format!("v3.{attempt}"));
            world.open(root(APP, &release).and(more.clone())).planned().assert_contains(&release);
            fetches() - before
        };
        // A poll may ask the forge meanwhile, so a count that is too high gets another attempt.
        assert_eq!((0..3).map(count).find(|count| *count <= expected), Some(expected));
    }
}

#[test]
fn a_pool_that_is_damaged_or_deleted_is_made_again() {
    let world = world_with(file("notes.txt", "clean"));
    let inspect = step("test $(cat ../../../notes.txt) = clean");
    eventually("a checkout is in the pool", || {
        planned(&world, inspect.clone());
        !world.files_in("data/checkouts").is_empty()
    });
    world.files_in("data/checkouts").iter().for_each(|path| std::fs::write(path, "dirty").unwrap());
    planned(&world, inspect.clone());
    std::fs::remove_dir_all(world.path("data/checkouts")).unwrap();
    planned(&world, inspect);
}

#[test]
fn a_daemon_ends_with_its_run_or_else_keeps_the_checkout_out_of_the_pool() {
    let world = world_with(file("notes.txt", "clean"));
    let daemon = |launcher: &str| {
        step(&format!(
            "rm -f $WORLD/daemon; cd /
            {launcher} setsid sh -c 'echo $$ >$WORLD/daemon; exec sleep 600' >/dev/null 2>&1 &
            while [ ! -s $WORLD/daemon ]; do sleep 0.05; done"
        ))
    };
    let is_alive =
        || std::fs::read(format!("/proc/{}/cmdline", world.read("daemon").trim())).is_ok_and(|line| !line.is_empty());
    planned(&world, daemon(""));
    assert!(!is_alive());

    // With no environment, no open file and another working directory, nothing links this daemon to its run.
    planned(&world, daemon("env -i"));
    let pooled = world.files_in("data/checkouts");
    kill_process(Pid::from_raw(world.read("daemon").trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert!(pooled.is_empty(), "{pooled:?}");
}

#[test]
fn an_apply_has_a_new_checkout_at_the_path_of_every_plan() {
    let world = world_with(step("pwd >>$WORLD/paths"));
    let path = file(format!("{APP}/path.tf"), "resource \"terraform_data\" \"path\" { input = abspath(path.module) }");
    let pr = planned(&world, path);
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied: 2 added");
    assert!(!reused_the_checkout(&world));

    pr.says("author", "/plan").assert_contains("No changes");
    let paths = world.read("paths");
    assert_eq!(paths.lines().collect::<Vec<_>>(), [paths.lines().next().unwrap(); 3]);
}

#[test]
fn applies_share_a_checkout_only_within_one_command_and_environment() {
    let world = World::builder().without_approvals().with(file("untouched", "")).start();
    let noting = |dir: &str, release| {
        let note = format!(
            "stat -c '{dir} %i %y' ../../../untouched >>$WORLD/checkouts; test ! -e ../../../litter && touch ../../../litter"
        );
        root(dir, release).replacing("command = \"", &format!("command = \"{note} && "))
    };
    // A stray process of another test can keep a checkout out of the pool.
    let is_reused = |attempt: usize| {
        let dirs = ["dev/a", "dev/b", "stage/a"].map(|name| format!("live/{name}{attempt}"));
        let pr = world.open(noting(&dirs[0], "v1").and(noting(&dirs[1], "v1")).and(noting(&dirs[2], "v1")));
        pr.planned();
        pr.says("author", "/apply");
        pr.assert_success("apply");
        let noted = world.read("checkouts");
        let checkout_of = |dir: &String| noted.lines().find_map(|line| line.strip_prefix(dir.as_str())).unwrap();
        let count = |dir| noted.matches(checkout_of(dir)).count();
        assert_eq!(count(&dirs[2]), 1, "{noted}");
        assert!(count(&dirs[0]) <= 2, "{noted}");
        checkout_of(&dirs[0]) == checkout_of(&dirs[1])
    };
    assert!((0..10).any(is_reused), "no checkout was reused");
}

#[test]
fn runs_of_one_root_never_overlap_and_a_waiting_run_can_be_stopped() {
    let world = World::start();
    let hold = world.hold_plans();
    let first = world.open(root(APP, "first"));
    world.wait_for_a_held_plan();
    let (second, third) = (world.open(root(APP, "second")), world.open(root(APP, "third")));
    eventually("all three are claimed", || claimed_runs(&world) == 3);
    third.says_meanwhile("author", "/cancel", "Cancelled the runs");
    assert_eq!(third.planned().results(), "live/dev/app: Stopped");
    eventually("the third has stopped waiting", || claimed_runs(&world) == 2);
    assert_eq!(world.path("data/work").read_dir().unwrap().count(), 1);

    drop(hold);
    for (pr, release) in [(first, "first"), (second, "second")] {
        pr.planned().assert_contains(&format!("\"{release}\""));
    }
}

#[test]
fn waiting_for_the_checkout_does_not_count_towards_the_plan_timeout() {
    let stuck_if_told = r#"while [ "$1" = plan ] && [ -e stuck ]; do touch "$WORLD/held-a-plan"; sleep 0.05; done"#;
    let world = World::builder().flag("--plan-timeout=8s").before_the_engine(stuck_if_told).start();
    let stuck = [(); 2].map(|()| {
        let pr = world.open(root(APP, "v2").and(file(format!("{APP}/stuck"), "")));
        world.wait_for_a_held_plan();
        pr
    });
    let waiting = world.open(root(APP, "v3"));
    stuck.iter().for_each(|pr| _ = pr.planned().assert_contains("The plan was stopped after"));
    waiting.planned().assert_contains("1 to add");
}

#[test]
fn an_apply_that_outlives_the_server_keeps_its_folder() {
    let world = World::builder().environments(&["{name: dev, dirs: [live/dev/**], exclusive: state}"]).start();
    let pr = world.open_approved(root(APP, "v2"));
    let hold = world.begin_apply(&pr);
    world.restart_bot();

    // This project has another name and another state, so the queue lets its plan start. Only its folder is the same.
    let project = atlantis_yaml(&format!("projects: [{{name: other, dir: {APP}}}]"));
    let other = world.open(project.and(root(APP, "v3").replacing("terraform.tfstate", "other.tfstate")));
    eventually("both are claimed", || claimed_runs(&world) == 2);
    drop(hold);
    pr.reply().assert_contains("Applied: 1 added");
    other.planned().assert_contains("1 to add");
}
