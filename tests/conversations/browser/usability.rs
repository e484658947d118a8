//! Every page passes an accessibility checker, fits a phone and a finger, has a dark scheme, and loads nothing from
//! elsewhere.

use serde_json::json;

use super::{
    chromium::Browser,
    site::{SignIn, Site},
};
use crate::support::required_env;

const PHONE_WIDTH: u32 = 390;
/// Lists the controls that are too small for a finger. A link inside a sentence is exempt, as in WCAG.
const SMALL_CONTROLS: &str = "[...document.querySelectorAll('a, button, input, select, summary')]
    .filter(control => control.checkVisibility() && !control.matches('p a, li a, .skip'))
    .filter(control => (box => Math.min(box.width, box.height) < 43.9)(control.getBoundingClientRect()))
    .map(control => control.outerHTML)";
const CUT_LABELS: &str = "[...document.querySelectorAll('.node div, .node span')]
    .filter(label => label.scrollWidth > label.clientWidth || label.scrollHeight > label.clientHeight)
    .map(label => label.textContent)";
const AXE_FINDINGS: &str = "axe.run({rules: {'target-size': {enabled: true}}}).then(result => result.violations
    .map(found => `${found.id}: ${found.nodes[0].html} ${found.nodes[0].failureSummary}`))";

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn every_page_is_accessible_on_a_desk_and_a_phone_in_both_schemes() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let pages = site.one_of_each_page();
    site.sign_in("maintainer", &site.page("/"));
    let axe =
        std::fs::read_to_string(format!("{}/axe-core/axe.min.js", required_env("PLANGATE_TEST_NODE_MODULES"))).unwrap();

    // The errors so far are from Gitea's pages.
    browser.take_console_errors();
    let mut faults = Vec::new();
    for (name, page) in pages {
        browser.visit(&page);
        assert_eq!(browser.status(), if name == "not-found" { 404 } else { 200 }, "{name}");
        let origins = "[...new Set(performance.getEntriesByType('resource').map(load => new URL(load.name).origin))]";
        assert_eq!(browser.evaluate(origins), json!([site.url]));
        // A load that the content security policy has stopped shows only in the console.
        let errors = browser.take_console_errors();
        assert_eq!(errors.len(), usize::from(name == "not-found"), "the console has errors: {errors:?}");

        browser.devtools("Runtime.evaluate", json!({ "expression": axe }));
        browser.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)");
        let mut find = |expression: &str| {
            let found = browser.evaluate(expression);
            faults.extend(found.as_array().unwrap().iter().map(|fault| format!("{name}: {fault}")));
        };
        browser.set_screen(1280, 800, 1.0);
        assert!(background_red(browser, "dark") < 64, "{name} is not dark");
        find(AXE_FINDINGS);
        find(CUT_LABELS);
        browser.set_screen(PHONE_WIDTH, 844, 1.0);
        assert!(background_red(browser, "light") > 192, "{name} is not light");
        find(AXE_FINDINGS);
        find(SMALL_CONTROLS);
        let width = browser.evaluate("document.documentElement.scrollWidth").as_u64().unwrap();
        assert!(width <= PHONE_WIDTH.into(), "{name} is {width} pixels wide");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    browser
        .evaluate("document.querySelector('main').insertAdjacentHTML('beforeend', '<div><a href=/><img></a></div>')");
    assert!(
        [AXE_FINDINGS, SMALL_CONTROLS].iter().all(|check| browser.evaluate(check) != json!([])),
        "a check cannot fail"
    );
}

/// The red part of the page's background in a colour scheme, from 0 to 255.
fn background_red(browser: &Browser, scheme: &str) -> u64 {
    browser.set_color_scheme(scheme);
    browser.evaluate(r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0])").as_u64().unwrap()
}
