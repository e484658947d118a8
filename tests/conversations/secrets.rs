//! The engine must not see the bot's secrets, and nobody may see a plan's secrets.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::{APP, ARTIFACT_KEY, DATA, WEBHOOK_SECRET, World, file, on_both_engines, root};

const NO_FILES: [PathBuf; 0] = [];
const PASSWORD: &str = "correct-horse-battery";
const DATABASE: &str = r#"
variable "password" { sensitive = true }
resource "terraform_data" "database" { input = var.password }
"#;

#[test]
fn a_sensitive_value_is_in_no_comment_and_in_none_of_the_bots_files() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).env("TF_VAR_password", PASSWORD).start();
        let pr = world.open(file("live/dev/app/database.tf", DATABASE));
        pr.planned().assert_contains("(sensitive value)").assert_lacks(PASSWORD);
        assert_eq!(files_with(&world, PASSWORD), NO_FILES);

        pr.approved_by("reviewer");
        pr.says("author", "/apply").assert_contains("Applied: 2 added").assert_lacks(PASSWORD);
        assert!(world.state(APP).contains(PASSWORD));

        // This plan also shows the resource's `output`, which is a copy of the value.
        pr.says("author", "/plan -- -destroy").assert_contains("2 to destroy").assert_lacks(PASSWORD);
        assert_eq!(files_with(&world, PASSWORD), NO_FILES);
        assert!(!world.bot().log().contains(PASSWORD));
    });
}

#[test]
fn the_engine_gets_the_servers_environment_without_the_bots_settings() {
    let world = World::builder()
        .before_the_engine("env >>$WORLD/seen")
        .env("CLOUD_REGION", "north")
        .env("ATLANTIS_LOG_LEVEL", "debug")
        .env("COPY_OF_A_SECRET", WEBHOOK_SECRET)
        .start();
    let pr = world.open_approved(root(APP, "v2").replacing("${var.release}", "$CLOUD_REGION"));
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app north"]);

    let (seen, token) = (world.read("seen"), world.forge.token());
    assert!(seen.contains("CLOUD_REGION=north"));
    // These two variables tell a workflow about its engine, and are not the bot's settings.
    let is_given = |line: &&str| {
        line.starts_with("ATLANTIS_TERRAFORM_VERSION=") || line.starts_with("ATLANTIS_TERRAFORM_DISTRIBUTION=")
    };
    let mut inherited = seen.lines().filter(|line| !is_given(line));
    assert!(!inherited.any(|line| line.starts_with("PLANGATE_") || line.starts_with("ATLANTIS_")), "{seen}");
    for secret in [WEBHOOK_SECRET, token, &BASE64_STANDARD.encode(format!("x-access-token:{token}"))] {
        assert!(!seen.contains(secret), "the engine saw {secret}");
        assert!(!world.bot().log().contains(secret), "the log has {secret}");
        assert_eq!(files_with(&world, secret), NO_FILES);
    }
}

#[test]
fn a_plan_is_stored_only_in_encrypted_form() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.wait_for_cleanup();

    // A search for the plan's words would prove little, as a plan file is compressed anyway.
    let [artifact] = &world.files_in("data/artifacts/plans")[..] else { panic!("one plan makes one artifact") };
    let bytes = std::fs::read(artifact).unwrap();
    for (format, magic) in [("zip", &b"PK\x03\x04"[..]), ("gzip", b"\x1f\x8b\x08\x00"), ("tar", b"ustar")] {
        assert!(!contains(&bytes, magic), "the artifact holds a {format} file in plain");
    }

    pr.says("author", "/apply").assert_contains("Applied");
    world.wait_for_cleanup();
}

#[test]
fn an_altered_artifact_is_not_applied() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    let artifact = world.files_in("data/artifacts/plans").remove(0);
    let mut bytes = std::fs::read(&artifact).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(artifact, bytes).unwrap();

    pr.says("author", "/apply").assert_contains("The stored plan cannot be used");
    world.assert_nothing_applied();

    pr.says("author", "/plan");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn one_plans_artifact_is_refused_for_another_plan() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    let approved = world.files_in("data/artifacts/plans").remove(0);
    world.open(root(DATA, "v1")).planned();
    let other = world.files_in("data/artifacts/plans").into_iter().find(|artifact| *artifact != approved).unwrap();
    std::fs::copy(other, approved).unwrap();

    pr.says("author", "/apply").assert_contains("The stored plan cannot be used");
    world.assert_nothing_applied();
}

/// The files in the bot's data directory that contain `text`.
fn files_with(world: &World, text: &str) -> Vec<PathBuf> {
    world.wait_for_cleanup();
    let has_text = |path: &PathBuf| std::fs::read(path).is_ok_and(|bytes| contains(&bytes, text.as_bytes()));
    world.files_in("data").into_iter().filter(has_text).collect()
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[test]
fn a_failed_plan_shows_its_error_and_not_its_unredacted_partial_output() {
    let holder =
        |value: &str| format!("resource \"terraform_data\" \"holder\" {{\n  input = sensitive(\"{value}\")\n}}\n");
    let failing = r#"resource "terraform_data" "gate" {
      lifecycle {
        precondition {
          condition     = var.release == "never"
          error_message = "Not today."
        }
      }
    }
    "#;
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v1").and(file("live/dev/app/holder.tf", holder("the-old-password"))));
    let changed = file("live/dev/app/holder.tf", holder("the-new-password")).and(file("live/dev/app/gate.tf", failing));
    let pr = world.open(root(APP, "v1").and(changed));
    pr.planned().assert_contains("Not today.").assert_lacks("the-old-password");
}

#[test]
fn a_secret_given_as_a_flag_leaves_the_command_line() {
    let spy = "tr '\\0' ' ' < /proc/$PPID/cmdline >> $WORLD/seen";
    let world = World::builder().flag(format!("--artifact-key={ARTIFACT_KEY}")).before_the_engine(spy).start();
    world.open(root(APP, "v2")).planned();
    let seen = world.read("seen");
    assert!(seen.contains(" server ") && !seen.contains(ARTIFACT_KEY), "{seen}");
    assert!(!world.files_in("data").iter().any(|file| file.ends_with("artifact.key")), "the given key was not used");
}
