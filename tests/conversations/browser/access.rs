//! Who may see the pages, with each way to sign in.

use fantoccini::Locator;
use regex::Regex;

use super::{
    chromium::Browser,
    reading::search,
    site::{SignIn, Site, UPGRADE_TITLE, storage_upgrade},
};

/// Only someone who can read the repository may see these words.
const PRIVATE_WORDS: [&str; 5] = ["/infra", "live/", "orders_db", UPGRADE_TITLE, "migrated customers"];

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn someone_who_cannot_read_the_repository_or_has_signed_out_gets_nothing() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let pull_page = site.pull_page(site.open(UPGRADE_TITLE, storage_upgrade()).number);
    let (_, run_page) = site.apply_migration();
    let pages = [(site.page("/"), 200), (site.page("/audit"), 200), (pull_page, 404), (run_page.clone(), 404)];

    site.sign_in("reviewer", &site.page("/audit"));
    let downloads = [site.page("/audit/export"), format!("{run_page}/log")];
    let has_private_words = |url: &String| {
        let text = browser.download(url);
        PRIVATE_WORDS.iter().any(|words| text.contains(words))
    };
    assert!(downloads.iter().all(has_private_words), "a reader's downloads have nothing private to look for");

    site.sign_in("stranger", &site.page("/"));
    browser.assert_text("header", &["stranger"]);
    for (page, status) in &pages {
        browser.visit(page);
        assert_eq!(browser.status(), *status);
        assert_nothing_private(browser);
    }
    assert_eq!(downloads.iter().find(|url| has_private_words(url)), None);

    site.sign_in("reviewer", &pages[2].0);
    browser.click_button("Sign out");
    browser.assert_text("main", &["signed out"]);
    browser.go_back();
    browser.assert_text("main", &["signed out"]);
    assert_nothing_private(browser);
    browser.clear_cookies();
    assert_eq!(downloads.iter().find(|url| has_private_words(url)), None);
    for (page, _) in &pages {
        browser.visit(page);
        site.assert_at_gitea_login();
    }
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn whoever_has_revoked_the_application_is_asked_to_sign_in_again() {
    let site = Site::start(SignIn::Forge);
    let browser = &site.browser;
    let page = site.pull_page(site.open(UPGRADE_TITLE, storage_upgrade()).number);
    site.sign_in("author", &page);

    browser.visit(&format!("{}/user/settings/applications", site.gitea_url));
    let button = format!(
        "[...document.querySelectorAll('[data-url*=revoke]')].find(button => button.closest('.flex-item').textContent.includes('{}'))",
        site.world.forge.organization()
    );
    let revoke = format!(
        "fetch({button}.dataset.url, {{method: 'POST', headers: {{'x-csrf-token': window.config.csrfToken}}}}).then(answer => answer.status)"
    );
    assert_eq!(browser.evaluate(&revoke), 200);
    // A new start forgets the forge's answers, as a minute would.
    site.world.restart_bot();

    browser.visit(&page);
    browser.assert_text("main", &["Sign in again", "revoked"]);
    assert_nothing_private(browser);
    browser.click(Locator::LinkText("Sign in"));
    browser.click(Locator::Id("authorize-app"));
    browser.assert_text("main", &["orders_db"]);
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn with_oidc_only_someone_on_the_allow_list_gets_in() {
    let site = Site::start(SignIn::Oidc("preferred_username=reviewer"));
    let browser = &site.browser;
    let page = site.pull_page(site.open(UPGRADE_TITLE, storage_upgrade()).number);

    site.sign_in("reviewer", &page);
    browser.assert_text("header", &["reviewer"]);
    browser.assert_text("main", &["orders_db"]);

    site.sign_in("author", &page);
    assert_eq!(browser.status(), 403);
    assert_nothing_private(browser);
    browser.visit(&page);
    assert_nothing_private(browser);
}

#[test]
#[ignore = "it needs Chromium: run scripts/test-pages"]
fn without_sign_in_the_link_in_a_comment_opens_only_its_own_page_and_only_to_read() {
    let site = Site::start(SignIn::Off);
    let browser = &site.browser;
    let pr = site.open(UPGRADE_TITLE, storage_upgrade());
    let page = site.pull_page(pr.number);
    let other_page = site.pull_page(site.open_markup().number);
    let signed_link = Regex::new(&format!(r"{}\?t=([^)#& ]+)", regex::escape(&page))).unwrap();
    let token = signed_link.captures(pr.comment_number(0).in_full()).expect("there is no signed link")[1].to_owned();

    browser.visit(&format!("{page}?t={token}"));
    browser.assert_text("main", &["orders_db"]);
    browser.assert_no_element("form[method=post]");
    assert_eq!(search(browser, "cache"), "legacy_cache");

    let audit_page = site.page(&format!("/audit?t={token}"));
    for url in [site.page("/"), audit_page, format!("{page}?t=1{token}"), format!("{other_page}?t={token}"), page] {
        browser.visit(&url);
        assert_nothing_private(browser);
    }
}

#[track_caller]
fn assert_nothing_private(browser: &Browser) {
    browser.assert_no_text("html", &PRIVATE_WORDS);
}
