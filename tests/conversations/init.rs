//! `plangate init`.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use insta::assert_snapshot;
use tempfile::TempDir;

use crate::support::{
    APP, Files, PROD, STAGE, WorkingCopy, World, atlantis_yaml, file, isolated, outcome, plangate, program, root,
};

const TOKEN: &str = "a-token-that-must-stay-secret";

struct Checkout {
    home: TempDir,
    copy: WorkingCopy,
}

impl Checkout {
    fn with(files: Files) -> Self {
        let home = TempDir::new().unwrap();
        let copy = WorkingCopy::init(home.path(), &files);
        copy.git(&["remote", "add", "origin", &format!("https://bot:{TOKEN}@git.example.com:8443/acme/infra.git")]);
        Self { home, copy }
    }

    fn usual() -> Self {
        Self::with(root(APP, "v1").and(root(STAGE, "v1")).and(root(PROD, "v1")))
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = plangate(self.home.path());
        command.current_dir(&self.copy.dir).args(args);
        command
    }

    fn init(&self, flags: &[&str]) -> String {
        outcome(self.command(&["init"]).args(flags))
    }

    /// Runs the command in a terminal, and returns what that shows.
    fn init_with_answers(&self, answers: &str) -> String {
        let mut script = isolated("script", self.home.path());
        script.current_dir(&self.copy.dir).env("PROGRAM", program()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = script.args(["--quiet", "--command", "\"$PROGRAM\" init", "/dev/null"]).spawn().unwrap();
        // The input stays open, because `script` hangs up soon after it has ended.
        let mut input = script.stdin.take().unwrap();
        input.write_all(answers.as_bytes()).unwrap();
        String::from_utf8(script.wait_with_output().unwrap().stdout).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.copy.dir.join(name), text).unwrap();
    }

    fn has_rules(&self) -> bool {
        self.copy.dir.join("repos.yaml").exists()
    }

    /// Returns the written file, which must be valid.
    #[track_caller]
    fn rules(&self) -> String {
        let verdict = outcome(&mut self.command(&["validate", "--repo-config=repos.yaml"]));
        assert!(verdict.starts_with("repos.yaml is valid."), "{verdict}");
        std::fs::read_to_string(self.copy.dir.join("repos.yaml")).unwrap()
    }
}

#[test]
fn the_rules_are_for_all_repositories_where_origin_may_not_have_the_forges_host() {
    let checkout = Checkout::usual();
    for (origin, id) in [
        ("git@github.com:acme/infra.git", "id: github.com/acme/infra"),
        ("git@github.com-work:acme/infra.git", "id: /.*/"),
        ("ssh://git@ssh.github.com:443/acme/infra", "id: /.*/"),
    ] {
        checkout.copy.git(&["remote", "set-url", "origin", origin]);
        checkout.init(&["--force"]);
        assert!(checkout.rules().contains(id), "{origin}: {}", checkout.rules());
    }
}

