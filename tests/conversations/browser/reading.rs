//! What the pages show, and how people find their way around them.

use std::collections::BTreeSet;

use fantoccini::{Locator, key::Key};
use regex::Regex;

use super::{
    chromium::Browser,
    site::{BOT_COMMENTS, SignIn, Site, storage_upgrade},
};
use crate::support::eventually;

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn signing_in_leads_to_the_plans_and_search_and_filter_narrow_them_down() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let page = site.pull_page(site.open_upgrade().number);

    assert!(site.sign_in("reviewer", &page), "Gitea did not ask for consent");
    browser.assert_at(&page);
    browser.assert_text("header", &["reviewer"]);
    browser.assert_text("main", &["terraform_data.orders_db", "terraform_data.legacy_cache"]);
    browser.assert_text("main svg", &["network", "data", "app"]);
    assert_eq!(resources(browser), "backups customer_uploads database legacy_cache network orders_db service uploads");

    assert_eq!(search(browser, "uploads"), "customer_uploads uploads");

    browser.fill_in("[name=q]", "");
    browser.select("[name=action]", "destroy or replace");
    browser.click(Locator::Css("form:has([name=q]) button"));
    assert_eq!(resources(browser), "legacy_cache orders_db uploads");
    browser.assert_text("#matches", &["3 resources match"]);
    assert_eq!(search(browser, "cache"), "legacy_cache");

    assert_eq!(search(browser, "\"><img src=x>"), "");
    browser.assert_no_element("main img");
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn markup_in_a_plan_stays_text_on_the_page_and_in_the_comment() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let pr = site.open_markup();

    site.sign_in("reviewer", &site.pull_page(pr.number));
    assert_markup_is_text(browser, "main");
    browser.assert_text("h1", &["<img src=x"]);

    browser.visit(&site.gitea_pull_page(pr.number));
    assert_markup_is_text(browser, &format!("{BOT_COMMENTS} .markup"));
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn the_log_of_an_apply_arrives_without_a_reload_and_outlasts_a_restart() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let wait_for_log =
        |words: &str| eventually(&format!("the log says {words:?}"), || browser.text("#log").contains(words));
    site.sign_in("reviewer", &site.page("/"));
    let pr = site.start_migration();

    browser.visit(&site.gitea_pull_page(pr.number));
    browser.click(Locator::XPath("//*[@class='commit-status-item'][contains(., 'plangate/apply')]//a"));
    browser.assert_at(&site.page("/runs/"));
    let run_page = browser.url().split('?').next().unwrap().to_owned();

    browser.mark_page();
    wait_for_log("Provisioning with");
    // The engine's progress is shown at once, and a provisioner's output only when the apply has ended.
    browser.assert_no_text("#log", &["migrated customers"]);
    site.finish_migration(&pr);
    wait_for_log("Apply complete");
    assert!(browser.is_page_marked(), "the page was loaded again");
    assert_whole_log(browser);

    site.world.stop_bot();
    site.world.restart_bot();
    browser.visit(&run_page);
    wait_for_log("Apply complete");
    assert_whole_log(browser);
    assert!(browser.download(&format!("{run_page}/log")).contains("migrated customers"));
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn the_keyboard_alone_reaches_a_pull_request_and_its_buttons_search_and_resources() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let upgrade = site.open("Move to PostgreSQL 17", storage_upgrade());
    let (migration, _) = site.apply_migration();

    site.sign_in("reviewer", &site.page("/audit"));
    browser.tab_to("header a", "Environments");
    browser.submit();
    browser.tab_to(&format!("main a[href$='/{}']", migration.number), "");
    browser.submit();
    browser.tab_to("button", "Unlock");

    browser.visit(&site.pull_page(upgrade.number));
    browser.tab_to("[name=q]", "");
    browser.press("backups");
    browser.tab_to("[name=action]", "");
    browser.tab_to("button", "");
    browser.submit();
    assert_eq!(resources(browser), "backups");

    browser.tab_to(".resource summary", "backups");
    let is_open = || browser.evaluate("document.activeElement.parentElement.open");
    let was_open = is_open();
    browser.press(&Key::Enter);
    assert_ne!(is_open(), was_open, "Enter does not fold or unfold a resource");
}

/// Searches on the page of a pull request, and returns the [`resources`] that are left.
pub fn search(browser: &Browser, words: &str) -> String {
    browser.fill_in("[name=q]", words);
    browser.submit();
    resources(browser)
}

/// The names of the resources on the page, each once, in alphabetical order and separated by spaces.
fn resources(browser: &Browser) -> String {
    let text = browser.text(".resource summary");
    let address = Regex::new(r"terraform_data\.(\w+)").unwrap();
    let names: BTreeSet<_> = address.captures_iter(&text).map(|found| found[1].to_owned()).collect();
    Vec::from_iter(names).join(" ")
}

#[track_caller]
fn assert_markup_is_text(browser: &Browser, selector: &str) {
    let markup = [
        "<img src=x onerror=window.hasRun=1>`|@maintainer",
        "</pre></details><script>window.hasRun=1</script>",
        "````",
        "<h1 id=escaped>@maintainer</h1>",
        "[a link](/escaped)",
    ];
    browser.assert_text(selector, &markup);
    let rendered = "img, script:not([src]), [id$=escaped], a[href$=escaped], a[href$=maintainer]";
    browser.assert_no_element(&format!("{selector} :is({rendered})"));
    assert!(browser.evaluate("window.hasRun").is_null(), "a script in the plan ran");
}

#[track_caller]
fn assert_whole_log(browser: &Browser) {
    let log = browser.text("#log");
    let migrated = Regex::new("migrated [a-z]*").unwrap();
    let lines: Vec<_> = migrated.find_iter(&log).map(|found| found.as_str()).collect();
    assert_eq!(lines, ["migrated customers", "migrated orders"]);

    browser.assert_text("#log", &["<img src=x onerror=window.hasRun=1>"]);
    browser.assert_no_element("#log img");
    browser.assert_no_text("#log", &["\x1b", "[0m"]);
    let colors =
        "new Set([...document.querySelectorAll('#log, #log *')].map(part => getComputedStyle(part).color)).size";
    assert!(browser.evaluate(colors).as_u64().unwrap() > 1, "the log has no colour");
}
