use std::{fs, os::unix::fs::PermissionsExt};

use sha2::{Digest as _, Sha256};
use tempfile::TempDir;

use super::*;
use crate::domain::base::{AttemptId, RunId};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const NEW_KEY: &str = "HyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4=";
const PLAN: PlanId = PlanId(7);

/// Bytes that do not compress, so that they fill several chunks.
fn noise() -> Vec<u8> {
    (0..5000u32).flat_map(|index| Sha256::digest(index.to_be_bytes())).collect()
}

async fn stored() -> (TempDir, ArtifactStore) {
    let dir = TempDir::new().unwrap();
    let work = dir.path().join("work");
    for (path, content) in [
        ("plan/plan.tfplan", &b"a password in plain text"[..]),
        ("repo/app/lambda.zip", &noise()),
        ("repo/app/.terraform/providers/large", b""),
    ] {
        fs::create_dir_all(work.join(path).parent().unwrap()).unwrap();
        fs::write(work.join(path), content).unwrap();
    }
    let artifacts = store_in(&dir, KEY, &[]);
    let paths = vec![work.join("plan"), work.join("repo/app"), work.join("deleted")];
    artifacts
        .store(
            PLAN,
            Sandbox::default(),
            PlanFiles { base: work.clone(), paths, providers: work.join("data/providers") },
        )
        .await
        .unwrap();
    (dir, artifacts)
}

fn store_in(dir: &TempDir, key: &str, others: &[&str]) -> ArtifactStore {
    let keys = Keyring::new(Key::decode(key).unwrap(), others.iter().map(|key| Key::decode(key).unwrap()).collect());
    ArtifactStore::new(bucket::folder(&dir.path().join("artifacts")).unwrap(), keys, dir.path().to_owned())
}

fn file_of(dir: &TempDir, plan: PlanId) -> PathBuf {
    dir.path().join("artifacts").join(name_of(plan).as_ref())
}

async fn rescue_a_state(dir: &TempDir, artifacts: &ArtifactStore) {
    artifacts.rescue_state(PLAN, &File::open(dir.path().join("work/plan/plan.tfplan")).unwrap()).await.unwrap();
}

async fn exported(artifacts: &ArtifactStore) -> Result<Vec<u8>, Fault> {
    let mut state = Vec::new();
    artifacts.export_state(PLAN, &mut state).await.map(|()| state)
}

#[tokio::test]
async fn an_artifact_is_restored_whole_except_for_providers() {
    let (dir, artifacts) = stored().await;
    let back = dir.path().join("back");
    artifacts.restore(PLAN, Sandbox::default(), back.clone()).await.unwrap();
    assert_eq!(fs::read(back.join("plan/plan.tfplan")).unwrap(), b"a password in plain text");
    assert_eq!(fs::read(back.join("repo/app/lambda.zip")).unwrap(), noise());
    assert!(!back.join("repo/app/.terraform/providers").exists());
}

#[tokio::test]
async fn the_highest_id_is_that_of_a_plan_a_log_or_a_rescued_state() {
    let (dir, artifacts) = stored().await;
    assert_eq!(artifacts.highest_id().await.unwrap(), Serial(PLAN.0));
    artifacts
        .add_to_log(RunId(10), LogChunk { attempt: AttemptId(11), part: LogPart::Plan, end: 4 }, "text")
        .await
        .unwrap();
    assert_eq!(artifacts.highest_id().await.unwrap(), Serial(10));
    artifacts.rescue_state(PlanId(20), &File::open(dir.path().join("work/plan/plan.tfplan")).unwrap()).await.unwrap();
    for foreign in ["notes", &i64::MAX.to_string()] {
        fs::write(dir.path().join("artifacts/states").join(foreign), "").unwrap();
    }
    assert_eq!(artifacts.highest_id().await.unwrap(), Serial(20));
}