#[test]
fn init_writes_the_environments_that_it_finds() {
    let others = ["live/eu/app", "qa/app", "global/dns", "accounts/acme-production/[db]"];
    let files = [APP, STAGE, PROD].into_iter().chain(others).map(|dir| root(dir, "v1")).reduce(Files::and);
    let checkout = Checkout::with(files.unwrap());
    assert_snapshot!(checkout.init(&["--approvers=@sre", "--approvals=2"]), @"
    Wrote repos.yaml for git.example.com/acme/infra.

    eu:
      live/eu/app

    dev:
      live/dev/app

    qa, after dev:
      qa/app

    stage, after qa:
      live/stage/app

    prod, protected, after stage:
      accounts/acme-production/[db]
      live/prod/app

    In no environment, until you add them to the `dirs` of one:
      global/dns

    Next:
      1. Review the file. After an edit, run `plangate validate --repo-config repos.yaml --repo git.example.com/acme/infra`.
      2. Give the bot an account and a token: `plangate server --help` has the flags for GitHub, GitLab and Gitea.
      3. With those flags, run `plangate doctor --repo-config repos.yaml --repo-allowlist git.example.com/acme/infra`, and then `plangate server` in the same way.
      4. Send the repository's webhooks to the server's /events, and open a pull request.
    ");
    assert_snapshot!(checkout.rules(), @r#"
    # plangate's rules. Keep this file on the server, and start that with --repo-config.
    repos:
    - id: git.example.com/acme/infra
      environments:
      - name: eu
        dirs: ["live/eu/**"]
      - name: dev
        dirs: ["live/dev/**"]
      - name: qa
        dirs: ["qa/**"]
        after: [dev]
      - name: stage
        dirs: ["live/stage/**"]
        after: [qa]
      - name: prod
        dirs: ["accounts/acme-production/**", "live/prod/**"]
        protected: true
        approvals: 2
        approvers: ["@sre"]
        after: [stage]
    "#);
}

#[test]
fn roots_that_share_a_directory_are_told_apart_by_workspace_or_project() {
    let projects = "projects:
- {dir: app, workspace: staging}
- {dir: app, workspace: production}
- {dir: db, name: db-dev}
- {dir: db, name: db-prod}
- {dir: live/dev/app}
- {dir: live/dev/prod-copy}";
    let dirs = ["app", "db", APP, "live/dev/prod-copy"].map(|dir| root(dir, "v1"));
    let checkout = Checkout::with(dirs.into_iter().fold(atlantis_yaml(projects), Files::and));
    assert_snapshot!(checkout.init(&[]).split_once("\nDifferent").unwrap().0, @"
    Wrote repos.yaml for git.example.com/acme/infra.

    dev:
      db-dev: db
      live/dev/app

    stage, after dev:
      app (staging)

    prod, protected, after stage:
      app (production)
      db-prod: db
      live/dev/prod-copy
    ");
    assert_snapshot!(checkout.rules(), @r#"
    # plangate's rules. Keep this file on the server, and start that with --repo-config.
    repos:
    - id: git.example.com/acme/infra
      environments:
      - name: dev
        dirs: ["live/dev/app/**"]
        projects: [db-dev]
      - name: stage
        workspaces: [staging]
        after: [dev]
      - name: prod
        dirs: ["live/dev/prod-copy/**"]
        workspaces: [production]
        projects: [db-prod]
        protected: true
        approvals: 1
        after: [stage]
    "#);
}

#[test]
fn a_server_follows_the_written_rules() {
    let checkout = Checkout::usual();
    checkout.init(&["--repo=127.0.0.1/acme/infra", "--approvals=2"]);
    let world = World::builder().repos(&checkout.rules()).start();
    let pr = world.open_approved(root(STAGE, "v2").and(root(PROD, "v2")));
    pr.says("author", "/apply -e prod").assert_contains("needs 2 approvals").assert_contains("stage");
    pr.says("author", "/apply -e stage").assert_contains("Applied");
}

#[test]
fn in_a_terminal_init_asks_until_each_answer_is_right() {
    let checkout = Checkout::usual();
    let shown = checkout.init_with_answers("all\ndev, qa\ndev production\none, two\n3\n2\non_merge\n");
    assert!(shown.contains("qa is no environment here") && shown.contains("only 2 may approve"), "{shown}");
    assert_snapshot!(checkout.rules(), @r#"
    # plangate's rules. Keep this file on the server, and start that with --repo-config.
    repos:
    - id: /.*/
      environments:
      - name: dev
        dirs: ["live/dev/**"]
        apply: on_merge
      - name: stage
        dirs: ["live/stage/**"]
        apply: on_merge
      - name: prod
        dirs: ["live/prod/**"]
        protected: true
        approvals: 2
        approvers: [one, two]
        after: [dev]
        apply: on_merge
    "#);
}

#[test]
fn an_existing_file_is_overwritten_only_on_request() {
    let checkout = Checkout::usual();
    checkout.write("repos.yaml", "# Ours.\n");
    assert_snapshot!(checkout.init(&["--yes"]), @"exit 1: plangate: repos.yaml exists, so nothing was written: give another --output, or --force to overwrite it");
    assert!(checkout.init_with_answers("\n").contains("Overwrite repos.yaml? [no]"));
    assert_eq!(checkout.rules(), "# Ours.\n");
    checkout.init(&["--force"]);
    assert!(checkout.rules().contains("name: prod"));
}

#[test]
fn init_writes_nothing_if_it_cannot_write_what_was_asked() {
    let (usual, no_prod) = (Checkout::usual(), Checkout::with(root("live/main/app", "v1")));
    let outcomes = [
        usual.init(&["--order=dev,prod,dev"]),
        usual.init(&["--approvers=one", "--approvals=2"]),
        usual.init(&["--apply=soon"]),
        usual.init(&["--", "--repo-config", "missing.yaml"]),
        no_prod.init(&["--approvals=2"]),
        Checkout::with(file("README.md", "")).init(&[]),
        Checkout::with(root("app", "v1").and(atlantis_yaml("projects: [{dir: app, workflow: shared}]"))).init(&[]),
    ];
    assert_snapshot!(outcomes.concat(), @"
    exit 1: plangate: --order: dev is there twice: name each environment once
    exit 1: plangate: --approvals: only 1 may approve: ask for no more approvals than that
    exit 1: plangate: --apply: write comment, after_merge or on_merge
    exit 1: plangate: cannot read missing.yaml: No such file or directory (os error 2): copy Atlantis's repos.yaml to this machine, and name it with --atlantis-repo-config
    exit 1: plangate: --approvers and --approvals are for protected environments, and there is none: name one with --protect
    exit 1: plangate: HEAD has no Terraform or Terragrunt root, so nothing was written: commit your code first
    exit 1: plangate: atlantis.yaml:2: the workflow shared is defined neither here nor in the server's repos.yaml. Nothing was written: correct that file, or name the repos.yaml that it needs with --atlantis-repo-config
    ");
    assert!(!usual.has_rules() && !no_prod.has_rules());
    assert!(no_prod.init(&["--protect=main"]).contains("main, protected:"));
}

#[test]
fn init_keeps_an_atlantis_installations_rules_and_says_what_differs_for_it() {
    let checkout = Checkout::usual();
    let rules = "# Ours.\nrepos:\n  # Everyone.\n  - id: /.*/\n    apply_requirements: [mergeable]\n    \
                 pre_workflow_hooks: [{run: ./generate}]\nmetrics: {statsd: {host: localhost}}\n";
    checkout.write("atlantis-repos.yaml", rules);
    let config =
        format!("gh-user: bot\ngh-token: {TOKEN}\nrepo-config: atlantis-repos.yaml\ndisable-repo-locking: true");
    checkout.write("config.yaml", &config);
    let mut init = checkout.command(&["init", "--atlantis-config=config.yaml", "--", "atlantis", "server"]);
    init.args(["--disable-repo-locking=false", "--disable-apply", "--old-token", TOKEN, "--api-secret", TOKEN]);
    init.envs([("ATLANTIS_CHECKOUT_DEPTH", "10"), ("ATLANTIS_VCS_STATUS_NAME", "ci"), ("ATLANTIS_OLD_KEY", TOKEN)]);
    assert_snapshot!(outcome(init.env("ATLANTIS_PORT", "tcp://atlantis:80")), @"
    Wrote repos.yaml for git.example.com/acme/infra.

    dev:
      live/dev/app

    stage, after dev:
      live/stage/app

    prod, protected, after stage:
      live/prod/app

    Change these first, or the server will not start:
      - --disable-apply is refused: it would not stop any apply: leave apply out of --allow-commands, and give no --api-secret.
      - --old-token is unknown: remove it. `plangate server --help` lists the flags.
      - --gh-user needs --gh-webhook-secret, which is not among the settings that init read: set it.

    Different from Atlantis:
      - A protected environment needs an approval, although your apply_requirements ask for none.
      - Plans take no lock. An apply keeps other pull requests' applies off its state until the merge.
      - A pull request is planned merged into its base. --checkout-strategy=branch plans the branch alone.
      - Only pull requests into the default branch can apply. `branch` in repos.yaml allows others.
      - Without when_modified, a change to any file that a root reads plans it. A deleted root gets a destroy plan.
      - Roots are planned in parallel. --parallel-plan=false turns that off.
      - A failed pre-workflow hook stops the command, unless you give --fail-on-pre-workflow-hook-error=false.
      - Pre-workflow hooks can run several times for one command. init ran none, so it saw no roots that they make.
      - Scripts cannot use sudo or write to PATH, and what they write to ~ reaches no later run.
      - /api/apply never applies in a protected environment.
      - The web pages open only from the links in comments, until you set up a sign-in.

    These have no effect:
      - --checkout-depth: each repository is fetched into one mirror.
      - ATLANTIS_OLD_KEY: plangate has no such flag.
      - metrics in repos.yaml: see atlantis-compat.md.

    Next:
      1. Review the file. After an edit, run `plangate validate --repo-config repos.yaml --repo git.example.com/acme/infra`.
      2. Apply or discard the open plans, because Atlantis's plans and locks do not carry over.
      3. With Atlantis's settings and `--repo-config repos.yaml`, run `plangate doctor`, and then `plangate server`. Atlantis cannot read this file.
      4. Have the webhook send pushes and reviews too, and comment `atlantis plan` on open pull requests.
    ");
    assert_snapshot!(checkout.rules(), @r#"
    # Ours.
    repos:
      - id: git.example.com/acme/infra
        environments:
        - name: dev
          dirs: ["live/dev/**"]
        - name: stage
          dirs: ["live/stage/**"]
          after: [dev]
        - name: prod
          dirs: ["live/prod/**"]
          protected: true
          approvals: 1
          after: [stage]
      # Everyone.
      - id: /.*/
        apply_requirements: [mergeable]
        pre_workflow_hooks: [{run: ./generate}]
    metrics: {statsd: {host: localhost}}
    "#);
}

#[test]
fn the_entry_is_added_however_the_existing_file_is_laid_out() {
    let checkout = Checkout::usual();
    for (existing, kept) in [
        ("---\r\nrepos: # All.\r\n\r\n- id: /ours/\r\n", "# All."),
        ("workflows: {ours: {}}", "ours"),
        ("repos:\nworkflows: {ours: {}}", "ours"),
        ("repos: []\nworkflows: {ours: {}}", "ours"),
        ("{repos: [{id: /ours/}]}", "ours"),
        ("workflows:\n  repos:\n    plan: {}\nrepos:\n- id: /ours/", "ours"),
        (r#"{"repos": [{"id": "/.*/", "workflow": "1.10"}], "workflows": {"1.10": {}}}"#, "1.10"),
    ] {
        checkout.write("old.yaml", existing);
        let said = checkout.init(&["--force", "--atlantis-repo-config=old.yaml"]);
        assert!(said.contains("prod, protected, after stage:\n  live/prod/app\n"), "{existing}: {said}");
        assert!(checkout.rules().contains(kept), "{existing}");
    }
    let again = checkout.init(&["--force", "--atlantis-repo-config=repos.yaml"]);
    assert!(again.contains("already has environments for this repository"), "{again}");
    let other = checkout.init(&["--force", "--atlantis-repo-config=repos.yaml", "--repo=git.example.com/acme/other"]);
    assert!(other.contains("SIGHUP") && !other.contains("Atlantis"), "{other}");
    assert_eq!(checkout.rules().matches("name: prod").count(), 2);
}

#[test]
fn a_repository_gets_what_its_atlantis_yaml_needs_only_without_existing_rules() {
    let own = "projects: [{dir: live/prod/app, workflow: own}]\nworkflows: {own: {}}";
    let checkout = Checkout::with(root(PROD, "v1").and(atlantis_yaml(own)));
    checkout.write("old.yaml", "repos: [{id: /.*/}]");
    assert!(checkout.init(&["--atlantis-repo-config=old.yaml"]).contains("needs `allow_custom_workflows: true`"));
    assert!(checkout.init(&[]).contains("lets a pull request:\n  set workflow\n  define workflows"));
    assert!(checkout.rules().contains("allowed_overrides: [workflow]\n  allow_custom_workflows: true"));
}

#[test]
fn a_file_with_a_secret_is_not_copied() {
    let checkout = Checkout::usual();
    for step in [
        format!("run: login {TOKEN}"),
        "run: git clone https://bot:another-secret@git.example.com/modules".to_owned(),
        "env: {name: DD_API_KEY, value: another-secret}".to_owned(),
    ] {
        checkout.write("old.yaml", &format!("workflows:\n  ours:\n    plan:\n      steps:\n      - {step}"));
        let said = checkout.init(&["--", "--repo-config=old.yaml", "--gh-token", TOKEN]);
        assert!(said.contains("init does not copy") && !said.contains("-secret") && !checkout.has_rules(), "{said}");
    }
}
