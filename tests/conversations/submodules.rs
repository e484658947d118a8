//! Submodules are checked out at their pinned commits, and the bot's token goes only to those that are listed.

use crate::support::{APP, DATA, Fault, Files, GitHub, World, app_reading, eventually, file, gitlink, root, submodule};

const SITE: &str = "live/dev/app/site";

fn page(text: &str) -> Files {
    file("page", text)
}

#[test]
fn nested_submodules_are_planned_and_applied_at_their_pins_on_gitea() {
    let world = World::builder().start_on_gitea();
    let inner = world.publish(&world.forge.add_private_repository("inner"), page("inner"));
    let outer_remote = world.forge.add_private_repository("outer");
    let scp_style = format!("git@127.0.0.1:{}/inner.git", world.forge.organization());
    let outer = world.publish(&outer_remote, page("pinned").and(submodule("inner", &scp_style, &inner)));
    world.publish(&outer_remote, page("later"));
    world.push("maintainer", "main", submodule(SITE, "../outer.git", &outer));

    let pr = world.open_approved(app_reading(&["site/page", "site/inner/page"]));
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app pinned-inner"]);
}

#[test]
fn a_submodule_is_fetched_once_and_git_sees_it_as_clean() {
    let hook = "git submodule update --init --recursive && git status --short >$WORLD/seen && git submodule status >>$WORLD/seen";
    let rules = format!("repos: [{{id: /.*/, pre_workflow_hooks: [run: '{hook}']}}]");
    let world = World::builder().repos(&rules).flag("--fail-on-pre-workflow-hook-error").start();
    let commit = world.publish(&world.forge.add_repository("acme/library"), page("pinned"));
    world.push("maintainer", "main", submodule(SITE, "ssh://git@127.0.0.1:2222/acme/library.git", &commit));

    let pr = world.open_approved(app_reading(&["site/page"]));
    assert!(world.read("seen").starts_with(&format!(" {commit} {SITE}")), "{}", world.read("seen"));
    let requests = world.forge.git_requests("/acme/library.git").len();
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.forge.git_requests("/acme/library.git").len(), requests);

    pr.push("author", gitlink(SITE, &world.publish(&world.forge.add_repository("acme/library"), page("moved"))));
    pr.planned().assert_lacks("Plan failed");
    std::fs::remove_dir_all(world.path("data/mirrors/127.0.0.1/acme/infra.git/submodules")).unwrap();
    pr.says("author", "/plan").assert_lacks("Plan failed");
}

#[test]
fn what_a_plan_writes_in_a_submodule_is_there_for_its_apply() {
    let write =
        r#"if [ "$1" = init ] && [ ! -e site/made ]; then printf edited >site/page; printf made >site/made; fi"#;
    let world = World::builder().before_the_engine(write).start();
    let commit = world.publish(&world.forge.add_repository("acme/library"), page("pinned"));
    world.push("maintainer", "main", submodule(SITE, "../library", &commit));
    world.open_approved(app_reading(&["site/page", "site/made"])).says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app edited-made"]);
}

#[test]
fn a_submodule_that_only_a_pull_request_lists_gets_no_token_and_fails_only_its_root() {
    let world = World::start();
    let commit = world.publish(&world.forge.add_repository("acme/library"), page("private"));
    let pr = world.open(submodule(SITE, "../library.git", &commit).and(root(APP, "v2")).and(root(DATA, "v2")));
    let reply = pr.planned();
    assert_eq!(reply.results(), "live/dev/app: ❌ **Plan failed**\nlive/dev/data: 1 to add");
    reply.assert_contains("live/dev/app/site is a submodule").assert_contains("--submodule-allowlist");
    assert!(world.forge.git_requests("/acme/library.git").iter().all(|request| !request.has_credentials));
}

#[test]
fn the_server_can_list_a_submodule_or_lift_the_listing() {
    for flag in ["--submodule-allowlist=127.0.0.1/acme/lib*", "--write-git-creds"] {
        let world = World::builder().flag(flag).start();
        let commit = world.publish(&world.forge.add_repository("acme/library"), page("private"));
        let pr = world.open(submodule(SITE, "../library.git", &commit).and(app_reading(&["site/page"])));
        assert_eq!(pr.planned().roots(), [APP], "{flag}");
    }
}

