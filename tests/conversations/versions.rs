//! Which engine a root gets, and where it comes from.

use std::sync::LazyLock;

use pgp::{
    composed::{DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedSecretKey, SubkeyParamsBuilder},
    crypto::hash::HashAlgorithm,
    packet::{SignatureConfig, SignatureType},
    ser::Serialize,
    types::{KeyDetails, Password, SigningKey},
};
use sha2::{Digest, Sha256};

use crate::support::{
    APP, Builder, DATA, Engine, Files, Web, World, atlantis_yaml, file, on_both_engines, platform, required_env, root,
    zipped,
};

/// A root in the syntax that both Terraform 0.11 and later versions accept.
const OLD_ROOT: &str = r#"terraform {
  backend "local" {
    path = "$WORLD/state/old.tfstate"
  }
}

resource "null_resource" "service" {
  provisioner "local-exec" {
    command = "echo applied >>$WORLD/journal"
  }
}
"#;

fn requiring(dir: &str, constraint: &str) -> Files {
    root(dir, "v2")
        .and(file(format!("{dir}/versions.tf"), format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n")))
}

/// The key that signs the mirrors' releases. As with HashiCorp's key, a subkey can sign too.
static MIRROR_KEY: LazyLock<SignedSecretKey> = LazyLock::new(new_key);

fn new_key() -> SignedSecretKey {
    let subkey = SubkeyParamsBuilder::default().key_type(KeyType::Ed25519Legacy).can_sign(true).build().unwrap();
    let mut key = SecretKeyParamsBuilder::default();
    key.key_type(KeyType::Ed25519Legacy).can_certify(true).can_sign(true).primary_user_id("mirror".into());
    key.subkey(subkey).build().unwrap().generate(&mut rand::rng()).unwrap()
}

fn armored(key: &SignedSecretKey) -> String {
    key.to_public_key().to_armored_string(Default::default()).unwrap()
}

fn signature(key: &impl SigningKey, sums: &str) -> Vec<u8> {
    let (password, digest) = (Password::empty(), HashAlgorithm::Sha256);
    let signature = DetachedSignature::sign_binary_data(&mut rand::rng(), key, &password, digest, sums.as_bytes());
    signature.unwrap().to_bytes().unwrap()
}

/// Serves a release with no signature, and returns the path and the text of its checksums. The release is a script
/// that notes its version and runs the installed engine.
fn serve_unsigned_release(web: &Web, engine: Engine, version: &str) -> (String, String) {
    let name = engine.name();
    let script = format!("#!/bin/sh\necho {version} $1 >>$WORLD/ran\nexec '{}' \"$@\"\n", engine.program().display());
    let (archive, file_name) = (zipped(name, script.as_bytes()), format!("{name}_{version}_{}.zip", platform()));
    let folder = if name == "tofu" { format!("/v{version}") } else { format!("/terraform/{version}") };
    let sums = format!("{:064}  other-{file_name}\n{}  {file_name}\n", 0, hex::encode(Sha256::digest(&archive)));
    let sums_path = format!("{folder}/{name}_{version}_SHA256SUMS");
    web.serve(&sums_path, sums.clone());
    web.serve(&format!("{folder}/{file_name}"), archive);
    (sums_path, sums)
}

/// Each engine's releases are signed as its makers do it: OpenTofu's with the primary key, Terraform's with a subkey.
fn mirror(engine: Engine, versions: &[&str]) -> Web {
    let web = Web::start();
    for version in versions {
        let (path, sums) = serve_unsigned_release(&web, engine, version);
        match engine {
            Engine::Tofu => web.serve(&format!("{path}.gpgsig"), signature(&MIRROR_KEY.primary_key, &sums)),
            Engine::Terraform => web.serve(&format!("{path}.sig"), signature(&MIRROR_KEY.secret_subkeys[0].key, &sums)),
        }
    }
    let list = |entry: fn(&&str) -> String| versions.iter().map(entry).collect::<Vec<_>>().join(",");
    web.serve(
        "/terraform/index.json",
        format!(r#"{{"versions": {{{}}}}}"#, list(|version| format!(r#""{version}": {{}}"#))),
    );
    web.serve("/api.json", format!(r#"{{"versions": [{}]}}"#, list(|version| format!(r#"{{"id": "{version}"}}"#))));
    web
}

fn with_only_the_makers_keys(mirror: &Web) -> Builder {
    let builder = World::builder().flag("--tf-download");
    builder.flag(format!("--tf-download-url={}", mirror.url)).flag(format!("--tofu-download-url={}", mirror.url))
}

fn with_key_file(mirror: &Web, keys: String) -> Builder {
    with_only_the_makers_keys(mirror).server_files(file("keys.asc", keys)).flag("--tf-download-key-files=keys.asc")
}

fn downloading_from(mirror: &Web) -> Builder {
    with_key_file(mirror, armored(&MIRROR_KEY))
}

fn assert_no_archive_was_fetched(world: &World, mirror: &Web) {
    assert_eq!((mirror.received(".zip").len(), world.files_in("data/bin")), (0, vec![]));
}

#[test]
fn old_terraforms_plan_and_apply() {
    let ways = [
        (
            "0.11.14",
            "PLANGATE_TEST_OLD_PROVIDERS",
            atlantis_yaml("projects: [{dir: old, terraform_version: v0.11.14}]"),
        ),
        (
            "0.12.31",
            "PLANGATE_TEST_OLD_PROVIDERS",
            file("old/versions.tf", r#"terraform { required_version = "~> 0.12.0" }"#),
        ),
        ("0.13.7", "PLANGATE_TEST_PROVIDERS", file(".terraform-version", "0.13.7\r\n")),
    ];
    for (version, providers, pin) in ways {
        let plugins = format!("-plugin-dir={}", required_env(providers));
        let world = World::builder().engine(Engine::Terraform).env("TF_CLI_ARGS_init", &plugins).with(pin).start();
        let pr = world.open(file("old/main.tf", OLD_ROOT));
        assert_eq!(
            pr.planned().assert_contains("null_resource.service").assert_lacks("Refreshing").results(),
            "old: 1 to add"
        );
        pr.says("author", "/version").assert_contains(&format!("`terraform {version}`"));
        pr.approved_by("reviewer");
        assert_eq!(pr.says("author", "/apply").results(), "old: Applied: 1 added");
        assert_eq!(pr.says("author", "/plan").results(), "old: No changes");
        assert_eq!(world.journal(), ["applied"]);
    }
}

#[test]
fn a_version_that_is_not_installed_is_downloaded_once_and_kept() {
    on_both_engines(|engine| {
        let mirror = mirror(engine, &["1.99.0"]);
        let world = downloading_from(&mirror)
            .engine(engine)
            .with(file("live/.terraform-version", "1.99.0"))
            .with(file(".opentofu-version", "1.99.0"))
            .start();
        let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")));
        world.restart_bot();
        assert_eq!(pr.says("author", "/apply").roots(), [APP, DATA]);
        assert_eq!((world.read("ran").matches("1.99.0 apply").count(), mirror.received(".zip").len()), (2, 1));
    });
}

#[test]
fn a_constraint_uses_an_installed_version_or_else_the_newest_release_that_fits() {
    on_both_engines(|engine| {
        let mirror = mirror(engine, &["1.98.0", "1.98.7", "1.98.8-rc1", "1.99.0"]);
        let world = downloading_from(&mirror).engine(engine).start();
        let pr = world.open(requiring(APP, ">= 1.0"));
        assert_eq!((pr.planned().roots(), mirror.received("").len()), (vec![APP], 0));

        // The release only claims to be that version, so the engine itself then refuses the root.
        pr.push("author", requiring(APP, "~> 1.98.0"));
        pr.planned();
        assert_eq!(world.read("ran"), "1.98.7 init\n");
    });
}

#[test]
fn a_download_with_the_wrong_checksum_never_runs() {
    let mirror = mirror(Engine::Tofu, &["1.99.0"]);
    mirror.serve(
        &format!("/v1.99.0/tofu_1.99.0_{}.zip", platform()),
        zipped("tofu", b"#!/bin/sh\necho other >$WORLD/ran"),
    );
    let world = downloading_from(&mirror).start();
    let pr = world.open(requiring(APP, "1.99.0"));
    pr.planned().assert_contains("Plan failed").assert_contains("does not have the release's checksum");
    assert_eq!((world.read("ran"), world.files_in("data/bin")), (String::new(), vec![]));
}

#[test]
fn a_release_with_a_missing_or_wrong_signature_is_refused_until_the_mirror_is_mended() {
    let mirror = Web::start();
    let (path, sums) = serve_unsigned_release(&mirror, Engine::Tofu, "1.99.0");
    let world = downloading_from(&mirror).with(file(".opentofu-version", "1.99.0")).start();
    let pr = world.open(root(APP, "v2"));
    pr.planned()
        .assert_contains("Plan failed")
        .assert_contains("tofu_1.99.0_SHA256SUMS.gpgsig is missing")
        .assert_contains("--tf-download-key-files");

    let (good, stranger) = (signature(&MIRROR_KEY.primary_key, &sums), new_key());
    let mut damaged = good.clone();
    *damaged.last_mut().unwrap() ^= 1;
    let untrusted = format!("the key {:X}, which this server does not trust", stranger.fingerprint());
    for (served, problem) in [
        (signature(&stranger.primary_key, &sums), untrusted.as_str()),
        (signature(&MIRROR_KEY.primary_key, "other checksums"), "does not match the checksums"),
        (damaged, "does not match the checksums"),
        (good[..good.len() / 2].to_vec(), "is not an OpenPGP signature"),
        (b"<html>Sign in</html>".to_vec(), "is not an OpenPGP signature"),
        (Vec::new(), "is not an OpenPGP signature"),
        (vec![0; 2 << 20], "is larger than 1 MiB"),
    ] {
        mirror.serve(&format!("{path}.gpgsig"), served);
        pr.says("author", "/plan").assert_contains("Plan failed").assert_contains(problem);
    }

    mirror.serve(&format!("{path}.gpgsig"), good);
    mirror.fail_once_at(".gpgsig", 503);
    pr.says("author", "/plan").assert_contains("503").assert_lacks("no trusted signature");
    assert_no_archive_was_fetched(&world, &mirror);

    pr.says("author", "/plan").assert_lacks("Plan failed");
    assert!(world.read("ran").contains("1.99.0 plan"));
}

#[test]
fn a_mirrors_key_is_not_trusted_unless_the_server_names_it() {
    on_both_engines(|engine| {
        let mirror = mirror(engine, &["1.99.0"]);
        let world = with_only_the_makers_keys(&mirror).engine(engine).start();
        world.open(requiring(APP, "1.99.0")).planned().assert_contains("which this server does not trust");
        assert_no_archive_was_fetched(&world, &mirror);
    });
}

#[test]
fn either_of_a_terraform_releases_two_signatures_is_enough() {
    for (trusted, untrusted) in [(".72D7468F.sig", ".sig"), (".sig", ".72D7468F.sig")] {
        let mirror = Web::start();
        let (path, sums) = serve_unsigned_release(&mirror, Engine::Terraform, "1.99.0");
        mirror.serve(&format!("{path}{trusted}"), signature(&MIRROR_KEY.primary_key, &sums));
        mirror.serve(&format!("{path}{untrusted}"), signature(&new_key().primary_key, &sums));
        // The key that signed is the second one in the file.
        let builder = with_key_file(&mirror, armored(&new_key()) + &armored(&MIRROR_KEY));
        let world = builder.engine(Engine::Terraform).start();
        world.open(requiring(APP, "1.99.0")).planned();
        assert_eq!(world.read("ran"), "1.99.0 init\n");
    }
}

#[test]
fn a_revoked_key_and_a_subkey_that_its_key_never_signed_are_refused() {
    let (primary, mut revoked, mut extended) = (&MIRROR_KEY.primary_key, MIRROR_KEY.clone(), new_key());
    let revocation = SignatureConfig::v4(SignatureType::KeyRevocation, primary.algorithm(), HashAlgorithm::Sha256);
    let revocation = revocation.sign_key(primary, &Password::empty(), primary.public_key()).unwrap();
    revoked.details.revocation_signatures.push(revocation);
    extended.secret_subkeys.push(MIRROR_KEY.secret_subkeys[0].clone());

    for (keys, problem) in [
        (armored(&MIRROR_KEY) + &armored(&revoked), "which is revoked"),
        (armored(&extended), "which this server does not trust"),
    ] {
        let mirror = mirror(Engine::Terraform, &["1.99.0"]);
        let world = with_key_file(&mirror, keys).engine(Engine::Terraform).start();
        world.open(requiring(APP, "1.99.0")).planned().assert_contains(problem);
        assert_no_archive_was_fetched(&world, &mirror);
    }
}

#[test]
fn a_key_file_that_holds_no_public_key_is_named() {
    let secret_key = MIRROR_KEY.to_armored_string(Default::default()).unwrap();
    let world = World::builder().server_files(file("secret.asc", secret_key)).start();
    for (name, problem) in [("secret.asc", "not a list of public OpenPGP keys"), ("absent.asc", "No such file")] {
        let (passed, output) = world.doctor(&[&format!("--tf-download-key-files={name}")]);
        let names_the_file = output.contains(&format!("{name} from --tf-download-key-files"));
        assert!(!passed && names_the_file && output.contains(problem), "{output}");
    }
}

#[test]
fn with_downloads_off_a_missing_version_is_named_and_no_other_is_used() {
    let world = World::start();
    let pr = world.open(requiring(APP, "1.99.0"));
    pr.planned()
        .assert_contains("Plan failed")
        .assert_contains("no tofu = 1.99.0 is on the server's PATH, and downloads are off");
}

#[test]
fn a_script_calls_the_roots_engine_by_atlantiss_name_for_it() {
    let steps =
        "init, plan, {run: '$ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION version >$WORLD/version'}";
    let world = World::builder().with_steps("plan", steps).start();
    assert_eq!(world.open(root(APP, "v2")).planned().roots(), [APP]);
    assert!(world.read("version").starts_with("OpenTofu v"));
}
