//! Random secrets of each type from each source, in runs that succeed and fail. None may be found in a comment, a status,
//! a page, a log, a notification or the database.
//!
//! The seed also picks the engine and what drives it. `PLANGATE_PLANTINGS` sets how many cases run, and `PLANGATE_SEED`
//! the first of them.

mod planting;
mod values;

use std::collections::BTreeSet;

use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};

use self::planting::{Planting, Source, Use};
use crate::support::{APP, DATA, Engine, Forge, PAGES_URL, PullRequest, Web, World, eventually, file, root, seeds};

const REDACTED: &str = "(sensitive value)";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Driver {
    BuiltInSteps,
    Scripts,
    Terragrunt,
}

fn repos_yaml(planting: &Planting, driver: Driver, engine: Engine) -> String {
    let set = |planted: &planting::Planted| json!({ "env": { "name": format!("TF_VAR_{}", planted.name), "value": planted.secret.text } });
    let run = |args: &str| json!({ "run": format!("{} {args}", engine.name()) });
    let (plan, apply) = match driver {
        Driver::Scripts => ([run("init"), run("plan -var-file=named.tfvars -out $PLANFILE")], run("apply $PLANFILE")),
        _ => ([json!("init"), json!({ "plan": { "extra_args": ["-var-file=named.tfvars"] } })], json!("apply")),
    };
    let plan: Vec<_> = planting.from(Source::EnvStep).map(set).chain(plan).collect();
    let workflow = json!({ "plan": { "steps": plan }, "apply": { "steps": [apply] } });
    json!({ "repos": [{ "id": "/.*/", "apply_requirements": [] }], "workflows": { "default": workflow } }).to_string()
}

/// The passwords that the state has now.
fn made_passwords(world: &World) -> Vec<String> {
    let state: Value = serde_json::from_str(&world.state(APP)).unwrap();
    let passwords = state["resources"].as_array().unwrap().iter().filter(|found| found["type"] == "random_password");
    passwords.map(|found| found["instances"][0]["attributes"]["result"].as_str().unwrap().to_owned()).collect()
}

/// Each place that a reader or an operator can see, with all that it holds.
fn places(world: &World, pr: &PullRequest<'_>, heads: &[String], listener: &Web) -> Vec<(String, String)> {
    world.wait_for_cleanup();
    let comments: String = world.forge.comments(pr.number).into_iter().map(|comment| comment.body).collect();
    let statuses = heads.iter().flat_map(|head| world.forge.statuses(head)).map(|status| status.description).collect();
    let notifications = listener.received("").into_iter().map(|request| request.text).collect();
    let links = Regex::new(&format!(r"{PAGES_URL}(/(?:pulls/[^)]*|runs/(\d+)[^)]*))")).unwrap();
    let links: BTreeSet<_> = links
        .captures_iter(&comments)
        .map(|link| (link[1].to_owned(), link.get(2).map(|run| run.as_str().to_owned())))
        .collect();
    let mut places = vec![
        ("a comment".to_owned(), comments),
        ("a status".to_owned(), statuses),
        ("a notification".to_owned(), notifications),
        ("the server's log".to_owned(), world.bot().log()),
        ("the audit trail".to_owned(), world.run_cli(&["audit"])),
    ];
    assert!(!links.is_empty(), "no comment links to a page");
    for (route, run) in links {
        let page = world.get_from_bot(&route);
        assert_eq!(page.status, 200, "{route}");
        places.push((format!("the page {route}"), page.body));
        places.extend(run.map(|run| (format!("the log of run {run}"), world.run_cli(&["log", &run]))));
    }
    for name in ["data/plangate.db", "data/plangate.db-wal"] {
        places.push((name.to_owned(), String::from_utf8_lossy(&std::fs::read(world.path(name)).unwrap()).into_owned()));
    }
    places
}

/// Runs one case, and returns which secrets have leaked and where.
fn try_planting(seed: u64) -> Vec<String> {
    let engine = [Engine::Tofu, Engine::Terraform][seed as usize % 2];
    let driver = [Driver::BuiltInSteps, Driver::Scripts, Driver::Terragrunt][seed as usize % 3];
    println!("seed {seed}: {engine:?} with {driver:?}");
    let (planting, listener) = (Planting::random(&mut Rng::with_seed(seed)), Web::start());
    listener.serve("/applies", "");
    let notify = json!([{ "event": "apply", "kind": "http", "url": format!("{}/applies", listener.url) }]);
    let builder = World::builder().engine(engine).with_providers().repos(&repos_yaml(&planting, driver, engine));
    let builder = builder.flag(format!("--atlantis-url={PAGES_URL}")).flag(format!("--webhooks={notify}"));
    let builder = planting
        .from(Source::ServerEnvironment)
        .fold(builder, |builder, planted| builder.env(&format!("TF_VAR_{}", planted.name), &planted.secret.text));
    let world = builder.start();
    world.apply_by_hand(DATA, planting.lower_layer());

    let mut files = root(APP, "v1").and(planting.declarations()).and(planting.code(Use::Copies));
    if driver == Driver::Terragrunt {
        files = files.and(file(format!("{APP}/terragrunt.hcl"), ""));
    }
    let pr = world.open(files);
    let mut heads = vec![pr.head()];
    pr.planned().assert_lacks("Plan failed");
    pr.says("author", "/apply").assert_contains("Applied").assert_contains(REDACTED);
    let mut made = made_passwords(&world);
    for (usage, sign) in [
        (Use::FailsToApply, "to replace"),
        (Use::FailsToPlan, "cidrhost"),
        (Use::FailsToValidate, "cidrhost"),
        (Use::FailsToStart, "named.tfvars line"),
    ] {
        pr.push("author", planting.code(usage));
        heads.push(pr.head());
        pr.planned().assert_contains(sign).assert_contains("sensitive value");
        if usage == Use::FailsToApply {
            pr.says("author", "/apply").assert_contains("exit status 1").assert_contains(REDACTED);
            made.extend(made_passwords(&world));
        }
    }
    eventually("both applies are notified", || listener.received("").len() == 2);

    let planted = planting.0.iter().flat_map(|planted| {
        planted
            .secret
            .traces
            .iter()
            .map(|trace| (format!("{:?} from {:?}", planted.secret.kind, planted.source), trace))
    });
    let traces: Vec<_> =
        planted.chain(made.iter().map(|password| ("a password of the apply".to_owned(), password))).collect();
    let mut leaks = Vec::new();
    for (place, text) in places(&world, &pr, &heads, &listener) {
        for (what, trace) in &traces {
            let line = |at: usize| {
                text[text.floor_char_boundary(at.saturating_sub(60))..text.ceil_char_boundary(at + 60)].to_owned()
            };
            leaks.extend(text.find(*trace).map(|at| format!("seed {seed}: {what} is in {place}: {:?}", line(at))));
        }
    }
    leaks
}

#[test]
fn no_planted_secret_is_found() {
    let leaks: Vec<_> = seeds("PLANGATE_PLANTINGS", 3).flat_map(try_planting).collect();
    assert!(leaks.is_empty(), "{} leaks:\n{}", leaks.len(), leaks.join("\n"));
}