#[test]
fn a_pull_request_cannot_list_a_repository_through_another_commit_of_a_submodule() {
    let world = World::start();
    let library = world.forge.add_repository("acme/library");
    world.push("maintainer", "main", submodule(SITE, "../library.git", &world.publish(&library, page("pinned"))));
    let secret = world.publish(&world.forge.add_repository("acme/secret"), page("private"));
    let reaching = world.publish(&library, submodule("inner", "../secret.git", &secret));
    world.open(gitlink(SITE, &reaching).and(root(APP, "v2"))).planned().assert_contains("site/inner is a submodule");
    assert!(world.forge.git_requests("/acme/secret.git").iter().all(|request| !request.has_credentials));
}

#[test]
fn a_cached_submodule_is_out_of_reach_once_it_is_no_longer_listed() {
    let search = r#"[ "$1" != plan ] || { cat ../../../vendor/page; cat "$WORLD"/data/checkouts/*/repo/vendor/page
        for mirror in "$WORLD"/data/mirrors/*/*/*/submodules/*; do git --git-dir="$mirror" cat-file --batch --batch-all-objects; done
        } >"$WORLD/found" 2>/dev/null"#;
    let world = World::builder().before_the_engine(search).start();
    let commit = world.publish(&world.forge.add_repository("acme/library"), page("private-text"));
    world.push("maintainer", "main", submodule("vendor", "../library.git", &commit));
    world.open(root(APP, "v2")).planned();
    assert!(world.read("found").contains("private-text"));

    world.push("maintainer", "main", file(".gitmodules", ""));
    let pr = world.open(submodule("vendor", "../library.git", &commit).and(root(APP, "v3")));
    assert_eq!(pr.planned().roots(), [APP]);
    assert!(!world.read("found").contains("private-text"));
}

#[test]
fn another_host_gets_no_credentials_and_its_outage_is_a_failure() {
    let world = World::builder().flag("--write-git-creds").start();
    std::fs::write(world.path("home/.netrc"), "default login someone password of-the-machine\n").unwrap();
    let other = GitHub::start_in(&world.path("other-host"));
    let [public, private] = ["public/library", "acme/library"].map(|name| {
        let commit = world.publish(&other.add_repository(name), page(name));
        submodule(SITE, &format!("{}/{name}.git", other.url), &commit).and(app_reading(&["site/page"]))
    });
    other.inject(Fault::Outage);
    let pr = world.open(public);
    pr.planned().assert_contains("That host gets no credentials");
    other.recover();
    assert_eq!(pr.says("author", "/plan").roots(), [APP]);

    world.open(private).planned().assert_contains("That host gets no credentials");
    assert!(other.git_requests("/").iter().all(|request| !request.has_credentials));
}

#[test]
fn gitmodules_can_name_no_local_path_and_no_program() {
    let world = World::start();
    let local = world.forge.add_repository("acme/library");
    let commit = world.publish(&local, page("from-the-disk"));
    for url in [local.clone(), format!("file://{local}"), "ext::touch $WORLD/ran".to_owned()] {
        let pr = world.open(submodule(SITE, &url, &commit).and(root(APP, "v2")));
        pr.planned().assert_contains("whose URL is a local path, or has a transport that is not allowed");
    }
    world.open(gitlink(SITE, &commit).and(root(APP, "v2"))).planned().assert_contains("no URL in .gitmodules");
    assert!(!world.path("ran").exists());
}

#[test]
fn an_outage_of_the_forge_delays_a_plan_and_a_missing_commit_fails_it() {
    let world = World::start();
    let commit = world.publish(&world.forge.add_repository("acme/library"), page("pinned"));
    world.push("maintainer", "main", submodule(SITE, "../library.git", &commit));
    world.forge.inject(Fault::OutageOf("/library.git/"));
    let pr = world.open(app_reading(&["site/page"]));
    eventually("the bot has tried", || world.forge.failed_requests() > 0);
    world.forge.recover();
    assert_eq!(pr.planned().roots(), [APP]);

    pr.push("author", gitlink(SITE, &"1".repeat(40)));
    pr.planned().assert_contains("Push its pinned commit to 127.0.0.1/acme/library");
}

#[test]
fn an_apply_does_not_start_without_a_submodule_that_its_plan_had() {
    let world = World::start();
    let library = world.forge.add_repository("acme/library");
    world.push("maintainer", "main", submodule(SITE, "../library.git", &world.publish(&library, page("pinned"))));
    let pr = world.open_approved(root(APP, "v2"));
    for gone in [library.into(), world.path("data/mirrors/127.0.0.1/acme/infra.git/submodules")] {
        std::fs::remove_dir_all(gone).unwrap();
    }
    pr.says("author", "/apply").assert_contains("live/dev/app/site is a submodule that could not be fetched");
    world.assert_nothing_applied();
}
