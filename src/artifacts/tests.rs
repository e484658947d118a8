use std::{fs, os::unix::fs::PermissionsExt};

use sha2::{Digest as _, Sha256};
use tempfile::TempDir;

use super::*;
use crate::domain::base::{AttemptId, RunId};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const NEW_KEY: &str = "HyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4=";
const PLAN: PlanId = PlanId(7);

/// Does not compress, so that it fills several chunks.
fn noise() -> Vec<u8> {
    (0..5000u32).flat_map(|index| Sha256::digest(index.to_be_bytes())).collect()
}

async fn stored() -> (TempDir, Vault) {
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
    let vault = vault_in(&dir, KEY, &[]);
    let paths = vec![work.join("plan"), work.join("repo/app"), work.join("deleted")];
    vault
        .store(PLAN, Sandbox::default(), Contents { base: work.clone(), paths, providers: work.join("data/providers") })
        .await
        .unwrap();
    (dir, vault)
}

fn vault_in(dir: &TempDir, key: &str, others: &[&str]) -> Vault {
    let keys = Keyring::new(Key::decode(key).unwrap(), others.iter().map(|key| Key::decode(key).unwrap()).collect());
    Vault::new(bucket::folder(&dir.path().join("vault")).unwrap(), keys, dir.path().to_owned())
}

fn file_of(dir: &TempDir, plan: PlanId) -> PathBuf {
    dir.path().join("vault").join(name_of(plan).as_ref())
}

async fn rescue_a_state(dir: &TempDir, vault: &Vault) {
    vault.rescue_state(PLAN, &File::open(dir.path().join("work/plan/plan.tfplan")).unwrap()).await.unwrap();
}

async fn exported(vault: &Vault) -> Result<Vec<u8>, Fault> {
    let mut state = Vec::new();
    vault.export_state(PLAN, &mut state).await.map(|()| state)
}

#[tokio::test]
async fn an_artifact_comes_back_whole_but_for_the_providers() {
    let (dir, vault) = stored().await;
    let back = dir.path().join("back");
    vault.restore(PLAN, Sandbox::default(), back.clone()).await.unwrap();
    assert_eq!(fs::read(back.join("plan/plan.tfplan")).unwrap(), b"a password in plain text");
    assert_eq!(fs::read(back.join("repo/app/lambda.zip")).unwrap(), noise());
    assert!(!back.join("repo/app/.terraform/providers").exists());
}

#[tokio::test]
async fn the_highest_id_is_that_of_a_plan_a_log_or_a_rescued_state() {
    let (dir, vault) = stored().await;
    assert_eq!(vault.highest_id().await.unwrap(), Serial(PLAN.0));
    vault.add_to_log(RunId(10), Piece { turn: AttemptId(11), part: LogPart::Plan, end: 4 }, "text").await.unwrap();
    assert_eq!(vault.highest_id().await.unwrap(), Serial(10));
    vault.rescue_state(PlanId(20), &File::open(dir.path().join("work/plan/plan.tfplan")).unwrap()).await.unwrap();
    for foreign in ["notes", &i64::MAX.to_string()] {
        fs::write(dir.path().join("vault/states").join(foreign), "").unwrap();
    }
    assert_eq!(vault.highest_id().await.unwrap(), Serial(20));
}

#[tokio::test]
async fn a_changed_artifact_is_refused() {
    let (dir, vault) = stored().await;
    let file = file_of(&dir, PLAN);
    let sealed = fs::read(&file).unwrap();
    let flipped = |at: usize| [&sealed[..at], &[!sealed[at]], &sealed[at + 1..]].concat();
    let whole_chunks = 36 + 2 * (65536 + 16);
    for (what, bytes) in [
        ("version", flipped(8)),
        ("nonce", flipped(20)),
        ("middle", flipped(70_000)),
        ("last byte", flipped(sealed.len() - 1)),
        ("cut at a chunk", sealed[..whole_chunks].to_vec()),
        ("longer", [&sealed[..], b"x"].concat()),
        ("empty", Vec::new()),
    ] {
        fs::write(&file, bytes).unwrap();
        assert!(vault.restore(PLAN, Sandbox::default(), dir.path().join(what)).await.is_err(), "{what}");
    }
}

#[tokio::test]
async fn the_refusal_names_its_cause() {
    let (dir, vault) = stored().await;
    let file = file_of(&dir, PLAN);
    fs::write(&file, &fs::read(&file).unwrap()[..100]).unwrap();
    let refusal = vault.restore(PLAN, Sandbox::default(), dir.path().join("back")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "it has been changed since it was stored");
}

#[tokio::test]
async fn an_artifact_opens_only_under_its_own_name_and_key() {
    let (dir, vault) = stored().await;
    fs::copy(file_of(&dir, PLAN), file_of(&dir, PlanId(8))).unwrap();
    assert!(vault.restore(PlanId(8), Sandbox::default(), dir.path().join("back")).await.is_err());

    let refusal =
        vault_in(&dir, NEW_KEY, &[]).restore(PLAN, Sandbox::default(), dir.path().join("back")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "it was encrypted with a key that this server does not have");
}

#[tokio::test]
async fn plans_and_logs_are_removed_after_their_lifetimes_and_a_state_stays() {
    let (dir, vault) = stored().await;
    rescue_a_state(&dir, &vault).await;
    vault.add_to_log(RunId(3), Piece { turn: AttemptId(7), part: LogPart::Plan, end: 5 }, "text").await.unwrap();
    let foreign = dir.path().join("vault/logs/access.log");
    fs::write(&foreign, "").unwrap();
    for (days, kept) in [(6, (true, 1)), (8, (false, 1)), (31, (false, 0))] {
        vault.remove_expired(Timestamp::now() + SignedDuration::from_hours(24 * days)).await.unwrap();
        assert_eq!((file_of(&dir, PLAN).exists(), vault.pieces_of_log(RunId(3), None).await.unwrap().len()), kept);
    }
    assert_eq!(exported(&vault).await.unwrap(), b"a password in plain text");
    assert!(foreign.exists());
}

#[tokio::test]
async fn after_a_change_of_keys_a_plan_opens_and_a_state_no_longer_needs_the_old_one() {
    let (dir, vault) = stored().await;
    rescue_a_state(&dir, &vault).await;
    let (changing, changed) = (vault_in(&dir, NEW_KEY, &[KEY]), vault_in(&dir, NEW_KEY, &[]));
    changing.restore(PLAN, Sandbox::default(), dir.path().join("back")).await.unwrap();
    assert!(exported(&changed).await.is_err());

    changing.reseal_states().await.unwrap();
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
fn a_ticket_opens_for_its_purpose_until_it_expires() {
    let keys = Keyring::new(Key::decode(KEY).unwrap(), Vec::new());
    let redeemed = |purpose, seconds| {
        keys.redeem::<u8>(purpose, &keys.ticket("one", &7, SignedDuration::from_secs(seconds)).unwrap())
    };
    assert_eq!([redeemed("one", 60), redeemed("other", 60), redeemed("one", 0)], [Some(7), None, None]);
}
