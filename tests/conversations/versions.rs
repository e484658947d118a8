//! Which engine a root gets, and where it comes from.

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

/// Each release is a script that notes its version and runs the installed engine.
fn mirror(engine: Engine, versions: &[&str]) -> Web {
    let (web, name) = (Web::start(), engine.name());
    for version in versions {
        let script =
            format!("#!/bin/sh\necho {version} $1 >>$WORLD/ran\nexec '{}' \"$@\"\n", engine.program().display());
        let (archive, file_name) = (zipped(name, script.as_bytes()), format!("{name}_{version}_{}.zip", platform()));
        let folder = if name == "tofu" { format!("/v{version}") } else { format!("/terraform/{version}") };
        let sums = format!("{:064}  other.zip\n{}  {file_name}\n", 0, hex::encode(Sha256::digest(&archive)));
        web.serve(&format!("{folder}/{name}_{version}_SHA256SUMS"), sums);
        web.serve(&format!("{folder}/{file_name}"), archive);
    }
    let list = |entry: fn(&&str) -> String| versions.iter().map(entry).collect::<Vec<_>>().join(",");
    web.serve(
        "/terraform/index.json",
        format!(r#"{{"versions": {{{}}}}}"#, list(|version| format!(r#""{version}": {{}}"#))),
    );
    web.serve("/api.json", format!(r#"{{"versions": [{}]}}"#, list(|version| format!(r#"{{"id": "{version}"}}"#))));
    web
}

fn downloading_from(mirror: &Web) -> Builder {
    let builder = World::builder().flag("--tf-download");
    builder.flag(format!("--tf-download-url={}", mirror.url)).flag(format!("--tofu-download-url={}", mirror.url))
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
        "[init, plan, {run: '$ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION version >$WORLD/version'}]";
    let world = World::builder().repos(&format!("workflows: {{default: {{plan: {{steps: {steps}}}}}}}")).start();
    assert_eq!(world.open(root(APP, "v2")).planned().roots(), [APP]);
    assert!(world.read("version").starts_with("OpenTofu v"));
}
