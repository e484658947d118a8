//! The provider cache, with real providers.

use base64::{Engine as _, prelude::BASE64_STANDARD};

use crate::support::{
    Backend, Builder, Certificate, Engine, Files, Web, World, file, on_both_engines, platform, required_env, root,
    zipped,
};

const NULL: &str = "registry.terraform.io/hashicorp/null";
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

/// The CLI config has no `direct` block, so providers come only from the mirror.
fn installing_from(mirror: &str, engine: Engine) -> Builder {
    let settings = file("mirror.tfrc", format!("provider_installation {{\n  {mirror}\n}}\n"));
    World::builder()
        .engine(engine)
        .server_files(settings)
        .env("TF_CLI_CONFIG_FILE", "$WORLD/mirror.tfrc")
        .flag("--parallel-apply")
}

#[test]
fn parallel_runs_install_from_a_filesystem_mirror() {
    on_both_engines(|engine| {
        let mirror = format!("filesystem_mirror {{ path = \"{}\" }}", required_env("PLANGATE_TEST_PROVIDERS"));
        let world = installing_from(&mirror, engine).start();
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
        let world = installing_from(&format!("network_mirror {{ url = \"{}/\" }}", web.url), engine)
            .server_files(file("mirror.pem", &certificate.chain))
            .env("SSL_CERT_FILE", "$WORLD/mirror.pem")
            .start();

        let pr = world.open_approved(roots(&[("null", "null_resource")], None));
        let (from_empty, stored) = (web.received(".zip").len(), world.files_in("data/providers"));
        assert_eq!((from_empty > 0, stored.len()), (true, 1));
        assert_eq!(pr.says("author", "/apply").assert_lacks("**").results().matches("Applied: 2 added").count(), ROOTS);

        let hash = hex::decode(stored[0].parent().unwrap().file_name().unwrap().as_encoded_bytes()).unwrap();
        let lock_file = format!(
            "provider \"{NULL}\" {{\n  version = \"3.2.4\"\n  hashes = [\"h1:{}\"]\n}}\n",
            BASE64_STANDARD.encode(hash)
        );
        pr.push("author", roots(&[("null", "null_resource")], Some(&lock_file)));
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
    let mirror = format!("filesystem_mirror {{ path = \"{}\" }}", required_env("PLANGATE_TEST_PROVIDERS"));
    let world = installing_from(&mirror, Engine::Terraform).repos(&rules).start();
    let code = |resources: &str| file("app/main.tf", format!("terraform {{\n  backend \"http\" {{}}\n}}\n{resources}"));

    let pr = world.open_approved(code(r#"resource "null_resource" "it" {}"#));
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
    pr.push("author", code(""));
    pr.planned();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied: **1 destroyed**");
}
