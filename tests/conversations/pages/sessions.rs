//! Signing in with GitHub, and how a session ends.

use regex::Regex;

use crate::support::{APP, Browser, PAGES_URL, PageText, Visitor, World, location, pull_page, root, run_page};

#[test]
fn github_signs_in_whoever_can_read_the_repository_for_eight_hours() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    world.forge.make_private(&["author", "reader"]);
    let pr = world.open(root(APP, "private-release"));
    pr.planned();
    let (reader, stranger) = (Visitor::sign_in(&world, "reader"), Visitor::sign_in(&world, "stranger"));
    reader.read(&pull_page(1)).assert_says(&["reader", "private-release"]);
    stranger.read("/").assert_says(&["stranger"]).assert_lacks(&["acme/infra", "live/"]);
    for route in [pull_page(1), format!("/roots/127.0.0.1/acme/infra?dir={APP}")] {
        assert_eq!((reader.get(&route).status, stranger.get(&route).status), (200, 404), "{route}");
    }

    world.restart_bot_later("+7h");
    reader.read(&pull_page(1));
    world.restart_bot_later("+9h");
    PageText::of(&reader.get(&pull_page(1)))
        .assert_says(&["Your session has ended", "Sign in"])
        .assert_lacks(&["private-release"]);
}

#[test]
fn a_wrong_client_secret_is_named() {
    let world = World::builder().with_sign_in(PAGES_URL).env("PLANGATE_WEB_CLIENT_SECRET", "another-secret").start();
    let mut browser = Browser::default();
    let entrance = browser.begin_sign_in(&world).0;
    let callback = location(&browser.get(&entrance)).replace(PAGES_URL, &world.bot().url());
    PageText::of(&browser.get(&callback)).assert_says(&["You are not signed in", "incorrect_client_credentials"]);
}

#[test]
fn a_session_begins_on_one_replica_and_ends_on_both() {
    let world = World::builder().for_replicas().with_sign_in(PAGES_URL).start();
    let other = world.start_machine("other");
    let pr = world.open(root(APP, "private-release"));
    pr.planned();
    let visitor = Visitor::sign_in(&world, "reader");
    let mut copy = Browser(visitor.browser.borrow().0.clone());
    let pages = [world.bot().url(), other.url()].map(|replica| format!("{replica}{}", pull_page(1)));
    assert_eq!(pages.each_ref().map(|page| copy.get(page).status), [200; 2]);

    PageText::of(&visitor.submit(&visitor.get("/"), "/auth/sign-out", ("", "")))
        .assert_says(&["You are signed out"])
        .assert_lacks(&["reader"]);
    for page in &pages {
        assert_eq!((copy.get(page).status, visitor.browser.borrow_mut().get(page).status), (401, 401));
    }
}

#[test]
fn every_address_stays_below_the_path_prefix() {
    let world = World::builder().with_sign_in(&format!("{PAGES_URL}/tools/plangate/")).start();
    let pr = world.open_approved(root(APP, "v2"));
    let run = run_page(pr.says("author", "/apply").assert_contains(&format!("({PAGES_URL}/tools/plangate/runs/")));
    let visitor = Visitor::sign_in(&world, "maintainer");
    let question = "/confirm/127.0.0.1/acme/infra/1?command=unlock";
    let root_page = format!("/roots/127.0.0.1/acme/infra?dir={APP}");
    let address = Regex::new(r#"(?:href|src|action)="(/[^"]*)""#).unwrap();
    for route in ["/", "/queue", "/audit", "/nope", "/?from=abc", question, &root_page, &pull_page(1), &run] {
        let page = visitor.get(route).body;
        let addresses: Vec<_> = address.captures_iter(&page).map(|found| found[1].to_owned()).collect();
        assert!(
            addresses.len() > 5 && addresses.iter().all(|address| address.starts_with("/tools/plangate/")),
            "{addresses:?}"
        );
    }
    let pressed = visitor.submit(&visitor.get(question), &pull_page(1), ("command", "unlock"));
    assert!(location(&pressed).starts_with("/tools/plangate/pulls/"));
    pr.reply();

    for (back_to, expected) in [
        ("/queue", "/tools/plangate/queue"),
        ("//other.test", "/tools/plangate/"),
        ("/%09/other.test", "/tools/plangate/"),
    ] {
        let entrance = visitor.get(&format!("/auth/sign-in?back_to={back_to}"));
        assert!(entrance.headers["set-cookie"].to_str().unwrap().contains("Path=/tools/plangate/"));
        let callback = location(&visitor.browser.borrow_mut().get(&location(&entrance)));
        assert_eq!(
            location(&visitor.get(callback.strip_prefix(&format!("{PAGES_URL}/tools/plangate")).unwrap())),
            expected
        );
    }
}
