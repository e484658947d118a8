//! The buttons on the pages, and what the audit trail records about them.

use fantoccini::Locator;

use super::{
    chromium::Browser,
    site::{SignIn, Site},
};
use crate::demo::repository::{assert_state, set};

const NETWORK: &str = "live/stage/network";

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn an_admin_stops_applies_and_unlocks_a_root_and_the_audit_trail_has_both() {
    let site = Site::start(SignIn::Forge);
    stop_and_resume_applies(&site);
    unlock(&site);
    filter_and_export_the_audit_trail(&site);
}

/// Leaves `maintainer` signed in.
fn stop_and_resume_applies(site: &Site) {
    let browser = &site.browser;
    let pr = site.open("Use four zones in stage", set(NETWORK, "zones", "4"));
    site.sign_in("reviewer", &site.page("/"));
    browser.assert_no_text("main", &["Stop all applies"]);

    site.sign_in("maintainer", &site.page("/"));
    browser.tab_to("button", "Stop all applies");
    browser.submit();
    browser.assert_text("main", &["stopped", "maintainer"]);

    pr.approved_by("reviewer");
    pr.comment("author", "/apply");
    pr.wait_for_progress("stopped");
    assert_state(&site.world, NETWORK, "zones", 2);

    browser.click(Locator::Css("form[action$=applies] button"));
    pr.assert_success("apply");
    pr.reply();
    assert_state(&site.world, NETWORK, "zones", 4);
}

fn unlock(site: &Site) {
    let browser = &site.browser;
    let (pr, _) = site.apply_migration();
    browser.visit(&site.page("/"));
    browser.assert_text(".note", &["live/dev/app is applied and not merged"]);

    // The button works only with the page's own token.
    browser.visit(&site.pull_page(pr.number));
    browser.evaluate("document.querySelector('main [name=token]').value = 'stale'");
    browser.click_button("Unlock");
    assert_eq!(browser.status(), 403);

    browser.visit(&site.pull_page(pr.number));
    browser.click_button("Unlock");
    pr.reply().assert_contains("Released the hold");
    browser.visit(&site.page("/"));
    browser.assert_no_text(".note", &["live/dev/app"]);
}

fn filter_and_export_the_audit_trail(site: &Site) {
    let browser = &site.browser;
    browser.visit(&site.page("/audit"));
    browser.assert_text("main tbody", &["unlock", "stop", "author", "maintainer"]);

    browser.fill_in("[name=by]", "maintainer");
    browser.submit();
    browser.assert_text("main tbody", &["unlock", "stop"]);
    browser.assert_no_text("main tbody", &["author"]);

    let export = browser.download(&export_link(browser));
    assert!(export.contains("unlock") && !export.contains("\"author\""), "the export ignores the filter: {export}");
}

/// Where the export link of the open audit trail leads.
pub fn export_link(browser: &Browser) -> String {
    browser.evaluate_to_string("document.querySelector('main a[href*=export]').href")
}
