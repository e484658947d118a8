//! The team's repository, made from the files in `repository/`, and the bot that serves it.

use std::path::Path;

use super::iam_proxy::IamProxy;
use crate::support::{APP, Engine, Files, Gitea, World, file, no_file, no_root, required_env, rsa_key, run};

#[derive(Clone, Copy)]
pub struct Environment {
    pub name: &'static str,
    pub account: &'static str,
    engine: Engine,
    /// The file that each of the environment's roots has beside its lock file.
    root_file: &'static str,
}

pub const DEV: Environment =
    Environment { name: "dev", account: "111111111111", engine: Engine::Terraform, root_file: "main.tf" };
pub const STAGE: Environment =
    Environment { name: "stage", account: "222222222222", engine: Engine::Tofu, root_file: "terragrunt.hcl" };
pub const PROD: Environment =
    Environment { name: "prod", account: "333333333333", engine: Engine::Terraform, root_file: "main.tf" };
pub const ENVIRONMENTS: [Environment; 3] = [DEV, STAGE, PROD];

const LOCK_FILE: &str = ".terraform.lock.hcl";
const NETWORK_MODULE: &str = "modules/network/main.tf";

impl Environment {
    pub fn network(self) -> String {
        format!("live/{}/network", self.name)
    }

    pub fn app(self) -> String {
        format!("live/{}/app", self.name)
    }

    /// The app reads the network's outputs, so the roots are applied in this order.
    pub fn roots(self) -> [String; 2] {
        [self.network(), self.app()]
    }

    /// Deletes the environment's root at `dir`.
    pub fn without(self, dir: &str) -> Files {
        no_file(&format!("{dir}/{}", self.root_file)).and(no_file(&format!("{dir}/{LOCK_FILE}")))
    }
}

/// Starts the bot on a repository that has the modules and no root yet.
pub fn start(gitea: Gitea, aws: &IamProxy) -> World<Gitea> {
    gitea.make_the_bot_an_admin();
    let mirror = required_env("PLANGATE_TEST_AWS_PROVIDER");
    let shared = ["modules/app/main.tf", NETWORK_MODULE, "live/stage/root.hcl"].map(fixture);
    let mut builder = World::builder()
        .engine(Engine::Terraform)
        .with(shared.into_iter().fold(no_root(APP), Files::and))
        .repos(include_str!("repos.yaml"))
        .with_provider_mirror(&format!("filesystem_mirror {{ path = {mirror:?} }}"))
        .server_files(file("oidc.pem", rsa_key()))
        .flag("--atlantis-url=https://plangate.test")
        .env("PLANGATE_OIDC_KEY_FILES", "oidc.pem")
        .env("TG_TELEMETRY_TRACE_EXPORTER", "none")
        .env("TG_TELEMETRY_METRIC_EXPORTER", "none")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        // The proxy denies this key, so the test fails if a run uses the server's own credentials.
        .env("AWS_ACCESS_KEY_ID", "dummy")
        .env("AWS_SECRET_ACCESS_KEY", "dummy");
    // The S3 backend ignores AWS_ENDPOINT_URL when it trades a token for a role. Should another client ignore its endpoint
    // too, HTTPS_PROXY sends that request to the proxy, which denies it.
    for variable in ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "HTTPS_PROXY"] {
        builder = builder.env(variable, &aws.url);
    }
    builder.start_with(gitea)
}

/// The roots of `environments`, each with the lock file that its engine writes.
pub fn roots_of(environments: &[Environment], world: &World<Gitea>) -> Files {
    let files = environments.iter().flat_map(|environment| {
        let lock = lock_file(environment.engine, world);
        environment.roots().map(|dir| {
            fixture(&format!("{dir}/{}", environment.root_file)).and(file(format!("{dir}/{LOCK_FILE}"), &lock))
        })
    });
    files.reduce(Files::and).unwrap()
}

pub fn network_module_with_a_second_zone() -> Files {
    fixture(NETWORK_MODULE).replacing(r#"["eu-west-1a"]"#, r#"["eu-west-1a", "eu-west-1b"]"#)
}

pub fn first_network_module() -> Files {
    fixture(NETWORK_MODULE)
}

/// Both modules ask for the same provider, so one `init` for each engine gives the lock file of all its roots.
fn lock_file(engine: Engine, world: &World<Gitea>) -> String {
    let dir = world.path("laptop").join(engine.name());
    if !dir.exists() {
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::write(dir.join("main.tf"), source(NETWORK_MODULE)).unwrap();
        run(world.with_the_bots_settings(engine.program()).current_dir(&dir).arg("init"));
    }
    std::fs::read_to_string(dir.join(LOCK_FILE)).unwrap()
}

fn fixture(path: &str) -> Files {
    file(path, source(path))
}

fn source(path: &str) -> String {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conversations/real_stack/repository");
    std::fs::read_to_string(repository.join(path)).unwrap()
}
