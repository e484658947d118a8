//! The audit trail is a public format. Its records are never parsed, so these tests write them and compare.

use super::{assert_keeps, parse_without_loss, read, records::records};
use crate::domain::{
    audit::{Deed, PlanFacts, Record},
    command::Verb,
    desk::Ending,
    gate::Obstacle,
    ids::{PlanId, RunId},
    names::PullId,
    plan::Plan,
    samples::{at, login, policy_of, pull_id, root_id, sha},
};

/// One record of each event and each result of an apply, and one through each channel.
fn audit_records() -> Vec<Record> {
    let records = records();
    let stored = |wanted| records.iter().filter(move |(kind, _)| kind == wanted).map(|(_, json)| json.as_str());
    let obstacles: Vec<Obstacle> = stored("Obstacle").map(parse_without_loss).collect();
    let facts = PlanFacts::from(&parse_without_loss::<Plan>(stored("Plan").next().unwrap()));
    let (run, plan) = (RunId(3), || facts.clone());
    let finished = |ending: Ending| Deed::ApplyFinished { run, plan: plan(), result: ending.into() };
    let deeds = [
        Deed::ApplyRequested { run, plan: plan() },
        Deed::refused(&obstacles),
        Deed::ApplyDropped { run },
        Deed::ApplyStarted { run, plan: plan(), reviewed_plan: PlanId(2), approved_by: vec![login("reviewer")] },
        finished(Ending::Succeeded),
        finished(Ending::Failed),
        finished(Ending::Stale),
        finished(Ending::Interrupted),
        Deed::InterruptRequested { run },
        Deed::Skipped { commit: sha('a') },
        Deed::PolicyWaived { policy_set: "tags".to_owned(), plan: plan() },
        Deed::WaiversCleared,
        Deed::HoldReleased,
        Deed::Resumed { run },
        Deed::ForceUnlocked { lock: "stuck-lock".to_owned(), succeeded: true },
    ];

    let policy = policy_of("repos: [{id: /.*/, environments: [{name: prod, approvers: [reviewer, '@acme/sre']}]}]");
    let (pull, root, by) = (pull_id(12), root_id("live/prod/app"), login("author"));
    let rules = policy.rules_of(&pull.repo, &root.clone().into());
    let mut all = Vec::from(deeds.map(|deed| Record::new(at(0), &pull, &root, &rules, Some(&by), deed)));
    for subject in ["forge.test/acme/infra#api-7", "forge.test/acme/infra#drift-9"] {
        let subject: PullId = subject.parse().unwrap();
        all.push(Record::new(at(0), &subject, &root, &rules, None, Deed::ApplyDropped { run }));
    }
    all.extend([
        Record::of_no_root(at(0), Some(&pull), &by, Deed::ButtonPressed { command: Verb::Apply, refused: false }),
        Record::of_no_root(at(0), None, &by, Deed::AppliesStopped),
        Record::of_no_root(at(0), None, &by, Deed::AppliesAllowed),
    ]);
    all
}

#[test]
fn every_audit_event_is_written_with_the_same_names_and_values() {
    let (stored, written) = (read("audit-events.jsonl"), audit_records());
    assert_eq!(stored.lines().count(), written.len());
    for (stored, written) in stored.lines().zip(written) {
        assert_keeps(stored, &written);
        // The `event` column, by which the trail is filtered, gets its text from another derive than the JSON does.
        assert_eq!(serde_json::to_value(&written).unwrap()["event"], <&str>::from(&written.deed));
    }
}
