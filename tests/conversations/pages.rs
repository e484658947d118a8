//! Who may see and do what on the web pages.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use http::Request;

use crate::support::{APP, Answer, World, eventually, root, send};

const ADDRESS: &str = "https://plangate.test";

/// Someone with a name and a password.
struct Visitor<'a>(&'a World, &'a str);

impl Visitor<'_> {
    fn send(&self, method: &str, route: &str, form: &str) -> Answer {
        let request = Request::builder().method(method).uri(format!("{}{route}", self.0.bot().url()));
        let request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(self.1)));
        send(request.header("content-type", "application/x-www-form-urlencoded"), form.into())
    }

    fn get(&self, route: &str) -> Answer {
        self.send("GET", route, "")
    }

    fn press(&self, route: &str, button: &str) -> Answer {
        let page = self.get("/").body;
        self.send("POST", route, &format!("token={}&{button}", between(&page, "name=\"token\" value=\"", '"')))
    }
}

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("{start} is not in {text}")).1.split(end).next().unwrap()
}

fn link(comment: &str, to: &str) -> String {
    format!("{to}{}", between(comment, &format!("({ADDRESS}{to}"), ')'))
}

fn with_a_password(login: &str) -> World {
    let builder = World::builder().flag(format!("--atlantis-url={ADDRESS}")).flag("--web-basic-auth");
    builder.flag(format!("--web-username={login}")).env("PLANGATE_WEB_PASSWORD", "open-sesame").start()
}

#[test]
fn without_sign_in_a_link_opens_its_own_pull_request_and_nothing_else() {
    let world = World::builder().flag(format!("--atlantis-url={ADDRESS}")).start();
    let (own, other) = (world.open(root(APP, "mine")), world.open(root(APP, "theirs")));
    let (plan, theirs) = (own.planned(), other.planned());
    let (page, run) = (link(plan.in_full(), "/pulls/"), link(plan.in_full(), "/runs/"));
    assert!(world.get_from_bot(&page).body.contains("mine"));
    eventually("the log is stored", || world.get_from_bot(&run).body.contains("will be created"));

    let (bare, pass) = page.split_once('?').unwrap();
    let others = ["/pulls/", "/runs/"].map(|to| link(theirs.in_full(), to));
    let routes = others.iter().map(|link| link.split('?').next().unwrap()).chain(["/", "/audit", "/audit/export"]);
    for route in routes.map(|route| format!("{route}?{pass}")).chain([bare.to_owned(), format!("{page}A")]) {
        assert!(matches!(world.get_from_bot(&route).status, 403 | 404), "{route}");
    }
    assert_eq!(Visitor(&world, "").send("POST", &page, "token=&command=unlock").status, 403);
}

#[test]
fn the_stop_switch_holds_applies_back_and_needs_the_password_and_the_pages_own_form() {
    let world = with_a_password("maintainer");
    let admin = Visitor(&world, "maintainer:open-sesame");
    for guess in ["maintainer:", "maintainer:atlantis", "atlantis:open-sesame"] {
        assert_eq!(Visitor(&world, guess).get("/").status, 401);
    }
    assert_eq!(admin.send("POST", "/applies", "token=guessed&stop=true").status, 403);
    assert!(!admin.get("/").body.contains("are stopped"));

    assert_eq!(admin.press("/applies", "stop=true").status, 303);
    let pr = world.open_approved(root(APP, "v2"));
    pr.comment("author", "/apply");
    pr.wait_for_progress("stopped");
    world.assert_nothing_applied();
    admin.press("/applies", "stop=false");
    pr.reply().assert_contains("Applied");

    let export = admin.get("/audit/export?by=maintainer&format=csv").body;
    let events: Vec<_> = export.lines().map(|row| row.split(',').nth(1).unwrap()).collect();
    assert_eq!(events, ["event", "applies_stopped", "applies_allowed"]);
}

#[test]
fn a_button_meets_the_rules_of_its_command() {
    for (login, answer, is_refused) in [("reader", "no write access", true), ("maintainer", "Discarded", false)] {
        let (world, password) = (with_a_password(login), format!("{login}:open-sesame"));
        let pr = world.open(root(APP, "v2"));
        Visitor(&world, &password).press(&link(pr.planned().in_full(), "/pulls/"), "command=unlock");
        pr.reply().assert_contains(login).assert_contains(answer);
        assert!(world.run_cli(&["audit"]).contains(&format!(r#""command":"unlock","refused":{is_refused}"#)));
    }
}

#[test]
fn guessing_at_the_password_is_stopped_and_does_not_lock_out_a_browser_that_has_given_it() {
    let world = with_a_password("maintainer");
    let status = |password: &str, cookie: &str| {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("maintainer:{password}")));
        send(Request::get(world.bot().url()).header("authorization", login).header("cookie", cookie), Vec::new()).status
    };
    let use_up_the_guesses = || (0..100).position(|guess| status(&guess.to_string(), "") == 429);
    let first = Visitor(&world, "maintainer:open-sesame").get("/");
    let cookie = first.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(status("wrong", cookie), 401, "the cookie is no password");

    assert_eq!(use_up_the_guesses(), Some(10));
    assert_eq!((status("open-sesame", ""), status("open-sesame", cookie)), (429, 200));

    world.set_bot_env("PLANGATE_WEB_PASSWORD", "another");
    world.restart_bot();
    assert_eq!(use_up_the_guesses(), Some(10));
    assert_eq!(status("another", cookie), 429, "the cookie was for the old password");
}

#[test]
fn an_admin_releases_the_hold_of_a_pull_request_that_is_gone() {
    let world = with_a_password("operator");
    let admin = Visitor(&world, "operator:open-sesame");
    let (gone, waiting) = (world.open_approved(root(APP, "v2")), world.open_approved(root(APP, "v3")));
    gone.says("author", "/apply").assert_contains("Applied: 1 added");
    let page = "/pulls/127.0.0.1/acme/infra/1";
    admin.press(page, "command=unlock");
    gone.reply().assert_contains("write access");

    waiting.comment("author", "/apply");
    waiting.wait_for_progress("#1");
    world.forge.remove_pull(gone.number);
    admin.press(page, "command=unlock");
    waiting.reply().assert_contains("stale");
    let (_, report) = world.doctor(&[]);
    assert!(report.contains("stalls: there are none"), "{report}");
    let audit = world.run_cli(&["audit", "--pull=1"]);
    assert!(audit.contains("hold_released") && audit.contains("operator"), "{audit}");
}

#[test]
fn the_inventory_page_lists_and_filters_roots_as_text() {
    let world = with_a_password("maintainer");
    let visitor = Visitor(&world, "maintainer:open-sesame");
    let pr = world.open_approved(root("live/dev/<b>", "v1").replacing("deploy live/dev/<b>", "deploy b"));
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
    let page = visitor.get("/inventory").body;
    for part in ["1 ahead", "1 unknown", "live/dev/&#60;b&#62;", "/pulls/127.0.0.1/acme/infra/1", "by author"] {
        assert!(page.contains(part), "{part}: {page}");
    }
    let filtered = visitor.get("/inventory?status=unknown&environment=DEV").body;
    assert!(filtered.contains(APP) && !filtered.contains("by author"), "{filtered}");
    assert!(visitor.get("/inventory?repo=other").body.contains("No root matches"));
    assert_eq!(world.get_from_bot("/inventory").status, 401);
}
