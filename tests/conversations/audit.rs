//! `plangate audit` with its filters, `key` and `verify`, and `plangate receipt`.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use insta::assert_snapshot;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{
    APP, ARTIFACT_KEY, DATA, PROD, Reply, World, eventually, failure_in, isolated, outcome, program, root,
};

#[test]
fn the_trail_tells_who_asked_who_approved_what_was_applied_and_under_which_rules() {
    let world = World::start();
    let pr = world.open(root(PROD, "v2"));
    pr.planned();
    pr.says("author", "/apply");
    let earlier = world.run_cli(&["audit"]);
    pr.approved_by("reviewer");
    pr.says("maintainer", "/apply");

    let trail = world.run_cli(&["audit"]);
    assert!(trail.starts_with(&earlier));
    let records: Vec<Value> = trail.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let deeds: Vec<_> = records.iter().map(|record| format!("{} by {}", record["event"], record["by"])).collect();
    assert_snapshot!(deeds.join("\n"), @r#"
    "apply_refused" by "author"
    "apply_requested" by "maintainer"
    "apply_started" by "maintainer"
    "apply_finished" by "maintainer"
    "#);

    let [_, requested, started, finished] = &records[..] else { panic!("{trail}") };
    assert_eq!(started["approved_by"], json!(["reviewer"]));
    assert_snapshot!(started["rules"], @r#"{"apply":"comment","approval_covers":"plan","approvals":1,"approvers":[],"environment":"prod","group":"prod","protected":true}"#);
    assert!(started["plan"]["digest"].is_string() && started["plan"]["commit"].is_string());
    assert_eq!((&requested["plan"], &finished["plan"]), (&started["plan"], &started["plan"]));
    assert_snapshot!(finished["result"], @r#""succeeded""#);
    assert_eq!(world.run_cli(&["audit", "--pull=2"]), "");
}

fn witness_in(comment: &Reply) -> String {
    let witness = Regex::new(r"Audit record `(\d+:[0-9a-f]{64})`").unwrap();
    format!("--witness={}", &witness.captures(comment.in_full()).expect("the comment has no witness")[1])
}

fn try_cli(world: &World, args: &[&str]) -> String {
    outcome(world.with_the_bots_settings(program()).args(args).arg("--data-dir=data"))
}

#[track_caller]
fn assert_starts(output: &str, start: &str) {
    assert!(output.starts_with(start), "{output}");
}

#[test]
fn what_is_done_to_the_database_shows_and_gets_no_receipt() {
    let world = World::start();
    let witness = witness_in(&world.open_approved(root(PROD, "v2")).says("author", "/apply"));
    let verdict = || world.verify_export(world.run_cli(&["audit"]), &[&witness]);
    let receipt = || try_cli(&world, &["receipt", &world.audited("apply_requested")[0]["run"].to_string()]);
    assert_starts(&verdict(), "Verified: records 1 to 3 are complete");
    assert_starts(&receipt(), r#"{"payloadType":"application/vnd.in-toto+json""#);

    world.sql(&["DELETE FROM audit WHERE id = 3"]);
    assert_starts(&verdict(), "exit 1: plangate: not verified: record 3, which a witness names, is not among");
    assert!(receipt().contains("the apply has not ended"));

    world.sql(&["UPDATE audit SET record = replace(record, 'reviewer', 'maintainer')"]);
    assert_starts(&verdict(), "exit 1: plangate: not verified: record 2, on line 2, was changed or added");
    assert!(receipt().contains("audit record 2 was changed or added"));

    // A damaged trail does not stop the server, and what it records from then on can still be proved.
    world.sql(&["UPDATE audit SET record = 'damaged' WHERE id = 2"]);
    world.open_approved(root(APP, "v2")).says("author", "/apply").assert_contains("Applied");
    assert_starts(&world.verify_export(world.run_cli(&["audit"]), &["--from=4"]), "Verified: records 4 to 6");
}

#[test]
fn the_server_does_not_sign_over_a_trail_that_was_cut_or_stripped() {
    let strip = "UPDATE audit SET record = replace(json_remove(record, '$.number', '$.previous', '$.key', '$.digest', '$.signature'), 'reviewer', 'other')";
    for (change, restarts, verdict) in [
        ("DELETE FROM audit WHERE id > 1", false, "record 2 says that the database had lost record 3"),
        ("DELETE FROM audit", true, "record 1 says that the database had lost record 3"),
        (strip, false, "record 1 has no signature, although"),
        (strip, true, "record 5 says that the database had lost record 3"),
    ] {
        let world = World::start();
        world.open_approved(root(PROD, "v2")).says("author", "/apply");
        world.sql(&[change]);
        if restarts {
            world.restart_bot();
        }
        let newest = witness_in(&world.open_approved(root(APP, "v2")).says("author", "/apply"));
        assert_starts(
            &world.verify_export(world.run_cli(&["audit"]), &[&newest]),
            &format!("exit 1: plangate: not verified: {verdict}"),
        );
    }
}

#[test]
fn an_export_verifies_however_it_was_saved() {
    let world = World::start();
    world.open_approved(root(APP, "v2")).says("author", "/apply");
    let export = format!("\u{feff}{}\r\n\r\n", world.run_cli(&["audit"]).replace('\n', "\r\n"));
    let with_only_returns = export.replace('\n', "").into_bytes();
    for saved in [export.encode_utf16().flat_map(u16::to_le_bytes).collect(), export.into_bytes(), with_only_returns] {
        assert_starts(&world.verify_export(saved, &[]), "Verified: records 1 to 3");
    }
    let no_key = world.verify_export("", &["--key=export.jsonl"]);
    assert!(no_key.contains("export.jsonl has no public key in PEM"), "{no_key}");
    let elsewhere = outcome(isolated(program(), &world.path("")).args(["audit", "key", "--data-dir=home"]));
    assert!(
        elsewhere.contains("there is no home/artifact.key") && !world.path("home/artifact.key").exists(),
        "{elsewhere}"
    );
}

/// cosign runs without a network, so that it can fetch nothing.
#[test]
fn cosign_verifies_a_receipt_that_leads_from_the_approver_to_the_result() {
    let world = World::start();
    let pr = world.open_approved(root(PROD, "v2").and(failure_in(PROD)));
    pr.says("maintainer", "/apply");
    let started = &world.audited("apply_started")[0];
    let receipt = world.run_cli(&["receipt", &started["run"].to_string()]);
    let mut envelope: Value = serde_json::from_str(&receipt).unwrap();
    let payload = String::from_utf8(BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap()).unwrap();
    let predicate = &serde_json::from_str::<Value>(&payload).unwrap()["predicate"];
    assert_eq!(
        ["/approved_by/0", "/requested_by", "/plan/commit", "/result"].map(|field| predicate
            .pointer(field)
            .unwrap()
            .as_str()
            .unwrap()),
        ["reviewer", "maintainer", &pr.head(), "failed"]
    );

    std::fs::write(world.path("key.pem"), world.run_cli(&["audit", "key"])).unwrap();
    let cosign = |receipt: &str, digest: &str| {
        std::fs::write(world.path("receipt.json"), receipt).unwrap();
        let mut command = isolated("unshare", &world.path(""));
        command.args([
            "--map-root-user",
            "--net",
            "cosign",
            "verify-blob-attestation",
            "--key=key.pem",
            "--signature=receipt.json",
        ]);
        command.args([
            "--type=urn:plangate:receipt:v1",
            "--insecure-ignore-tlog",
            "--digestAlg=sha256",
            "--digest",
            digest,
        ]);
        outcome(&mut command)
    };
    let digest = started["plan"]["digest"].as_str().unwrap();
    assert_eq!(cosign(&receipt, digest), "");
    assert_starts(&cosign(&receipt, &"0".repeat(64)), "exit 1");
    envelope["payload"] = BASE64_STANDARD.encode(payload.replace("failed", "succeeded")).into();
    assert_starts(&cosign(&envelope.to_string(), digest), "exit 1");
}

#[test]
fn two_replicas_share_one_chain_through_a_change_of_the_key() {
    let world = World::builder().for_replicas().start();
    let old_key = world.run_cli(&["audit", "key"]);
    world.open_approved(root(APP, "v2")).says("author", "/apply");
    let first_run = world.audited("apply_started")[0]["run"].to_string();

    const NEW_KEY: &str = "ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8=";
    world.set_bot_env("PLANGATE_OTHER_ARTIFACT_KEYS", &format!("{ARTIFACT_KEY},{NEW_KEY}"));
    let other = world.start_machine("other");
    world.set_bot_env("PLANGATE_ARTIFACT_KEY", NEW_KEY);
    world.restart_bot();
    let pulls = [DATA, PROD].map(|dir| world.open_approved(root(dir, "v2")));
    pulls[0].comment("author", "/apply");
    pulls[1].comment("author", "/apply");
    pulls[0].reply().assert_contains("Applied");
    let witness = witness_in(&pulls[1].reply());
    drop(other);

    let trail = world.run_cli(&["audit"]);
    assert!(world.verify_export(&trail, &[]).contains("record 1, on line 1, is signed with a key that was not given"));
    std::fs::write(world.path("old.pem"), old_key).unwrap();
    assert_starts(&world.verify_export(&trail, &["--key=old.pem", &witness]), "Verified: records 1 to 9");

    let stale = world
        .with_the_bots_settings(program())
        .args(["audit", "key"])
        .env("PLANGATE_ARTIFACT_KEY", ARTIFACT_KEY)
        .output();
    assert!(String::from_utf8(stale.unwrap().stderr).unwrap().contains("the running server signs with another key"));
    world.set_bot_env("PLANGATE_OTHER_ARTIFACT_KEYS", "");
    assert!(try_cli(&world, &["receipt", &first_run]).contains("add its other public key with --key"));
    assert_starts(&try_cli(&world, &["receipt", &first_run, "--key=old.pem"]), "{");
}

#[test]
fn a_dropped_apply_names_who_dropped_it_and_why() {
    let world = World::start();
    let (holder, waiting) = (world.open_approved(root(APP, "v2")), world.open_approved(root(APP, "v3")));
    holder.says("author", "/apply");
    let drop_by = |action: &dyn Fn()| {
        let earlier = (world.audited("apply_requested").len(), world.audited("apply_dropped").len());
        waiting.comment("author", "/apply");
        eventually("the apply waits", || world.audited("apply_requested").len() > earlier.0);
        action();
        eventually("the apply is dropped", || world.audited("apply_dropped").len() > earlier.1);
        let record = world.audited("apply_dropped").pop().unwrap();
        json!([record["by"], record["through"], record["reason"], record["requested_by"]])
    };
    assert_eq!(
        drop_by(&|| _ = waiting.comment("maintainer", "/cancel")),
        json!(["maintainer", "pull_request", "cancelled", "author"])
    );
    assert_eq!(drop_by(&|| waiting.close()), json!([null, "pull_request", "closed", "author"]));
    world.stop_bot();
    waiting.read_all();
}
