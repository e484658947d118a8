//! Who may see and do what, with the links in comments and with one password.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use http::Request;

use crate::support::{APP, Answer, PAGES_URL, World, eventually, root, send};

/// Someone with a name and a password.
struct PasswordUser<'a>(&'a World, &'a str);

impl PasswordUser<'_> {
    fn send(&self, method: &str, route: &str, form: &str) -> Answer {
        let request = Request::builder().method(method).uri(format!("{}{route}", self.0.bot().url()));
        let request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(self.1)));
        send(request.header("content-type", "application/x-www-form-urlencoded"), form.into())
    }

    fn get(&self, route: &str) -> Answer {
        self.send("GET", route, "")
    }

    /// Submits the form of `page` to `route`.
    fn press(&self, page: &str, route: &str, button: &str) -> Answer {
        let page = self.get(page).body;
        let confirmed =
            if page.contains("confirmed") { between(&page, "name=\"confirmed\" value=\"", '"') } else { "" };
        self.send(
            "POST",
            route,
            &format!("token={}&confirmed={confirmed}&{button}", between(&page, "name=\"token\" value=\"", '"')),
        )
    }
}

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("{start} is not in {text}")).1.split(end).next().unwrap()
}

fn link(comment: &str, to: &str) -> String {
    format!("{to}{}", between(comment, &format!("({PAGES_URL}{to}"), ')'))
}

fn with_a_password(login: &str) -> World {
    let builder = World::builder().flag(format!("--atlantis-url={PAGES_URL}")).flag("--web-basic-auth");
    builder.flag(format!("--web-username={login}")).env("PLANGATE_WEB_PASSWORD", "open-sesame").start()
}

#[test]
fn without_sign_in_a_link_opens_its_own_pull_request_and_nothing_else() {
    let world = World::builder().flag(format!("--atlantis-url={PAGES_URL}")).start();
    let (own, other) = (world.open(root(APP, "mine")), world.open(root(APP, "theirs")));
    let (plan, theirs) = (own.planned(), other.planned());
    let (page, run) = (link(plan.in_full(), "/pulls/"), link(plan.in_full(), "/runs/"));
    assert!(world.get_from_bot(&page).body.contains("mine"));
    eventually("the log is stored", || world.get_from_bot(&run).body.contains("will be created"));

    let (bare, pass) = page.split_once('?').unwrap();
    let others = ["/pulls/", "/runs/"].map(|to| link(theirs.in_full(), to));
    let routes = others.iter().map(|link| link.split('?').next().unwrap()).chain([
        "/",
        "/queue",
        "/audit",
        "/audit/export",
        "/roots/127.0.0.1/acme/infra",
    ]);
    for route in routes.map(|route| format!("{route}?{pass}")).chain([bare.to_owned(), format!("{page}A")]) {
        assert!(matches!(world.get_from_bot(&route).status, 403 | 404), "{route}");
    }
    assert_eq!(PasswordUser(&world, "").send("POST", &page, "token=&command=unlock").status, 403);
}

#[test]
fn the_stop_switch_holds_applies_back_and_needs_the_password_and_the_pages_own_form() {
    let world = with_a_password("maintainer");
    let admin = PasswordUser(&world, "maintainer:open-sesame");
    for guess in ["maintainer:", "maintainer:atlantis", "atlantis:open-sesame"] {
        assert_eq!(PasswordUser(&world, guess).get("/").status, 401);
    }
    assert_eq!(admin.send("POST", "/applies", "token=guessed&stop=true").status, 403);
    assert!(!admin.get("/").body.contains("are stopped"));

    assert_eq!(admin.press("/", "/applies", "stop=true").status, 303);
    let pr = world.open_approved(root(APP, "v2"));
    pr.comment("author", "/apply");
    pr.wait_for_progress("stopped");
    world.assert_nothing_applied();
    admin.press("/", "/applies", "stop=false");
    pr.reply().assert_contains("Applied");

    let export = admin.get("/audit/export?by=maintainer&format=csv").body;
    let events: Vec<_> = export.lines().map(|row| row.split(',').nth(1).unwrap()).collect();
    assert_eq!(events, ["event", "applies_stopped", "applies_allowed"]);
}

#[test]
fn guessing_at_the_password_is_stopped_and_does_not_lock_out_a_browser_that_has_given_it() {
    let world = with_a_password("maintainer");
    let status = |password: &str, cookie: &str| {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("maintainer:{password}")));
        send(Request::get(world.bot().url()).header("authorization", login).header("cookie", cookie), Vec::new()).status
    };
    let use_up_the_guesses = || (0..100).position(|guess| status(&guess.to_string(), "") == 429);
    let first = PasswordUser(&world, "maintainer:open-sesame").get("/");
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
    let admin = PasswordUser(&world, "operator:open-sesame");
    let (gone, waiting) = (world.open_approved(root(APP, "v2")), world.open_approved(root(APP, "v3")));
    gone.says("author", "/apply").assert_contains("Applied: 1 added");
    let page = "/pulls/127.0.0.1/acme/infra/1";
    admin.press("/", page, "command=unlock");
    gone.reply().assert_contains("write access");

    waiting.comment("author", "/apply");
    waiting.wait_for_progress("#1");
    world.forge.remove_pull(gone.number);
    // The press is not judged by what the forge said a moment ago, so it leads to the question.
    admin.press("/", page, "command=unlock");
    assert!(admin.get(page).body.contains("The forge no longer has this pull request"));
    admin.press(page, page, "command=unlock");
    waiting.reply().assert_contains("stale");
    let (_, report) = world.doctor(&[]);
    assert!(report.contains("stalls: there are none"), "{report}");
    let audit = world.run_cli(&["audit", "--pull=1"]);
    assert!(audit.contains("hold_released") && audit.contains("operator"), "{audit}");
}

#[test]
fn a_link_lasts_a_week_and_a_run_thirty_days() {
    let world = World::builder().flag(format!("--atlantis-url={PAGES_URL}")).start();
    let pr = world.open(root(APP, "v2"));
    let plan = pr.planned();
    let (page, run) = (link(plan.in_full(), "/pulls/"), link(plan.in_full(), "/runs/"));
    for (later, status) in [("+6d", 200), ("+8d", 404)] {
        world.restart_bot_later(later);
        assert_eq!([&page, &run].map(|route| world.get_from_bot(route).status), [status; 2], "{later}");
    }
    assert!(world.get_from_bot(&page).body.contains("A link in a comment lasts a week"));

    for (name, value) in [("PLANGATE_WEB_BASIC_AUTH", "true"), ("PLANGATE_WEB_PASSWORD", "open-sesame")] {
        world.set_bot_env(name, value);
    }
    let reader = PasswordUser(&world, "atlantis:open-sesame");
    world.restart_bot_later("+29d");
    assert_eq!(reader.get(&run).status, 200);
    world.restart_bot_later("+31d");
    eventually("the run is deleted", || reader.get(&run).status == 404);
    assert!(reader.get(&run).body.contains("a run is kept for 30 days"));
    assert_eq!(reader.get(&page).status, 200);
    pr.read_all();
}
