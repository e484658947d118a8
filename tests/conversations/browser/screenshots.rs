//! Pictures of the plan comment and of each page. `docs/images` has the tops of `comment-layers` and `pull-request-narrow`.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    chromium::Browser,
    site::{BOT_COMMENTS, Pull, SignIn, Site, storage_upgrade},
};
use crate::{
    demo::repository::set,
    support::{Files, Gitea, file, required_env},
    whole_change,
};

const STAGE: &str = "live/stage/app";
const WHOLE_PAGE: &str = "document.documentElement";

#[test]
#[ignore = "run scripts/test-pages --screenshots DIR"]
fn take() {
    let site = Site::start_on(Gitea::new_repository_in("demo"), SignIn::Forge);
    let browser = &site.browser;
    let upgrade = site.open_upgrade();
    let markup = site.open_markup();
    let (_, run_page) = site.apply_migration();
    let one_root = site.open("Move to PostgreSQL 17", storage_upgrade());
    let layers =
        storage_upgrade().and(set("live/prod/network", "zones", "3")).and(set("live/prod/app", "replicas", "4"));
    let layers = site.open("Grow prod, and move to PostgreSQL 17", layers);
    let failure = set("live/stage/network", "zones", "3").and(set(STAGE, "replicas", "var.replicas"));
    let failure = site.world.open_as("author", "Make the replicas a setting", failure);
    failure.planned();
    let queued = queue_behind_a_hold(&site);
    let fifty_roots = open_fifty_roots(&site);
    site.sign_in("maintainer", &site.page("/"));

    browser.set_screen(1280, 800, 1.5);
    let last_comment = format!("[...document.querySelectorAll(\"{BOT_COMMENTS} .comment-container\")].at(-1)");
    for (name, number) in [
        ("one-root", one_root.number),
        ("layers", layers.number),
        ("fifty-roots", fifty_roots.number),
        ("failure", failure.number),
        ("queue", queued),
        ("markup", markup.number),
    ] {
        browser.visit(&site.gitea_pull_page(number));
        save(browser, &format!("comment-{name}"), &last_comment);
    }

    for (name, url) in [
        ("environments", site.page("/")),
        ("pull-request", site.pull_page(upgrade.number)),
        ("fifty-roots", site.pull_page(fifty_roots.number)),
        ("failure", site.pull_page(failure.number)),
        ("run", run_page),
        ("audit", site.page("/audit")),
        ("not-found", site.pull_page(999)),
    ] {
        browser.set_screen(1280, 800, 1.0);
        browser.visit(&url);
        for scheme in ["dark", "light"] {
            browser.set_color_scheme(scheme);
            save(browser, &format!("{name}-{scheme}"), WHOLE_PAGE);
        }
        browser.set_screen(390, 844, 1.0);
        save(browser, &format!("{name}-phone"), WHOLE_PAGE);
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

/// Applies one pull request, which then holds its root, and returns the number of a second one that waits for it.
fn queue_behind_a_hold(site: &Site) -> u64 {
    let [first, second] = ["5", "6"].map(|replicas| {
        let pr = site.open(&format!("Run {replicas} replicas in stage"), set(STAGE, "replicas", replicas));
        pr.approved_by("reviewer");
        pr
    });
    first.says("author", "/apply");
    first.assert_success("apply");
    second.comment("author", "/apply");
    second.wait_for_progress("holds");
    let number = second.number;
    // The bot's last comment stays unfinished, and dropping the pull request would fail on an unread comment.
    std::mem::forget(second);
    number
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
