//! An open page follows the present, or says why it cannot.

use fantoccini::Locator;

use super::github_site::GitHubSite;
use crate::support::{APP, DATA, World, eventually, file, pull_page, root, run_page};

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn open_pages_follow_applies_approvals_and_pushes_and_keep_what_was_typed() {
    let site = GitHubSite::start(World::builder());
    let (browser, world) = (&site.browser, &site.world);
    let first = world.open_approved(root(APP, "v2"));
    site.visit("/");
    browser.tab_to(".cell a", "unknown");
    let running = world.begin_apply(&first);
    site.wait_for("#roots", "applying");
    browser.assert_text("#activity", &["Applying.", "Asked for by author at 20", "under a minute ago"]);
    drop(running);
    first.reply();
    site.wait_for("#activity", "Applied and not merged");
    assert_eq!(browser.evaluate("document.activeElement.textContent"), "ahead", "the focus was lost");

    let second = world.open(root(DATA, "first-release"));
    let first_plan = run_page(&second.planned());
    site.visit(&pull_page(second.number));
    browser.fill_in("[name=q]", "half a th");
    second.approved_by("reviewer");
    site.wait_for("#progress", "approved by reviewer");
    browser.assert_text("#plans", &["first-release"]);
    second.push("author", root(DATA, "second-release"));
    let second_plan = run_page(&second.planned());
    site.wait_for("#plans", "second-release");
    assert_eq!(browser.evaluate("document.querySelector('[name=q]').value"), "half a th");
    site.visit(&first_plan);
    site.wait_for("#state", "no longer current");

    site.visit(&second_plan);
    second.approved_by("reviewer");
    site.wait_for("#state", "To apply, comment");
    second.says("author", "/unlock");
    site.wait_for("#state", "no longer current");
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn a_long_log_ends_with_its_last_lines_and_its_result_in_view() {
    let site = GitHubSite::start(World::builder());
    let (browser, world) = (&site.browser, &site.world);
    let noise = r#"resource "terraform_data" "noise" {
      provisioner "local-exec" { command = "seq 600" }
    }"#;
    let pr = world.open_approved(root(APP, "v2").and(file("live/dev/app/noise.tf", noise)));
    let running = world.begin_apply(&pr);
    site.visit(&run_page(&pr.wait_for_progress("Running")));
    site.wait_for("#state", "Applying");
    drop(running);
    pr.reply();

    site.wait_for("#log", "Apply complete");
    site.wait_for("#state", "Applied: 2 added");
    let is_in_view = |element: &str| {
        browser
            .evaluate(&format!("(box => box.top >= 0 && box.bottom <= innerHeight)({element}.getBoundingClientRect())"))
            == true
    };
    assert!(browser.evaluate("document.documentElement.scrollHeight > 5 * innerHeight") == true);
    assert!(
        is_in_view("document.querySelector('#log').lastElementChild") && is_in_view("document.querySelector('#state')")
    );
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn an_open_log_says_when_the_server_is_away_or_the_session_has_ended() {
    let site = GitHubSite::start(World::builder());
    let (browser, world) = (&site.browser, &site.world);
    let pr = world.open_approved(root(APP, "v2"));
    let running = world.begin_apply(&pr);
    let run = run_page(&pr.wait_for_progress("Running"));
    site.visit(&run);

    world.crash_bot();
    site.wait_for("#outdated", "The server cannot be reached");
    assert_eq!(browser.visible_text("#state"), "");
    world.restart_bot();
    site.wait_for("#state", "Applying");
    eventually("the warning is gone", || browser.visible_text("#outdated").is_empty());

    browser.clear_cookies();
    site.wait_for("#outdated", "Your session has ended");
    assert_eq!(browser.visible_text("#state"), "");
    drop(running);
    pr.reply();
    browser.click(Locator::LinkText("Sign in"));
    browser.assert_at(&format!("{}{run}", site.url));
    browser.assert_text("#state", &["Applied: 1 added"]);
}
