//! Cancel, Unlock and Resume: who gets them, what they ask, and what is recorded.

use serde_json::{Value, json};

use crate::support::{APP, DATA, PAGES_URL, PROD, Visitor, World, location, pull_page, root};

const QUESTION: &str = "/confirm/127.0.0.1/acme/infra/1?command=unlock";

fn presses(world: &World) -> Value {
    let press = |record: Value| {
        json!([
            record["by"],
            record["command"],
            record["result"],
            record["root"]["dir"],
            record["rules"]["environment"]
        ])
    };
    world.audited("button_pressed").into_iter().map(press).collect()
}

#[test]
fn only_someone_who_can_use_a_button_now_gets_it() {
    let builder =
        World::builder().with_sign_in(PAGES_URL).flag("--gh-team-allowlist=*:plan,*:apply,*:unlock,sre:cancel");
    let world = builder.environments(&["{name: dev, dirs: [live/**], approvers: ['@acme/sre']}"]).start();
    world.forge.set_team("sre", &["reviewer"]);
    let visitors = ["reader", "author", "reviewer"].map(|login| Visitor::sign_in(&world, login));
    let buttons = |number| visitors.each_ref().map(|visitor| visitor.buttons(&pull_page(number)));
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    assert_eq!(buttons(1), ["", "unlock", "unlock"]);

    let running = world.begin_apply(&first);
    assert_eq!(buttons(1), ["", "", ""], "neither button stops an apply that has begun");
    world.crash_machine();
    drop(running);
    world.restart_bot();
    first.reply();
    second.comment("author", "/apply");
    second.wait_for_progress("are paused");
    assert_eq!(buttons(1), ["", "", "unlock resume"]);
    assert_eq!(buttons(2), ["", "unlock", "cancel unlock resume"]);

    visitors[2]
        .press(&pull_page(2), "cancel")
        .assert_says(&["Cancelled the runs of live/dev/data", "Apply live/dev/data Stopped"]);
    let dropped = &world.audited("apply_dropped")[0];
    assert_eq!(
        json!([dropped["by"], dropped["through"], dropped["requested_by"]]),
        json!(["reviewer", "page", "author"])
    );
    visitors[2]
        .press(&pull_page(1), "resume")
        .assert_says(&["Applies are resumed in dev", "Next: Comment /plan"])
        .assert_lacks(&["are paused", "/resume"]);
    assert_eq!(
        presses(&world),
        json!([["reviewer", "cancel", "done", DATA, "dev"], ["reviewer", "resume", "done", APP, "dev"]])
    );
    first.reply().assert_contains("`reviewer` has asked for `/resume` on the web page");
    second.reply();
    second.reply();
}

#[test]
fn unlock_asks_first_and_again_if_more_would_be_lost() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    let (visitor, pr) = (Visitor::sign_in(&world, "author"), world.open(root(APP, "v2")));
    pr.planned();
    let unlock = |page| location(&visitor.submit(page, &pull_page(1), ("command", "unlock")));
    let (page, question) = (visitor.get(&pull_page(1)), visitor.get(QUESTION));
    assert_eq!(unlock(&page), QUESTION);
    visitor.read(QUESTION).assert_says(&["It discards the plans of live/dev/app, with their approvals."]);

    pr.push("author", root(PROD, "v2"));
    pr.planned();
    assert_eq!(unlock(&question), QUESTION);
    assert_eq!(presses(&world), json!([]));
    visitor
        .press(&pull_page(1), "unlock")
        .assert_says(&["Discarded what was planned for", "Not planned"])
        .assert_lacks(&["to add ·", "Unlock"]);
    pr.reply();
    assert_eq!(
        presses(&world),
        json!([["author", "unlock", "done", APP, "dev"], ["author", "unlock", "done", PROD, "prod"]])
    );
}

#[test]
fn a_press_that_does_nothing_says_so() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    let pr = world.open(root(APP, "v2").and(root(DATA, "v2")).and(root(PROD, "v2")));
    pr.planned();
    for (login, answer) in [("reader", "no write access"), ("author", "There was nothing to cancel")] {
        Visitor::sign_in(&world, login).press(&pull_page(1), "cancel").assert_says(&[answer]);
        pr.reply().assert_contains(login).assert_contains(answer);
    }
    let expected = json!([
        ["reader", "cancel", "refused", null, "dev"],
        ["reader", "cancel", "refused", PROD, "prod"],
        ["author", "cancel", "nothing_to_do", null, "dev"],
        ["author", "cancel", "nothing_to_do", PROD, "prod"],
    ]);
    assert_eq!(presses(&world), expected);
    Visitor::sign_in(&world, "reader")
        .read("/audit")
        .assert_says(&["author on the page", "command: cancel; result: nothing_to_do"]);
}
