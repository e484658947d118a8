//! Receipts: an in-toto statement about one apply, in a signed DSSE envelope.

use anyhow::{Context, anyhow};
use serde_json::{Value, json};
use sigstore_types::{DsseEnvelope, DsseSignature, KeyId, PayloadBytes, SignatureBytes, intoto::Statement};

use super::{PublicKey, Record, SigningKey};
use crate::domain::base::RunId;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const PREDICATE_TYPE: &str = "urn:plangate:receipt:v1";

/// `records` are those of the run, oldest first. They come from the database, so each must be signed by one of the
/// `trusted` keys, or whoever can write there could have anything signed.
pub fn receipt(run: RunId, records: &[Record], trusted: &[PublicKey], key: &SigningKey) -> anyhow::Result<String> {
    for record in records {
        record.check_signature(trusted).map_err(|why| anyhow!("audit record {} {why}", record.number))?;
    }
    // A run starts again if the engine finds its plan stale, and gets a second result if an interrupted apply turns out
    // to have ended. The last of each counts.
    let last = |event: &str| {
        let matching = records.iter().filter(|record| record.field("event") == event && record.field("run") == run.0);
        matching.max_by_key(|record| record.number)
    };
    let started = last("apply_started").context(
        "the audit trail has no apply that started with that number. Take the number from an `apply_started` record, \
         or from the address of the apply's page",
    )?;
    let finished = last("apply_finished").filter(|finished| finished.number > started.number);
    let finished = finished.context("the apply has not ended. Ask again once its comment has the result")?;

    let payload = serde_json::to_vec(&statement(started, finished)?)?;
    let signature = SignatureBytes::new(key.sign(PAYLOAD_TYPE, &payload));
    let signature = DsseSignature::new(signature, KeyId::default());
    Ok(serde_json::to_string(&DsseEnvelope::new(PAYLOAD_TYPE, PayloadBytes::new(payload), signature))?)
}

fn statement(started: &Record, finished: &Record) -> serde_json::Result<Statement> {
    let plan = started.field("plan");
    // A custom workflow may leave no plan file.
    let file = plan["digest"].as_str().map(|digest| json!({ "name": "plan", "digest": { "sha256": digest } }));
    let code = json!({ "name": started.field("repo"), "digest": { "gitCommit": plan["commit"] } });
    let subjects = serde_json::from_value(Value::from_iter(file.into_iter().chain([code])))?;

    let mut predicate = json!({
        "requested_by": started.field("by"),
        "started_at": started.field("at"),
        "finished_at": finished.field("at"),
        "result": finished.field("result"),
        "records": ([started, finished].map(|record| json!({ "number": record.number, "digest": record.field("digest") }))),
    });
    for name in ["run", "repo", "pull", "through", "root", "rules", "approved_by", "emergency", "reviewed_plan", "plan"]
    {
        predicate[name] = started.field(name).clone();
    }
    Ok(Statement::new(subjects, PREDICATE_TYPE, predicate))
}
