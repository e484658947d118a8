//! Drift, on a real Gitea, with a real provider whose file is changed outside the engine.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{APP, Builder, DATA, Files, Forge, Gitea, PROD, Web, World, eventually, file, root};

fn with_a_file(dir: &str) -> Files {
    let code =
        "terraform {\n required_providers {\n local = { source = \"registry.terraform.io/hashicorp/local\" }\n }\n}
        resource \"local_file\" \"motd\" {\n filename = \"$WORLD/cloud/motd\"\n content = \"as in the code\"\n}";
    root(dir, "v1").and(file(format!("{dir}/motd.tf"), code))
}

fn with_drift(environment: &str) -> Builder {
    World::builder().with_providers().environments(&[environment]).flag("--api-secret=s")
}

fn scan(world: &World<Gitea>, environment: &str) -> Value {
    serde_json::from_str(&world.scan_for_drift(environment)).unwrap()
}

fn states(world: &World<Gitea>) -> Vec<String> {
    world.forge.issues().iter().map(|issue| issue["state"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn drift_opens_an_issue_and_fixing_it_there_closes_the_issue() {
    let web = Web::start();
    web.serve("/drift", "");
    let webhooks = json!([{ "event": "drift", "kind": "http", "url": format!("{}/drift", web.url) }]).to_string();
    let world = with_drift("{name: prod, apply: on_merge, drift: {}}")
        .with(with_a_file(PROD))
        .flag("--metrics-port=0")
        .env("PLANGATE_WEBHOOKS", &webhooks)
        .start_on_gitea();
    world.apply_by_hand(PROD, with_a_file(PROD));
    assert_eq!((&scan(&world, "prod")["projects_with_drift"], states(&world).len()), (&json!(0), 0));

    std::fs::write(world.path("cloud/motd"), "changed by hand").unwrap();
    _ = (scan(&world, "prod"), scan(&world, "prod"));
    assert_snapshot!(world.forge.issues()[0]["body"].as_str().unwrap().split_once('\n').unwrap().1, @"
    **Drift in `prod`: 1 of 1 root.**

    To make the infrastructure match the code again, comment `/plan` here, have someone else comment `/approve`, then comment `/apply`. To keep a change that was made outside, add it to the code. plangate never fixes drift on its own. This issue closes once the drift is gone.

    | Root | Changes to fix it | Changed outside | Code and last apply differ |
    |---|---|---|---|
    | `live/prod/app` | 1 to add | `local_file.motd` |  |
    ");
    assert!(world.bot().full_metrics().contains(r#"plangate_drifted_roots{environment="prod"} 1"#));
    assert_eq!((states(&world), world.read("cloud/motd")), (vec!["open".to_owned()], "changed by hand".to_owned()));

    let shouted = format!("127.0.0.1/{}/INFRA", world.forge.organization());
    world.run_cli(&["drift", "--repo", &shouted, "-e", "prod", "--wait"]);
    assert_eq!(states(&world), ["open"], "another spelling is the same watch");

    let issue = world.issue(1);
    issue.says("reader", "/plan").assert_contains("no write access");
    assert_eq!(issue.says("author", "/plan").roots(), [PROD]);
    issue.says("author", "/approve").assert_contains("they asked for the plan");
    issue.says("author", "/apply").assert_contains("needs 1 approval");
    issue.says("reviewer", "/approve").assert_contains("Approved by");
    issue.says("author", "/apply").assert_contains("Applied: 1 added");
    assert_eq!(world.read("cloud/motd"), "as in the code");

    eventually("the issue is closed, and that is told", || states(&world) == ["closed"] && web.received("").len() == 2);
    let told: Vec<_> = web.received("").iter().map(|told| told.body["projects_with_drift"].clone()).collect();
    assert_eq!(told, [1, 0], "a scan without news tells nobody");
    let scans: Vec<_> =
        web.received("").iter().map(|told| told.body["detection_id"].as_str().unwrap().to_owned()).collect();
    assert!(scans[0] != scans[1] && scans[0].split('-').map(str::len).eq([8, 4, 4, 4, 12]), "{scans:?}");
    assert!(world.run_cli(&["audit"]).contains(r#""through":"drift_issue""#));

    let other = world.forge.open_issue();
    world.forge.comment(other, "author", "/help");
    issue.says("author", "/plan").assert_contains("no drift");
    assert_eq!(world.forge.comments(other).len(), 1);
}

#[test]
fn on_a_schedule_two_replicas_keep_one_issue_about_code_that_was_never_applied() {
    let world = with_drift("{name: dev, drift: {schedule: '*/3 * * * * *'}}").for_replicas().start_on_gitea();
    let _other = world.start_replica("other", &[]);
    // The bot learns of the repository only once something is planned in it.
    world.open(root(PROD, "v1")).planned();
    let says =
        |words: &str| world.forge.issues().first().is_some_and(|issue| issue["body"].as_str().unwrap().contains(words));
    eventually("the issue is opened", || says("| `live/dev/app` | 1 to add |  | `terraform_data.service` |"));

    world.push(
        "maintainer",
        "main",
        file(
            format!("{DATA}/main.tf"),
            "terraform {\n backend \"local\" {\n path = \"$WORLD/state/data\"\n}\n}\nnonsense {}",
        ),
    );
    eventually("it is kept current", || {
        says("1 of 2 roots, and 1 cannot be checked") && says("Unsupported block type")
    });
    assert_eq!((states(&world), world.journal().len()), (vec!["open".to_owned()], 0));
}

#[test]
fn a_held_state_is_skipped_until_its_pull_request_is_closed_unmerged() {
    let world = with_drift("{name: dev, drift: {}}").start_on_gitea();
    world.apply_by_hand(APP, root(APP, "v1"));
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply").assert_contains("Applied");

    let repo = format!("{}/infra", world.forge.organization());
    assert_eq!(world.call_api("/api/drift/detect", "s", json!({ "repository": repo, "type": "Gitea" })).status, 202);
    let status = || {
        world.call_api(&format!("/api/drift/status?repository={repo}&type=Gitea"), "s", Value::Null).json()["data"]["environments"][0].clone()
    };
    eventually("the scan has ended", || status()["in_progress"] == false);
    assert_eq!((&status()["projects_with_drift"], states(&world).len()), (&json!(0), 0));

    world.forge.close(pr.number);
    pr.reply().assert_contains("applied and not merged");
    eventually("its root is scanned", || states(&world) == ["open"] && status()["projects"][0]["path"] == APP);
}

#[test]
fn on_github_a_scan_opens_the_issue_and_a_later_scan_closes_it() {
    let world = with_drift("{name: dev, drift: {}}").start();
    let scan = || world.scan_for_drift("dev");
    let states = || world.forge.issues().iter().map(|issue| issue["state"].clone()).collect::<Vec<_>>();
    scan();
    eventually("the issue is opened", || states() == ["open"]);
    assert!(world.forge.issues()[0]["body"].as_str().unwrap().contains("| `live/dev/app` | 1 to add |"));

    world.apply_by_hand(APP, root(APP, "v1"));
    scan();
    eventually("the issue is closed", || states() == ["closed"]);
}
