//! Checkouts have the content of files in Git LFS. A pull request's LFS settings can neither get the bot's token nor
//! run a program.

use crate::support::{
    APP, DATA, Fault, Files, GitHub, World, app_reading, eventually, file, lfs_pointer, root, submodule,
};

const INFRA: &str = "acme/infra";
const BUNDLE: &str = "live/dev/app/bundle.zip";

fn tracking_zips() -> Files {
    file(".gitattributes", "*.zip filter=lfs diff=lfs merge=lfs -text\n")
}

#[test]
fn what_git_lfs_has_pushed_to_gitea_is_applied_and_a_hook_may_still_pull_it() {
    let hook = "git lfs install --local && git lfs pull && git status --short >$WORLD/status && cat live/dev/app/bundle.zip >$WORLD/seen";
    let rules = format!("repos: [{{id: /.*/, pre_workflow_hooks: [run: '{hook}']}}]");
    let world =
        World::builder().repos(&rules).flag("--fail-on-pre-workflow-hook-error").with(tracking_zips()).start_on_gitea();
    world.install_git_lfs();
    let pr = world.open_approved(file(BUNDLE, "the-content").and(app_reading(&["bundle.zip"])));
    assert_eq!((world.read("status").as_str(), world.read("seen").as_str()), ("", "the-content"));
    assert_eq!(world.files_in("data/mirrors").iter().filter(|path| path.iter().any(|name| name == "lfs")).count(), 1);
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app the-content"]);
}

#[test]
fn an_object_is_fetched_once_and_stays_out_of_the_artifact() {
    let look =
        r#"[ "$1" != plan ] || { git status --short -uno; wc -c <bundle.zip; touch bundle.zip; } >>"$WORLD/seen""#;
    let world = World::builder().before_the_engine(look).with(tracking_zips()).start();
    let mut random = fastrand::Rng::with_seed(1);
    let content: String = std::iter::repeat_with(|| random.alphanumeric()).take(1_000_000).collect();
    let pr = world.open(file(BUNDLE, world.forge.store_in_lfs(INFRA, &content)));
    pr.planned();
    pr.says("author", "/plan");
    assert_eq!(world.read("seen"), "1000000\n1000000\n");
    assert_eq!(world.forge.git_requests("/info/lfs/").len(), 2, "one batch request and one download");
    let stored = world.files_in("data/artifacts/plans");
    assert!(!stored.is_empty() && stored.iter().all(|path| path.metadata().unwrap().len() < 100_000));
}

#[test]
fn a_reused_checkout_has_the_content_of_its_own_commit() {
    let look = r#"[ "$1" != plan ] || { cat bundle.zip; git status --short -uno; echo; } >>"$WORLD/seen""#;
    let world = World::builder().before_the_engine(look).with(tracking_zips()).start();
    let pr = world.open(file(BUNDLE, world.forge.store_in_lfs(INFRA, "one")));
    pr.planned();
    for files in [root(APP, "v2"), file(BUNDLE, world.forge.store_in_lfs(INFRA, "two")), file(BUNDLE, "no pointer")] {
        pr.push("author", files);
        pr.planned();
    }
    assert_eq!(world.read("seen"), "one\none\ntwo\nno pointer\n");
}

#[test]
fn a_submodule_has_its_own_lfs_files_and_a_pointer_without_the_attribute_stays_one() {
    let world = World::start();
    let pointer = world.forge.store_in_lfs("acme/library", "of-the-library");
    let files = tracking_zips().and(file("bundle.zip", &pointer)).and(file("example.txt", &pointer));
    let commit = world.publish(&world.forge.add_repository("acme/library"), files);
    world.push("maintainer", "main", submodule("live/dev/app/site", "../library.git", &commit));
    let example = file("live/dev/app/example.tf", "output \"example\" { value = file(\"site/example.txt\") }");
    let pr = world.open(app_reading(&["site/bundle.zip"]).and(example));
    pr.planned().assert_contains("oid sha256:");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app of-the-library"]);

    // The object is in the cache by now, but for another repository.
    let pr = world.open(tracking_zips().and(file("live/dev/data/taken.zip", pointer)).and(root(DATA, "v1")));
    pr.planned().assert_contains("live/dev/data/taken.zip is in Git LFS");
}

#[test]
fn an_object_that_is_missing_or_wrong_fails_only_its_root() {
    let world = World::builder().with(tracking_zips()).start();
    for (pointer, why) in [
        (lfs_pointer("never uploaded"), "404 Not Found"),
        (world.forge.store_in_lfs_as(INFRA, "honest", "forged"), "other content than the pointer names"),
    ] {
        let pr = world.open(file(BUNDLE, pointer).and(root(DATA, "v1")));
        let reply = pr.planned();
        assert_eq!(reply.results(), "live/dev/app: ❌ **Plan failed**\nlive/dev/data: 1 to add");
        reply.assert_contains("bundle.zip is in Git LFS").assert_contains(why).assert_contains("git lfs push");
    }
}

#[test]
fn an_outage_or_a_damaged_cache_only_delays() {
    let world = World::builder().with(tracking_zips()).start();
    world.forge.inject(Fault::OutageOf("/info/lfs/"));
    let pr = world.open(file(BUNDLE, world.forge.store_in_lfs(INFRA, "sound")).and(app_reading(&["bundle.zip"])));
    eventually("the bot has tried", || world.forge.failed_requests() > 0);
    world.forge.recover();
    assert_eq!(pr.planned().roots(), [APP]);

    let cached = world.files_in("data/mirrors/127.0.0.1/acme/infra.git/lfs");
    std::fs::write(&cached[0], "wrong").unwrap();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app sound"]);
}

#[test]
fn lfsconfig_gets_no_token_and_gitattributes_run_no_filter() {
    let world = World::builder()
        .env("GIT_CONFIG_COUNT", "1")
        .env("GIT_CONFIG_KEY_0", "filter.installed.smudge")
        .env("GIT_CONFIG_VALUE_0", "touch $WORLD/ran; cat")
        .start();
    let other = GitHub::start_in(&world.path("other-host"));
    let settings = file(".lfsconfig", format!("[lfs]\nurl = {}/public/assets.git/info/lfs\n", other.url))
        .and(file(".gitattributes", "*.zip filter=lfs\n*.tf filter=installed\n"));
    let pointer = other.store_in_lfs("public/assets", "from-elsewhere");
    let pr = world.open_approved(settings.and(file(BUNDLE, pointer)).and(app_reading(&["bundle.zip"])));
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app from-elsewhere"]);
    assert!(other.git_requests("/").iter().all(|request| !request.has_credentials));
    assert!(!world.path("ran").exists());
}
