//! The provider cache, with real providers.

use std::path::{Path, PathBuf};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::support::{
    APP, Backend, Builder, Certificate, Engine, Files, Web, World, file, on_both_engines, platform, required_env, root,
    symlink, zipped,
};

const NULL: &str = "registry.terraform.io/hashicorp/null";
/// OpenTofu would rewrite a lock file that names HashiCorp's registry, and so run `init` each time.
const RANDOM: &str = "example.com/acme/random";
const ROOTS: usize = 4;

fn roots(providers: &[(&str, &str)], lock_file: Option<&str>) -> Files {
    let sources = providers
        .iter()
        .map(|(name, _)| format!("{name} = {{ source = \"registry.terraform.io/hashicorp/{name}\" }}\n"));
    let resources = providers.iter().map(|(_, resource)| format!("resource \"{resource}\" \"it\" {{}}\n"));
    let code = format!(
        "terraform {{\nrequired_providers {{\n{}}}\n}}\n{}",
        sources.collect::<String>(),
        resources.collect::<String>()
    );
    let one = |number| {
        let dir = format!("live/dev/{number}");
        let files = root(&dir, "v1").and(file(format!("{dir}/providers.tf"), &code));
        lock_file.into_iter().fold(files, |files, text| files.and(file(format!("{dir}/.terraform.lock.hcl"), text)))
    };
    (0..ROOTS).map(one).reduce(Files::and).unwrap()
}

fn applying_in_parallel(engine: Engine) -> Builder {
    World::builder().engine(engine).flag("--parallel-apply")
}

fn stored_programs(world: &World) -> Vec<PathBuf> {
    let is_a_program = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().starts_with("terraform-provider-");
    world.files_in("data/providers").into_iter().filter(is_a_program).collect()
}

/// The store names a package by its `h1:` hash.
fn lock_file_for(source: &str, version: &str, stored: &Path) -> String {
    let hash = hex::decode(stored.parent().unwrap().file_name().unwrap().as_encoded_bytes()).unwrap();
    let hash = BASE64_STANDARD.encode(hash);
    format!("provider \"{source}\" {{\n  version = \"{version}\"\n  hashes = [\"h1:{hash}\"]\n}}\n")
}

#[test]
fn a_locked_provider_from_an_unpacked_mirror_needs_no_init_and_is_not_started_for_the_json() {
    // Each `show` is repeated with the real provider, and both outputs are kept.
    let note = r#"echo "$1${TF_REATTACH_PROVIDERS:+ without providers}" >>$WORLD/commands
        if [ -n "$TF_REATTACH_PROVIDERS" ] && [ -z "$INNER" ]; then
          INNER=1 "$0" "$@" >$WORLD/recorded.json && TF_REATTACH_PROVIDERS= "$0" "$@" >$WORLD/real.json
        fi
    "#;
    let code = r#"terraform {
          required_providers { random = { source = "example.com/acme/random" } }
        }
        resource "random_password" "it" { length = 20 }"#;
    on_both_engines(|engine| {
        let package = format!("{}/registry.terraform.io/hashicorp/random", required_env("PLANGATE_TEST_PROVIDERS"));
        let unpacked =
            symlink(&format!("mirror/{RANDOM}/3.7.2/{}", platform()), &format!("{package}/3.7.2/{}", platform()));
        let builder =
            applying_in_parallel(engine).with_provider_mirror(r#"filesystem_mirror { path = "$WORLD/mirror" }"#);
        let world = builder.server_files(unpacked).before_the_engine(note).start();
        let pr = world.open(root(APP, "v2").and(file(format!("{APP}/random.tf"), code)));
        pr.planned();
        let lock_file = lock_file_for(RANDOM, "3.7.2", &stored_programs(&world)[0]);
        pr.push("author", file(format!("{APP}/.terraform.lock.hcl"), lock_file));
        pr.planned();
        pr.approved_by("reviewer");
        std::fs::write(world.path("commands"), "").unwrap();
        pr.says("author", "/apply").assert_contains("Applied: 2 added");
        pr.push("author", file(format!("{APP}/random.tf"), code.replace("20", "21")));
        pr.planned().assert_contains("20 -> 21");
        let commands = world.read("commands");
        assert!(!commands.contains("init") && commands.contains("show without providers"), "{commands}");
        let json = |name| {
            let mut plan: Value = serde_json::from_str(&world.read(name)).unwrap();
            // Terraform lists these in any order.
            plan["relevant_attributes"].take();
            plan
        };
        assert_eq!(json("recorded.json"), json("real.json"));
        assert_eq!(json("real.json")["resource_changes"][0]["change"]["before_sensitive"]["result"], true);

        let is_a_recording = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "schema");
        let recording = world.files_in("data/providers").into_iter().find(is_a_recording).unwrap();
        std::fs::write(&recording, "damaged").unwrap();
        for _ in 0..2 {
            pr.says("author", "/plan").assert_contains("20 -> 21");
        }
        assert_eq!(world.bot().logged("has failed with the recorded schemas").len(), 1);
    });
}

