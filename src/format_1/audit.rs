//! The audit trail is a public format. Its records are never parsed, so these tests write them and compare.

use super::{assert_keeps, parse_without_loss, read, records::records};
use crate::domain::{
    base::{PlanId, RunId, SubjectId},
    command::CommandName,
    decide::ApplyEnding,
    records::{AuditEvent, AuditRecord, AuditedPlan, ButtonResult, Obstacle},
    samples::{at, config_of, login, pull_id, root_id, sha},
    terraform::Plan,
};

/// One record for each event, each result of an apply and each channel.
fn audit_records() -> Vec<AuditRecord> {
    let records = records();
    let stored = |wanted| records.iter().filter(move |(kind, _)| kind == wanted).map(|(_, json)| json.as_str());
    let obstacles: Vec<Obstacle> = stored("Obstacle").map(parse_without_loss).collect();
    let audited = AuditedPlan::from(&parse_without_loss::<Plan>(stored("Plan").next().unwrap()));
    let run = RunId(3);
    let plan = || audited.clone();
    let finished = |ending: ApplyEnding| AuditEvent::ApplyFinished { run, plan: plan(), result: ending.into() };
    let dropped = || AuditEvent::ApplyDropped { run, requested_by: None, reason: "cancelled" };
    let events = [
        AuditEvent::ApplyRequested { run, plan: plan() },
        AuditEvent::refused(&obstacles),
        dropped(),
        AuditEvent::ApplyStarted {
            run,
            plan: plan(),
            reviewed_plan: PlanId(2),
            approved_by: vec![login("reviewer")],
            emergency: None,
        },
        finished(ApplyEnding::Succeeded),
        finished(ApplyEnding::Failed),
        finished(ApplyEnding::Stale),
        finished(ApplyEnding::Interrupted),
        AuditEvent::InterruptRequested { run },
        AuditEvent::Skipped { commit: sha('a'), pushes_up_to: None },
        AuditEvent::PolicyWaived { policy_set: "tags".to_owned(), plan: plan() },
        AuditEvent::WaiversCleared,
        AuditEvent::HoldReleased,
        AuditEvent::Resumed { run },
        AuditEvent::ForceUnlocked { lock: "stuck-lock".to_owned(), succeeded: true },
    ];

    let config = config_of("repos: [{id: /.*/, environments: [{name: prod, approvers: [reviewer, '@acme/sre']}]}]");
    let (pull, root, by) = (pull_id(12), root_id("live/prod/app"), login("author"));
    let rules = config.rules_of(&pull.repo, &root.clone().into());
    let mut all = Vec::from(events.map(|event| AuditRecord::new(at(0), &pull, Some(&root), &rules, Some(&by), event)));
    for subject in ["forge.test/acme/infra#api-7", "forge.test/acme/infra#drift-9"] {
        let subject: SubjectId = subject.parse().unwrap();
        all.push(AuditRecord::new(at(0), &subject, Some(&root), &rules, None, dropped()));
    }
    all.extend([
        AuditRecord::for_web_action(
            at(0),
            Some(&pull),
            &by,
            AuditEvent::button_pressed(CommandName::Apply, ButtonResult::Done),
        ),
        AuditRecord::for_web_action(at(0), None, &by, AuditEvent::AppliesStopped),
        AuditRecord::for_web_action(at(0), None, &by, AuditEvent::AppliesAllowed),
    ]);
    all
}

#[test]
fn every_audit_event_is_written_with_the_same_names_and_values() {
    let (stored, written) = (read("audit-events.jsonl"), audit_records());
    assert_eq!(stored.lines().count(), written.len());
    for (stored, written) in stored.lines().zip(written) {
        assert_keeps(stored, &written);
        // The `event` column, which filters use, gets its text from strum, while the JSON gets it from serde.
        assert_eq!(serde_json::to_value(&written).unwrap()["event"], <&str>::from(&written.event));
    }
}
