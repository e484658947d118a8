//! The first page, the queue, and the page of a root.

use crate::support::{
    APP, DATA, Files, Forge, Merge, PAGES_URL, PROD, PullRequest, STAGE, Visitor, World, eventually, failure_in, file,
    pull_page, root, root_on_state_of, run_page,
};

#[test]
fn a_row_follows_a_root_through_its_environments_and_its_page_leads_back() {
    let environments =
        ["{name: prod, dirs: [live/prod/**], after: [stage]}", "{name: stage, dirs: [live/stage/**], after: [dev]}"];
    let builder = World::builder().with_sign_in(PAGES_URL).environments(&environments);
    let world = builder.with(root(STAGE, "v1").and(root(PROD, "v1")).and(root("tools/<b>", "v1"))).start();
    let visitor = Visitor::sign_in(&world, "reader");
    let first = world.open_approved(root(APP, "v2").and(root(STAGE, "v2")));
    let commit = first.head();
    first.says("author", "/apply -e dev");
    first.merge(Merge::Squash);
    world.assert_inventory(&[
        "live/dev/app current",
        "live/prod/app unknown",
        "live/stage/app behind #1",
        "tools/<b> unknown",
    ]);
    visitor.read("/").assert_says(&[
        "1 behind 2 unknown 1 current",
        "Root dev stage prod protected no environment",
        &format!("live/*/app current {commit:.7} #1 behind owed #1 unknown tools/&#60;b&#62; unknown"),
    ]);
    for query in [
        "root=APP+live",
        "root=stage+app",
        "status=behind",
        "environment=production",
        "repo=acme/infra&root=live/*/app",
    ] {
        visitor.read(&format!("/inventory?{query}")).assert_says(&["live/*/app"]).assert_lacks(&["tools"]);
    }
    for query in ["root=app+tools", "status=behind&environment=dev", "repo=other"] {
        visitor.read(&format!("/?{query}")).assert_says(&["No root matches"]);
    }

    let abandoned = world.open_approved(root(APP, "abandoned"));
    abandoned.says("author", "/apply");
    abandoned.close();
    abandoned.reply();
    visitor.read(&pull_page(2)).assert_says(&["closed with changes that are applied and not merged"]);

    let second = world.open_approved(root(APP, "v3").and(failure_in(APP)));
    let running = world.begin_apply(&second);
    for route in ["/", "/queue"] {
        visitor
            .read(route)
            .assert_says(&["Applying: live/dev/app", "Asked for by author at 20"])
            .assert_lacks(&["Applied and"]);
    }
    visitor.read("/").assert_says(&[&format!("live/*/app applying {:.7} #3", second.head())]);
    drop(running);
    second.reply();
    visitor.read("/").assert_says(&["Apply failed", "live/*/app failed"]).assert_lacks(&["Applied and", "Applying"]);
    visitor
        .read(&format!("/roots/127.0.0.1/acme/infra?dir={APP}"))
        .assert_says(&[
            &format!("Last apply Failed {:.7} #3 by author", second.head()),
            &format!("Last good commit before it {commit:.7} #1"),
            &format!("has changed since {commit}"),
            "result: failed",
            "approved by: reviewer",
        ])
        .assert_lacks(&["stage"]);
    first.read_all();
}

#[test]
fn the_roots_that_need_attention_come_first_and_the_others_on_later_pages() {
    let roots =
        (100..220).map(|number| root(&format!("live/dev/r{number}"), "v1")).fold(file("README.md", ""), Files::and);
    let world = World::builder().with_sign_in(PAGES_URL).with(roots).start();
    world.open_approved(failure_in("live/dev/r219")).says("author", "/apply");
    let visitor = Visitor::sign_in(&world, "reader");
    eventually("all roots are listed", || visitor.read("/").0.contains("120 unknown"));
    visitor.read("/").assert_says(&["Root dev live/dev/r219 failed", "r197", "More roots"]).assert_lacks(&["r198"]);
    visitor.read("/?from=99999").assert_says(&["r218"]);
    visitor.read("/?from=100").assert_says(&["r198", "r218", "Previous roots"]).assert_lacks(&["r197", "More roots"]);
}

#[test]
fn a_public_repository_does_not_name_the_private_one_that_it_waits_for() {
    let builder = World::builder().with_sign_in(PAGES_URL).env("PLANGATE_REPO_ALLOWLIST", "127.0.0.1/acme/*");
    let world = builder.environments(&["{name: dev, dirs: [live/**], resource_group: shared}"]).start();
    let (forge, copy) = world.second_repository();
    forge.make_private(&["author", "reviewer"]);
    copy.push(&forge, "author", "change", &root_on_state_of(APP, "live/hidden", "v1"));
    let private = PullRequest::new(&forge, &copy, forge.open("change", "main"), "change".to_owned());
    private.planned();
    private.approved_by("reviewer");
    let (in_line, held) = (world.open_approved(root(DATA, "v2")), world.open_approved(root(APP, "v2")));
    let running = world.begin_apply(&private);

    let (outsider, insider) = (Visitor::sign_in(&world, "reader"), Visitor::sign_in(&world, "reviewer"));
    for (pr, status) in [
        (&in_line, "pending: Number 1 in line behind another repository's pull request, in shared"),
        (&held, "pending: Waiting for another repository's pull request, which holds the state"),
    ] {
        pr.comment("author", "/apply");
        let run = run_page(&pr.wait_for_progress("nother repository's pull request"));
        pr.assert_status("apply", status);
        pr.says_meanwhile("author", "/queue", "| Root | Run |");
        for route in ["/", "/queue", &pull_page(pr.number), &run] {
            outsider
                .read(route)
                .assert_says(&["another repository's pull request"])
                .assert_lacks(&["second", "hidden"]);
            insider.read(route).assert_says(&["acme/second#1"]);
        }
    }
    outsider.read("/audit").assert_lacks(&["second", "hidden"]);
    drop(running);
    private.reply();
    in_line.reply();
    held.comment("author", "/plan");
    held.wait_for_top("Another repository's pull request has applied here");
    for comment in [in_line.read_all(), held.read_all()].iter().flatten() {
        comment.assert_lacks("second").assert_lacks("hidden");
    }
}