#[tokio::test]
async fn a_changed_artifact_is_refused() {
    let (dir, artifacts) = stored().await;
    let file = file_of(&dir, PLAN);
    let encrypted = fs::read(&file).unwrap();
    let flipped = |at: usize| [&encrypted[..at], &[!encrypted[at]], &encrypted[at + 1..]].concat();
    let whole_chunks = 36 + 2 * (65536 + 16);
    for (what, bytes) in [
        ("version", flipped(8)),
        ("nonce", flipped(20)),
        ("middle", flipped(70_000)),
        ("last byte", flipped(encrypted.len() - 1)),
        ("cut at a chunk", encrypted[..whole_chunks].to_vec()),
        ("longer", [&encrypted[..], b"x"].concat()),
        ("empty", Vec::new()),
    ] {
        fs::write(&file, bytes).unwrap();
        assert!(artifacts.restore(PLAN, Sandbox::default(), dir.path().join(what)).await.is_err(), "{what}");
    }
}

#[tokio::test]
async fn the_refusal_names_its_cause() {
    let (dir, artifacts) = stored().await;
    let file = file_of(&dir, PLAN);
    fs::write(&file, &fs::read(&file).unwrap()[..100]).unwrap();
    let refusal = artifacts.restore(PLAN, Sandbox::default(), dir.path().join("back")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "the file has been changed since it was stored");
}

#[tokio::test]
async fn an_artifact_decrypts_only_under_its_own_name_and_key() {
    let (dir, artifacts) = stored().await;
    fs::copy(file_of(&dir, PLAN), file_of(&dir, PlanId(8))).unwrap();
    assert!(artifacts.restore(PlanId(8), Sandbox::default(), dir.path().join("back")).await.is_err());

    let refusal =
        store_in(&dir, NEW_KEY, &[]).restore(PLAN, Sandbox::default(), dir.path().join("back")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "the stored file was encrypted with a key that this server does not have");
}

#[tokio::test]
async fn plans_and_logs_are_removed_after_their_lifetimes_and_a_state_stays() {
    let (dir, artifacts) = stored().await;
    rescue_a_state(&dir, &artifacts).await;
    artifacts
        .add_to_log(RunId(3), LogChunk { attempt: AttemptId(7), part: LogPart::Plan, end: 5 }, "text")
        .await
        .unwrap();
    let foreign = dir.path().join("artifacts/logs/access.log");
    fs::write(&foreign, "").unwrap();
    for (days, kept) in [(6, (true, 1)), (8, (false, 1)), (31, (false, 0))] {
        artifacts.remove_expired(Timestamp::now() + SignedDuration::from_hours(24 * days)).await.unwrap();
        assert_eq!((file_of(&dir, PLAN).exists(), artifacts.log_chunks(RunId(3), None).await.unwrap().len()), kept);
    }
    assert_eq!(exported(&artifacts).await.unwrap(), b"a password in plain text");
    assert!(foreign.exists());
}

#[tokio::test]
async fn after_key_rotation_a_plan_decrypts_and_a_state_no_longer_needs_the_old_key() {
    let (dir, artifacts) = stored().await;
    rescue_a_state(&dir, &artifacts).await;
    let changing = store_in(&dir, NEW_KEY, &[KEY]);
    let changed = store_in(&dir, NEW_KEY, &[]);
    changing.restore(PLAN, Sandbox::default(), dir.path().join("back")).await.unwrap();
    assert!(exported(&changed).await.is_err());

    changing.reencrypt_states().await.unwrap();
    assert_eq!(exported(&changed).await.unwrap(), b"a password in plain text");
}

#[test]
fn a_new_key_is_private_and_stays() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("key");
    assert_eq!(Key::from_file(&path).unwrap().id(), Key::from_file(&path).unwrap().id());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_expiring_value_decrypts_for_its_purpose_until_it_expires() {
    let keys = Keyring::new(Key::decode(KEY).unwrap(), Vec::new());
    let redeemed = |purpose, seconds| {
        keys.decrypt_unexpired::<u8>(
            purpose,
            &keys.encrypt_expiring("one", &7, SignedDuration::from_secs(seconds)).unwrap(),
        )
    };
    assert_eq!([redeemed("one", 60), redeemed("other", 60), redeemed("one", 0)], [Some(7), None, None]);
}
