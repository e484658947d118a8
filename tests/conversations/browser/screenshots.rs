//! Pictures of the plan comment and of each page. `docs/images` has the tops of `comment-layers` and of the two
//! pictures whose names end in `narrow`.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    chromium::Browser,
    github_site::GitHubSite,
    site::{BOT_COMMENTS, Pull, SignIn, Site, storage_upgrade},
};
use crate::{
    demo::repository::set,
    support::{APP, Files, Gitea, World, eventually, file, no_root, pull_page, required_env, root, run_page},
    whole_change,
};

const WHOLE_PAGE: &str = "document.documentElement";

#[test]
#[ignore = "run scripts/test-pages --screenshots DIR"]
fn take() {
    let site = Site::start_on(Gitea::new_repository_in("demo"), SignIn::Forge);
    let browser = &site.browser;
    promote_to_stage(&site);
    let mut pages = site.one_of_each_page();
    let one_root = site.open("Move to PostgreSQL 17", storage_upgrade());
    let layers =
        storage_upgrade().and(set("live/prod/network", "zones", "3")).and(set("live/prod/app", "replicas", "4"));
    let layers = site.open("Grow prod, and move to PostgreSQL 17", layers);

    site.sign_in("maintainer", &site.page("/"));
    browser.set_screen(1100, 500, 1.5);
    browser.visit(&site.page("/"));
    save(browser, "environments-narrow", WHOLE_PAGE);
    let fifty_roots = open_fifty_roots(&site);

    browser.set_screen(1280, 800, 1.5);
    let last_comment = format!("[...document.querySelectorAll(\"{BOT_COMMENTS} .comment-container\")].at(-1)");
    for (name, number) in
        [("one-root", one_root.number), ("layers", layers.number), ("fifty-roots", fifty_roots.number)]
    {
        browser.visit(&site.gitea_pull_page(number));
        save(browser, &format!("comment-{name}"), &last_comment);
    }

    pages.push(("fifty-roots", site.pull_page(fifty_roots.number)));
    for (name, url) in pages {
        save_page(browser, name, &url);
    }

    // This picture is narrow, so that it stays legible at half the README's width.
    browser.set_screen(1000, 800, 1.5);
    browser.visit(&site.pull_page(layers.number));
    save(browser, "pull-request-narrow", WHOLE_PAGE);
}

#[test]
#[ignore = "run scripts/test-pages --screenshots DIR"]
fn take_each_step_of_a_change() {
    let browser = Browser::start();
    browser.set_screen(1280, 800, 1.0);
    whole_change::play(whole_change::new_addresses(), |step, page| {
        browser.visit(page);
        save(&browser, &format!("change-{step}"), "document.querySelector('.comment-list')");
    });
}

#[test]
#[ignore = "run scripts/test-pages --screenshots DIR"]
fn take_with_one_root_and_with_a_thousand() {
    for size in [1, 1000] {
        let dirs = (0..size)
            .map(|number| format!("live/{}/service-{}", ["dev", "stage", "prod", "qa"][number % 4], number / 4));
        let roots = |release| dirs.clone().map(|dir| root(&dir, release)).fold(file("README.md", release), Files::and);
        let site = GitHubSite::start(World::builder());
        site.world.push("maintainer", "main", roots("v1").and(no_root(APP)));
        let applied = site.world.open_approved(root("live/dev/service-0", "v2"));
        let run = run_page(&applied.says("author", "/apply"));
        // The plans are held after the first few, so that the queue stays full.
        let pr = site.world.open(roots("v3"));
        eventually("some plans have ended", || {
            site.world.sql(&["SELECT COUNT(*) FROM plans"]) > i64::try_from(size.min(20)).ok()
        });
        let hold = site.world.hold_plans();
        for (name, route) in [
            ("environments", "/"),
            ("queue", "/queue"),
            ("root", "/roots/127.0.0.1/acme/infra?dir=live/dev/service-0"),
            ("pull-request", &pull_page(pr.number)),
            ("question", "/confirm/127.0.0.1/acme/infra/2?command=unlock"),
            ("run", &run),
            ("audit", "/audit"),
        ] {
            save_page(&site.browser, &format!("{size}-{name}"), &format!("{}{route}", site.url));
        }
        site.world.crash_bot_with_children();
        drop(hold);
        pr.read_all();
    }
}

fn save_page(browser: &Browser, name: &str, url: &str) {
    browser.set_screen(1280, 800, 1.0);
    browser.visit(url);
    for scheme in ["dark", "light"] {
        browser.set_color_scheme(scheme);
        save(browser, &format!("{name}-{scheme}"), WHOLE_PAGE);
    }
    browser.set_screen(390, 844, 1.0);
    save(browser, &format!("{name}-phone"), WHOLE_PAGE);
}

/// Gives the first page something to show: a change that is merged, and has come as far as stage.
fn promote_to_stage(site: &Site) {
    let files = ["dev", "stage", "prod"]
        .map(|name| file(format!("live/{name}/network/owner.tf"), "output \"owner\" { value = \"sre\" }"));
    let pr = site.open("Name the network's owner", files.into_iter().reduce(Files::and).unwrap());
    pr.approved_by("reviewer");
    pr.says("author", "/apply -e dev");
    pr.says("author", "/apply -e stage");
    site.world.forge.merge_pull(pr.number, "maintainer");
    eventually("prod is owed the change", || {
        site.world.inventory().contains(&"live/prod/network behind #1".to_owned())
    });
    site.world.pull_main();
    pr.read_all();
}

fn open_fifty_roots(site: &Site) -> Pull<'_> {
    let world = &site.world;
    let root = |number: u32| {
        let tenant = format!("tenant-{number:02}");
        file(format!("live/dev/{tenant}/main.tf"), include_str!("roots/tenant.tf").replace("@TENANT@", &tenant))
    };
    let roots = (2..=50).map(root).fold(root(1), Files::and);
    world.apply_by_hand("live/dev/tenant-01", root(1));
    for number in 2..=50 {
        let copy = world.path(format!("state/tenant-{number:02}.tfstate"));
        std::fs::copy(world.path("state/tenant-01.tfstate"), copy).unwrap();
    }
    world.push("maintainer", "main", roots.clone());

    let change = roots.and(root(37).replacing("shards = 1", "shards = 4")).replacing("keep_days = 7", "keep_days = 30");
    site.open("Keep every tenant's backups for a month", change)
}

/// Saves a picture of the element that the JavaScript expression finds.
fn save(browser: &Browser, name: &str, element: &str) {
    let clip = browser.evaluate(&format!(
        "(box => ({{
            x: box.x + scrollX, y: box.y + scrollY, width: box.width, height: Math.min(box.height, 4000), scale: 1
        }}))({element}.getBoundingClientRect())"
    ));
    let picture = browser.devtools("Page.captureScreenshot", json!({ "clip": clip, "captureBeyondViewport": true }));
    let png = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
    std::fs::write(format!("{}/{name}.png", required_env("PLANGATE_SCREENSHOTS")), png).unwrap();
}
