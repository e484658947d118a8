use std::{fs, os::unix::fs::PermissionsExt};

use tempfile::TempDir;

use super::*;

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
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
    let vault = Vault::open(dir.path().join("vault"), Key::decode(KEY).unwrap()).unwrap();
    vault
        .store(PLAN, work.clone(), vec![work.join("plan"), work.join("repo/app"), work.join("deleted")])
        .await
        .unwrap();
    (dir, vault)
}

#[tokio::test]
async fn an_artifact_comes_back_whole_but_for_the_providers() {
    let (dir, vault) = stored().await;
    let back = dir.path().join("back");
    vault.restore(PLAN, back.clone()).await.unwrap();
    assert_eq!(fs::read(back.join("plan/plan.tfplan")).unwrap(), b"a password in plain text");
    assert_eq!(fs::read(back.join("repo/app/lambda.zip")).unwrap(), noise());
    assert!(!back.join("repo/app/.terraform/providers").exists());
}

#[tokio::test]
async fn a_changed_artifact_is_refused() {
    let (dir, vault) = stored().await;
    let file = vault.dir.join(name(PLAN));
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
        assert!(vault.restore(PLAN, dir.path().join(what)).await.is_err(), "{what}");
    }
}

#[tokio::test]
async fn the_refusal_names_its_cause() {
    let (dir, vault) = stored().await;
    let file = vault.dir.join(name(PLAN));
    fs::write(&file, &fs::read(&file).unwrap()[..100]).unwrap();
    let refusal = vault.restore(PLAN, dir.path().join("back")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "it has been changed since it was stored");
}

#[tokio::test]
async fn an_artifact_opens_only_under_its_own_name_and_key() {
    let (dir, vault) = stored().await;
    fs::copy(vault.dir.join(name(PLAN)), vault.dir.join(name(PlanId(8)))).unwrap();
    assert!(vault.restore(PlanId(8), dir.path().join("back")).await.is_err());

    let other = Vault { key: Key::from_file(&dir.path().join("key")).unwrap(), ..vault };
    let refusal = other.restore(PLAN, dir.path().join("back")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "it was encrypted with another key");
}

#[tokio::test]
async fn an_artifact_is_removed_after_its_lifetime() {
    let (dir, vault) = stored().await;
    vault.rescue_state(PLAN, dir.path().join("work/plan/plan.tfplan")).await.unwrap();
    let day = std::time::Duration::from_secs(86_400);
    for (days, kept) in [(6, true), (8, false)] {
        vault.remove_expired(SystemTime::now() + day * days).await.unwrap();
        assert_eq!(vault.dir.join(name(PLAN)).exists(), kept);
    }
    let mut state = Vec::new();
    vault.export_state(PLAN, &mut state).unwrap();
    assert_eq!(state, b"a password in plain text", "a rescued state stays");
}

#[test]
fn a_new_key_is_private_and_stays() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("key");
    assert_eq!(Key::from_file(&path).unwrap().id(), Key::from_file(&path).unwrap().id());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
