//! Tests on the data directory of a format 1 server that used SQLite.

use std::fs::File;

use tempfile::TempDir;
use walkdir::WalkDir;

use super::{assert_pinned, databases::Database, fixture, key, parse_without_loss, read};
use crate::{
    artifacts::{ArtifactStore, Keyring, bucket, sha256},
    domain::{
        base::{PlanId, RunId},
        records::{Claim, RunState},
        terraform::Plan,
    },
    system::sandbox::Sandbox,
};

fn keys() -> Keyring {
    Keyring::new(key(), Vec::new())
}

fn artifact_store() -> ArtifactStore {
    ArtifactStore::new(bucket::folder(&fixture("data/artifacts")).unwrap(), keys(), std::env::temp_dir())
}

#[tokio::test]
async fn each_plan_is_decrypted_and_has_the_digest_on_record() {
    for [record] in Database::sqlite().rows("plans", ["record"]).await {
        let plan: Plan = parse_without_loss(&record);
        let folder = TempDir::new().unwrap();
        artifact_store().restore(plan.id, Sandbox::default(), folder.path().to_owned()).await.unwrap();
        let files = WalkDir::new(folder.path()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let digests: Vec<_> = files.map(|file| sha256(File::open(file.path()).unwrap()).unwrap()).collect();
        assert!(digests.contains(plan.file.digest().unwrap()), "no file of plan {} has its digest", plan.id);
    }
}

#[tokio::test]
async fn each_log_is_found_and_decrypted() {
    let artifacts = artifact_store();
    let mut digests = Vec::new();
    for [run] in Database::sqlite().rows("history ORDER BY id", ["id"]).await {
        let run = RunId(run.parse().unwrap());
        for piece in artifacts.log_chunks(run, None).await.unwrap() {
            let text = artifacts.read_log(run, piece).await.unwrap();
            digests.push((format!("{run}/{piece}"), sha256(text.as_bytes()).unwrap().as_str().to_owned()));
        }
    }
    assert_pinned("log-digests.txt", &digests);
}

#[tokio::test]
async fn the_rescued_state_is_exported_as_before() {
    let mut state = Vec::new();
    artifact_store().export_state(PlanId(17), &mut state).await.unwrap();
    assert_eq!(String::from_utf8(state).unwrap().trim_end(), read("rescued-state.json").trim_end());
}

#[tokio::test]
async fn the_journal_of_a_started_apply_gives_the_claim_on_its_run() {
    let claim: Claim = parse_without_loss(&read("data/work/48.begun"));
    let RunState::Applying { lease, plan, .. } = &claim.run.run_state else { panic!("{claim:?} is not of an apply") };
    assert_eq!(plan.id, PlanId(48));
    assert_eq!(lease.attempt, claim.attempt);

    let database = Database::sqlite();
    assert_eq!(database.open().await.queue().await.unwrap().runs[&claim.run.id], claim.run);
}

/// Links in comments and sign-in cookies are tickets, so they must stay valid across an upgrade.
#[test]
fn a_ticket_is_still_redeemed() {
    assert_eq!(keys().decrypt_unexpired("pass forge.test/acme/infra#12", read("ticket.txt").trim_end()), Some(()));
}
