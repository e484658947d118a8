//! The command line: `plangate affected`, and the settings that a server starts or refuses to start with.

use insta::assert_snapshot;
use tempfile::TempDir;

use crate::support::{
    APP, DATA, Forge, WEBHOOK_SECRET, WorkingCopy, World, eventually, file, isolated, outcome, plangate, root,
    server_without_data_dir,
};

#[test]
fn affected_lists_the_roots_that_the_head_changes() {
    let home = TempDir::new().unwrap();
    let main = root(APP, "v1")
        .and(root(DATA, "v1"))
        .and(root("live/prod/app", "v1"))
        .and(file("live/dev/data/disk.tf", r#"module "disk" { source = "../../../modules/disk" }"#))
        .and(file("modules/disk/main.tf", ""));
    let copy = WorkingCopy::init(home.path(), &main);
    copy.commit("change", &root(APP, "v2").and(file("modules/disk/main.tf", "locals { size = 2 }")));
    copy.commit("main", &root("live/prod/app", "not-of-this-branch"));
    copy.git(&["switch", "change"]);
    let affected = |args: &[&str]| outcome(plangate(home.path()).current_dir(&copy.dir).arg("affected").args(args));

    assert_snapshot!(affected(&["--base", "main"]), @"
    live/dev/app
    live/dev/data
    ");
    assert_snapshot!(affected(&["--base", "main", "--json"]), @r#"
    [
      {
        "dir": "live/dev/app",
        "workspace": "default",
        "name": null,
        "environment": "dev",
        "because": [
          "live/dev/app/main.tf"
        ]
      },
      {
        "dir": "live/dev/data",
        "workspace": "default",
        "name": null,
        "environment": "dev",
        "because": [
          "modules/disk/main.tf"
        ]
      }
    ]
    "#);
    assert_snapshot!(affected(&["--base", "HEAD", "--json"]), @"[]");
    assert_snapshot!(
        affected(&["--base", "trunk"]),
        @"exit 1: plangate: trunk is not a commit here: fetch it, or give another --base"
    );
}

#[test]
fn the_server_does_not_start_without_its_required_settings() {
    let home = TempDir::new().unwrap();
    let without = |setting| outcome(server_without_data_dir(home.path()).env_remove(setting));
    assert_snapshot!(
        without("PLANGATE_GH_WEBHOOK_SECRET"),
        @"exit 1: plangate: set PLANGATE_GH_WEBHOOK_SECRET or --gh-webhook-secret: without it, anyone could send commands"
    );
    assert_snapshot!(
        without("PLANGATE_REPO_ALLOWLIST"),
        @"exit 1: plangate: name the repositories to serve, as in --repo-allowlist='github.com/acme/*'"
    );
    assert_eq!(
        outcome(server_without_data_dir(home.path()).arg("--gh-webhook-secret= ")),
        without("PLANGATE_GH_WEBHOOK_SECRET")
    );
    std::fs::write(home.path().join("flags.yaml"), "ssl-cert-file: chain.pem").unwrap();
    assert_snapshot!(
        outcome(server_without_data_dir(home.path()).arg("--config=flags.yaml")),
        @"exit 1: plangate: HTTPS needs both --ssl-cert-file and --ssl-key-file: give the other one too, or neither"
    );
}

#[test]
fn the_server_does_not_start_with_rules_that_it_cannot_follow() {
    let home = TempDir::new().unwrap();
    let with_rules = |rules: &str| {
        std::fs::write(home.path().join("repos.yaml"), rules).unwrap();
        outcome(server_without_data_dir(home.path()).arg("--repo-config=repos.yaml"))
    };
    assert_snapshot!(
        with_rules("repos:\n- id: /.*/\n  apply_requirments: []"),
        @"exit 1: plangate: repos.yaml:3: unknown field `apply_requirments`: did you mean `apply_requirements`?"
    );
    assert_snapshot!(
        with_rules("repos:\n- id: /.*/\n  apply_requirements: [blessed]"),
        @"exit 1: plangate: repos.yaml:3: unknown variant `blessed`, expected one of `approved`, `mergeable`, `undiverged`"
    );
    assert_snapshot!(
        with_rules("repos:\n- id: acme/infra"),
        @r#"exit 1: plangate: repos.yaml:2: the id "acme/infra" would match no repository: write host/owner/name, or a /regex/"#
    );
    assert_snapshot!(
        with_rules("repos: ["),
        @"exit 1: plangate: repos.yaml:1: unclosed bracket '['"
    );
    assert_snapshot!(
        outcome(server_without_data_dir(home.path()).arg("--repo-config=missing.yaml")),
        @"exit 1: plangate: cannot read missing.yaml: No such file or directory (os error 2)"
    );
}

#[test]
fn the_server_does_not_start_with_a_flag_that_it_would_be_unsafe_to_ignore() {
    let home = TempDir::new().unwrap();
    assert_snapshot!(outcome(server_without_data_dir(home.path()).env("ATLANTIS_BITBUCKET_USER", "bot")), @"exit 1: plangate: --bitbucket-user cannot be used: only GitHub, GitLab and Gitea are supported, and that forge's pull requests would go unanswered");
    assert!(
        outcome(server_without_data_dir(home.path()).arg("--locking-db-type=redis")).contains("give --database-url")
    );
}

#[test]
fn a_flag_overrides_the_plangate_variable_then_the_atlantis_variable_then_the_file() {
    let from_file = || {
        let config = file("config.yaml", "atlantis-url: http://file.test");
        World::builder().server_files(config).flag("--config=config.yaml")
    };
    let from_atlantis = || from_file().env("ATLANTIS_ATLANTIS_URL", "http://atlantis.test");
    let from_plangate = || from_atlantis().env("PLANGATE_ATLANTIS_URL", "http://plangate.test");
    let from_flag = || from_plangate().flag("--atlantis-url=http://flag.test");

    for (builder, winner) in
        [(from_file(), "file"), (from_atlantis(), "atlantis"), (from_plangate(), "plangate"), (from_flag(), "flag")]
    {
        let world = builder.start();
        assert_eq!(world.bot().logged("listening")[0]["webhook_url"], format!("http://{winner}.test/events"));
    }
}

#[test]
fn a_binary_named_atlantis_sets_the_atlantis_status_names() {
    // A secret among the flags makes the server start itself again, which must keep the name.
    let world = World::builder().called("atlantis").flag(format!("--gh-webhook-secret={WEBHOOK_SECRET}")).start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let contexts = || world.forge.statuses(&pr.head()).into_iter().map(|status| status.context).collect::<Vec<_>>();
    eventually("all statuses are set", || contexts().len() >= 3);
    assert_eq!(contexts(), ["atlantis/apply", "atlantis/approval", "atlantis/plan"]);
}

#[test]
fn bash_completes_subcommands_and_the_flags_that_have_an_effect() {
    let home = TempDir::new().unwrap();
    let script = |shell| outcome(plangate(home.path()).args(["completions", shell]));
    std::fs::write(home.path().join("plangate.bash"), script("bash")).unwrap();
    let complete = |line: &str| {
        let commands = format!(
            r#"source plangate.bash; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _plangate plangate "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; printf %s "${{COMPREPLY[*]}}""#
        );
        outcome(isolated("bash", home.path()).args(["-c", &commands]))
    };
    assert_eq!(complete("plangate s"), "server schema");
    assert_eq!(complete("plangate server --checkout"), "--checkout-strategy");
    assert_eq!(complete("plangate audit verify --wit"), "--witness");
    assert!(["zsh", "fish"].into_iter().all(|shell| script(shell).contains("repo-allowlist")));
}
