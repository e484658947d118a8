//! What stands in place of a page that cannot be shown.

use crate::support::{APP, Answer, Fault, PAGES_URL, PageText, Visitor, World, pull_page, root};

#[test]
fn every_refusal_is_a_page_that_says_what_is_wrong_and_leads_on() {
    let world = World::builder().with_sign_in(PAGES_URL).start();
    world.open(root(APP, "v2")).planned();
    let (visitor, pull) = (Visitor::sign_in(&world, "reader"), pull_page(1));
    let assert_notice = |answer: Answer, status: u16, words: &str| {
        assert_eq!(answer.status, status, "{answer}");
        PageText::of(&answer).assert_says(&[words, "Environments Queue Audit trail", "reader"]);
        assert!(
            answer.body.contains(r#"class="button""#) && answer.headers.contains_key("content-security-policy"),
            "{answer}"
        );
    };
    for route in
        ["/nope", "/runs/abc", "/runs/99999999999999999999", "/runs/1/2", "/pulls/x", "/roots/x", "/static/nope"]
    {
        assert_notice(visitor.get(route), 404, "Page not found");
    }
    for (route, words) in [
        ("/?from=abc", "Its “from” is “abc”, and must be a number"),
        ("/inventory?status=fine", "must be current, ahead"),
        (&format!("{pull}?from=-1"), "Its “from” is “-1”"),
        (&format!("{pull}?action=explode"), "Its “action” is “explode”"),
        (&format!("{pull}?q=a&q=b"), "repeated"),
        ("/audit?before=x", "a record's number"),
        ("/audit/export?format=pdf", "csv or jsonl"),
        ("/confirm/127.0.0.1/acme/infra/1?command=apply", "not known"),
        ("/runs/%ff", "Something in this address is wrong"),
    ] {
        assert_notice(visitor.get(route), 400, words);
    }
    assert_notice(visitor.get("/applies"), 405, "cannot be used in this way");
    assert_notice(visitor.submit(&visitor.get("/"), "/applies", ("stop", "true")), 403, "--web-admins");

    world.restart_bot();
    world.forge.inject(Fault::Outage);
    assert_notice(visitor.get(&pull), 503, "Try again in a minute");
    world.forge.recover();
}