#[test]
fn parallel_runs_install_from_a_filesystem_mirror() {
    on_both_engines(|engine| {
        let world = applying_in_parallel(engine).with_providers().start();
        let pr = world.open_approved(roots(&[("null", "null_resource"), ("random", "random_pet")], None));
        assert_eq!(pr.says("author", "/apply").assert_lacks("**").results().matches("Applied: 3 added").count(), ROOTS);
    });
}

#[test]
fn what_parallel_runs_fetch_from_a_network_mirror_is_not_fetched_again() {
    let certificate = Certificate::self_signed();
    let package = format!(
        "{}/{NULL}/3.2.4/{}/terraform-provider-null_v3.2.4",
        required_env("PLANGATE_TEST_PROVIDERS"),
        platform()
    );
    let archive = zipped("terraform-provider-null_v3.2.4", &std::fs::read(package).unwrap());
    on_both_engines(|engine| {
        let web = Web::start_with(Some(&certificate));
        web.serve(&format!("/{NULL}/index.json"), r#"{"versions": {"3.2.4": {}}}"#);
        web.serve(
            &format!("/{NULL}/3.2.4.json"),
            format!(r#"{{"archives": {{"{}": {{"url": "null.zip"}}}}}}"#, platform()),
        );
        web.serve(&format!("/{NULL}/null.zip"), archive.clone());
        let world = applying_in_parallel(engine)
            .with_provider_mirror(&format!("network_mirror {{ url = \"{}/\" }}", web.url))
            .server_files(file("mirror.pem", &certificate.chain))
            .env("SSL_CERT_FILE", "$WORLD/mirror.pem")
            .start();

        let pr = world.open_approved(roots(&[("null", "null_resource")], None));
        let (from_empty, stored) = (web.received(".zip").len(), stored_programs(&world));
        assert_eq!((from_empty > 0, stored.len()), (true, 1));
        assert_eq!(pr.says("author", "/apply").assert_lacks("**").results().matches("Applied: 2 added").count(), ROOTS);

        pr.push("author", roots(&[("null", "null_resource")], Some(&lock_file_for(NULL, "3.2.4", &stored[0]))));
        assert_eq!(pr.planned().results().matches("No changes").count(), ROOTS);
        assert_eq!(web.received(".zip").len(), from_empty);
    });
}

#[test]
fn an_apply_gets_its_providers_without_the_backends_credentials_and_also_those_that_only_the_state_needs() {
    let backend = Backend::start();
    let login = format!("{{env: {{name: TF_HTTP_ADDRESS, value: '{}'}}}}", backend.url);
    let rules = format!(
        "workflows: {{default: {{plan: {{steps: [{login}, init, plan]}}, apply: {{steps: [{login}, apply]}}}}}}"
    );
    let world = applying_in_parallel(Engine::Terraform).with_providers().repos(&rules).start();
    let code = |resources: &str| file("app/main.tf", format!("terraform {{\n  backend \"http\" {{}}\n}}\n{resources}"));

    let pr = world.open_approved(code(r#"resource "null_resource" "it" {}"#));
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
    pr.push("author", code(""));
    pr.planned();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied: **1 destroyed**");
}
