//! The buttons on the pages, and what the audit trail records about them.

use fantoccini::{Locator, key::Key};
use serde_json::json;

use super::site::{SignIn, Site};
use crate::{
    demo::repository::{assert_state, set},
    support::eventually,
};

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
    browser.assert_text(".note", &["Applied and not merged: live/dev/app"]);

    // The button works only with the page's own token.
    browser.visit(&site.pull_page(pr.number));
    browser.click_button("Unlock");
    browser.evaluate("document.querySelector('main [name=token]').value = 'stale'");
    browser.click_button("Yes");
    assert_eq!(browser.status(), 403);

    browser.visit(&site.pull_page(pr.number));
    browser.click_button("Unlock");
    browser.assert_text("main", &["It releases the hold on live/dev/app"]);
    browser.click_button("Yes");
    browser.assert_text("#answer", &["Released the hold"]);
    browser.assert_no_element("button[value=unlock]");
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

    // The export takes the filter as it is typed, whether or not it has been submitted.
    browser.fill_in("[name=environment]", "dev");
    let downloads = site.world.path("downloads");
    browser.devtools("Browser.setDownloadBehavior", json!({ "behavior": "allow", "downloadPath": downloads }));
    browser.tab_to("button", "Export JSON");
    browser.press(&Key::Enter);
    eventually("the export is saved", || downloads.join("audit.jsonl").exists());
    let (saved, printed) = (
        site.world.read("downloads/audit.jsonl"),
        site.world.run_cli(&["audit", "--by=maintainer", "--environment=dev"]),
    );
    assert!(saved.contains("button_pressed") && saved.trim_end() == printed, "{saved}");
}
