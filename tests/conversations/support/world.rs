//! One test's forge, repository and bot, and the folder that stands in for its cloud.

use std::{
    cell::{Cell, Ref, RefCell},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use insta::internals::SettingsBindDropGuard;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sqlx::Connection;
use tempfile::{NamedTempFile, TempDir};

use super::{
    APP, Answer, Engine, Files, Forge, GitLab, Gitea, PullRequest, WorkingCopy,
    bot::{Bot, program},
    file,
    github::{CLIENT_ID, CLIENT_SECRET, GitHub, Pull},
    http,
    machine::{isolated, outcome, required_env, run, unique_name},
    reply::snapshot_settings,
    root,
    servers::{new_database, s3_login},
    wait::{eventually, poll},
};

pub const ARTIFACT_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// The script that the roots' provisioner runs.
const DEPLOY: &str = r#"
echo "$*" >>"$WORLD/journal"
while [ -e "$WORLD/hold-applies" ]; do sleep 0.05; done
"#;

/// A script that runs before each of the engine's commands. It lets a test pause a plan, which a root without providers
/// cannot do.
const PRELUDE: &str = r#"
while [ "$1" = plan ] && [ -e "$WORLD/hold-plans" ]; do touch "$WORLD/held-a-plan"; sleep 0.05; done
if [ "$1" = apply ]; then echo "$PPID $$" >"$WORLD/apply-processes"; fi
"#;

pub struct World<F = GitHub> {
    // Fields are dropped in this order, and the bot needs the others to stop.
    bot: RefCell<Bot>,
    pub forge: F,
    copy: WorkingCopy,
    engine: Engine,
    branches: Cell<u32>,
    folder: Folder,
    _snapshots: SettingsBindDropGuard,
}

pub struct Builder {
    program: PathBuf,
    main: Files,
    engine: Engine,
    prelude: String,
    flags: Vec<String>,
    env: Vec<(String, String)>,
    folder: Folder,
}

/// The test's own folder, which `--writable-dirs` names. Its path has no symlinks, so it equals the path that programs
/// print.
struct Folder {
    path: PathBuf,
    /// Holds the server's own files, `home` and `bin`, and `path` has links to them. They are kept apart because the
    /// sandbox lets nothing be created next to them.
    private: PathBuf,
    _temp_dirs: [TempDir; 2],
}

impl Folder {
    fn new() -> Self {
        let temp_dirs = [(); 2].map(|()| TempDir::new().unwrap());
        let [path, private] = temp_dirs.each_ref().map(|dir| dir.path().canonicalize().unwrap());
        Self { path, private, _temp_dirs: temp_dirs }
    }

    fn link_private_files(&self) {
        for found in self.private.read_dir().unwrap().flatten() {
            _ = std::os::unix::fs::symlink(found.path(), self.path.join(found.file_name()));
        }
    }
}

impl Builder {
    /// Adds to the first commit of `main`.
    pub fn with(mut self, files: Files) -> Self {
        self.main = self.main.and(files);
        self
    }

    pub fn engine(mut self, engine: Engine) -> Self {
        self.engine = engine;
        self
    }

    /// A shell script that runs before each of the engine's commands, with its arguments.
    pub fn before_the_engine(mut self, script: &str) -> Self {
        self.prelude += script;
        self
    }

    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.replace("$WORLD", self.folder.path.to_str().unwrap())));
        self
    }

    /// Writes files on the server, for its flags to name. The server's home directory is `home`.
    pub fn server_files(self, files: Files) -> Self {
        files.write(&self.folder.private, &self.folder.path);
        self.folder.link_private_files();
        self
    }

    /// Gives the server a `repos.yaml` with these environments, each a YAML mapping on one line.
    pub fn environments(self, entries: &[&str]) -> Self {
        let entries: String = entries.iter().map(|entry| format!("  - {entry}\n")).collect();
        self.repos(&format!("repos:\n- id: /.*/\n  environments:\n{entries}"))
    }

    /// Gives the server this `repos.yaml`.
    pub fn repos(self, text: &str) -> Self {
        self.server_files(file("repos.yaml", text)).flag("--repo-config=repos.yaml")
    }

    /// Gives the server a `repos.yaml` that asks for no approval outside protected environments.
    pub fn without_approvals(self) -> Self {
        self.repos("repos: [{id: /.*/, apply_requirements: []}]")
    }

    /// Gives the server a `repos.yaml` that lets an `atlantis.yaml` define and choose workflows.
    pub fn with_custom_workflows(self) -> Self {
        self.repos("repos: [{id: /.*/, allowed_overrides: [workflow], allow_custom_workflows: true}]")
    }

    /// Gives the server a `repos.yaml` with these `checks`, a YAML mapping on one line.
    pub fn with_checks(self, checks: &str) -> Self {
        self.repos(&format!("repos: [{{id: /.*/, checks: {checks}}}]"))
    }

    /// Gives the server a `repos.yaml` whose default workflow has these `steps`, separated by commas, in `stage`.
    pub fn with_steps(self, stage: &str, steps: &str) -> Self {
        self.repos(&format!("workflows: {{default: {{{stage}: {{steps: [{steps}]}}}}}}"))
    }

    /// Lets the engine install providers from the tests' local mirror, and from nowhere else.
    pub fn with_providers(self) -> Self {
        self.with_provider_mirror(&format!(
            "filesystem_mirror {{ path = {:?} }}",
            required_env("PLANGATE_TEST_PROVIDERS")
        ))
    }

    /// `mirror` is a block of `provider_installation`. There is no `direct` block, so no provider comes from elsewhere.
    pub fn with_provider_mirror(self, mirror: &str) -> Self {
        let config = file("mirror.tfrc", format!("provider_installation {{\n  {mirror}\n}}\n"));
        self.server_files(config).env("TF_CLI_CONFIG_FILE", "$WORLD/mirror.tfrc")
    }

    /// Puts a script on the bot's `PATH`.
    pub fn with_program(self, name: &str, script: &str) -> Self {
        file(format!("bin/{name}"), format!("#!/bin/sh\n{script}")).write(&self.folder.path, &self.folder.path);
        std::fs::set_permissions(self.folder.path.join("bin").join(name), std::fs::Permissions::from_mode(0o755))
            .unwrap();
        self
    }

    /// Starts the binary through a link of this name.
    pub fn called(mut self, name: &str) -> Self {
        let link = self.folder.path.join(name);
        std::os::unix::fs::symlink(&self.program, &link).unwrap();
        self.program = link;
        self
    }

    /// People sign in to the pages at `address` with GitHub, and `maintainer` is their admin.
    pub fn with_sign_in(self, address: &str) -> Self {
        let builder = self.flag(format!("--atlantis-url={address}")).flag("--web-admins=maintainer");
        builder.flag(format!("--web-client-id={CLIENT_ID}")).env("PLANGATE_WEB_CLIENT_SECRET", CLIENT_SECRET)
    }

    pub fn on_postgres(self) -> Self {
        let url = new_database(&self.folder.path);
        self.env("PLANGATE_DATABASE_URL", &url)
    }

    /// Uses PostgreSQL, and a new folder in the S3 server's bucket.
    pub fn for_replicas(self) -> Self {
        let url = format!("s3://{}/{}", required_env("PLANGATE_TEST_S3_BUCKET"), unique_name());
        let builder = self.on_postgres().env("PLANGATE_ARTIFACT_URL", &url).env("PLANGATE_ARTIFACT_KEY", ARTIFACT_KEY);
        s3_login().iter().fold(builder, |builder, (name, value)| builder.env(&format!("PLANGATE_BUCKET_{name}"), value))
    }

    pub fn start(self) -> World {
        let forge = GitHub::start_in(&self.folder.path);
        self.start_with(forge)
    }

    pub fn start_on_gitea(self) -> World<Gitea> {
        self.start_with(Gitea::new_repository())
    }

    pub fn start_on_gitlab(self) -> World<GitLab> {
        let forge = self.new_gitlab();
        self.start_with(forge)
    }

    /// A GitLab for a test to set up before the bot starts.
    pub fn new_gitlab(&self) -> GitLab {
        GitLab::start_in(&self.folder.path)
    }

    pub fn start_with<F: Forge>(self, forge: F) -> World<F> {
        let Self { program, main, engine, prelude, flags, env, folder } = self;
        let dir = &folder.path;
        file("deploy", DEPLOY).write(dir, dir);
        let copy = WorkingCopy::init(dir, &main);
        copy.git(&["push", &forge.remote("maintainer"), "main"]);

        let mut command = isolated(program, dir);
        command.env("HOME", folder.private.join("home")).env("PLANGATE_WRITABLE_DIRS", dir).env("WORLD", dir);
        command.args(["server", "--bind=127.0.0.1", "--port=0", "--data-dir=data"]);
        command.args(["--default-tf-distribution", engine.name()]).args(flags).envs(forge.bot_settings()).envs(env);
        command.env("PATH", engine.path_with_prelude(&prelude, dir));
        let bot = Bot::start(command, dir.join("bot.log"));
        forge.send_webhooks_to(&format!("{}/events", bot.url()));

        let _snapshots = snapshot_settings(dir).bind_to_scope();
        World { bot: bot.into(), forge, copy, engine, branches: Cell::new(0), folder, _snapshots }
    }
}

impl World {
    /// The defaults are the fake GitHub, `tofu`, SQLite, and a `main` with [`APP`] at `v1`, never applied.
    pub fn builder() -> Builder {
        let folder = Folder::new();
        for name in ["data", "home", "bin"] {
            std::fs::create_dir(folder.private.join(name)).unwrap();
        }
        folder.link_private_files();
        Builder {
            program: program(),
            main: root(APP, "v1"),
            engine: Engine::Tofu,
            prelude: PRELUDE.into(),
            flags: vec![],
            env: vec![],
            folder,
        }
    }

    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn open_draft(&self, files: Files) -> PullRequest<'_> {
        self.open_with(files, |branch| self.forge.open_pull(Pull { is_draft: true, ..Pull::new(branch, "main") }))
    }

    /// Creates the repository `acme/second`, with the working copy of its people.
    pub fn second_repository(&self) -> (GitHub, WorkingCopy) {
        let forge = self.forge.second_repository();
        let copy = WorkingCopy::init_at(&self.folder.path, "second-clone", &file("README.md", "Second"));
        copy.git(&["push", &forge.remote("maintainer"), "main"]);
        (forge, copy)
    }

    /// Opens a second pull request from the branch of `first`.
    pub fn open_twin(&self, first: &PullRequest<'_>) -> PullRequest<'_> {
        PullRequest::new(&self.forge, &self.copy, self.forge.open(&first.branch, "main"), first.branch.clone())
    }

    pub fn open_from_fork(&self, files: Files) -> PullRequest<'_> {
        self.open_with(files, |branch| self.forge.open_pull(Pull { is_fork: true, ..Pull::new(branch, "main") }))
    }
}

impl World<GitLab> {
    /// `author` opens a merge request into `main`, of which `fields` replace what GitLab would say.
    pub fn open_like(&self, fields: Value, files: Files) -> PullRequest<'_, GitLab> {
        self.open_with(files, |branch| self.forge.open_like(fields, branch, "main"))
    }
}

impl World<Gitea> {
    /// `login` opens a pull request into `main`.
    pub fn open_as(&self, login: &str, title: &str, files: Files) -> PullRequest<'_, Gitea> {
        self.open_with(files, |branch| self.forge.open_as(login, title, branch, "main"))
    }

    /// `login` opens a pull request with Gitea's AGit flow, which needs only read access.
    pub fn open_by_agit(&self, login: &str, files: Files) -> PullRequest<'_, Gitea> {
        self.forge.wait_for_the_first_push();
        self.copy.commit("agit", &files);
        self.copy.git(&["push", &self.forge.remote(login), "HEAD:refs/for/main/topic"]);
        PullRequest::new(&self.forge, &self.copy, self.forge.newest_pull(), "agit".to_owned())
    }
}

impl<F: Forge> World<F> {
    /// `author` opens a pull request into `main`.
    pub fn open(&self, files: Files) -> PullRequest<'_, F> {
        self.open_into("main", files)
    }

    pub fn open_into(&self, base: &str, files: Files) -> PullRequest<'_, F> {
        self.open_with(files, |branch| self.forge.open(branch, base))
    }

    /// Opens a pull request, waits for its plan, and has `reviewer` approve it. Most tests of applying start here.
    #[track_caller]
    pub fn open_approved(&self, files: Files) -> PullRequest<'_, F> {
        let pr = self.open(files);
        pr.planned().assert_lacks("Plan failed");
        pr.approved_by("reviewer");
        pr
    }

    pub fn working_copy(&self) -> &WorkingCopy {
        &self.copy
    }

    /// A pull request that the test has opened itself.
    pub fn pull_request(&self, number: u64, branch: &str) -> PullRequest<'_, F> {
        PullRequest::new(&self.forge, &self.copy, number, branch.to_owned())
    }

    /// The conversation on an issue.
    pub fn issue(&self, number: u64) -> PullRequest<'_, F> {
        PullRequest::new(&self.forge, &self.copy, number, "main".to_owned())
    }

    fn open_with(&self, files: Files, open: impl FnOnce(&str) -> u64) -> PullRequest<'_, F> {
        self.branches.update(|count| count + 1);
        let branch = format!("change-{}", self.branches.get());
        self.push("author", &branch, files);
        PullRequest::new(&self.forge, &self.copy, open(&branch), branch)
    }

    pub fn push(&self, login: &str, branch: &str, files: Files) {
        self.copy.push(&self.forge, login, branch, &files);
    }

    /// Brings `main` in the working copy up to date, after a merge that the forge has made.
    pub fn pull_main(&self) {
        self.copy.git(&["switch", "main"]);
        self.copy.git(&["pull", "--ff-only", &self.forge.remote("author"), "main"]);
    }

    /// Adds a commit to `main` of another repository, and returns its id.
    pub fn publish(&self, remote: &str, files: Files) -> String {
        let name = format!("clones/{}", remote.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        let copy = WorkingCopy::init_at(&self.folder.path, &name, &files);
        copy.git(&["push", remote, "main"]);
        copy.tip("main")
    }

    /// From now on the people's commits and pushes go through the real `git-lfs`. The bot's git is not affected.
    pub fn install_git_lfs(&self) {
        self.copy.git(&["lfs", "install", "--local"]);
    }

    /// What has been applied, in order.
    pub fn journal(&self) -> Vec<String> {
        self.read("journal").lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn assert_nothing_applied(&self) {
        assert_eq!(self.journal(), [""; 0]);
    }

    /// Until the result is dropped, each apply pauses after it has written to the journal.
    pub fn hold_applies(&self) -> NamedTempFile {
        self.file_until_dropped("hold-applies")
    }

    /// `author` comments `/apply`, and the apply runs until the result is dropped.
    pub fn begin_apply(&self, pr: &PullRequest<'_, F>) -> NamedTempFile {
        let (hold, earlier) = (self.hold_applies(), self.journal().len());
        pr.comment("author", "/apply");
        eventually("the apply runs", || self.journal().len() > earlier);
        hold
    }

    /// Until the result is dropped, each plan pauses after `init`.
    pub fn hold_plans(&self) -> NamedTempFile {
        self.file_until_dropped("hold-plans")
    }

    #[track_caller]
    pub fn wait_for_a_held_plan(&self) {
        eventually("a plan is held", || self.path("held-a-plan").exists());
    }

    fn file_until_dropped(&self, name: &str) -> NamedTempFile {
        tempfile::Builder::new().prefix(name).rand_bytes(0).tempfile_in(&self.folder.path).unwrap()
    }

    /// Applies the root at `dir` of `files` without the bot, as a person would on a laptop.
    pub fn apply_by_hand(&self, dir: &str, files: Files) {
        let laptop = self.path("laptop");
        files.write(&laptop, &self.folder.path);
        for args in [&["init"][..], &["apply", "-auto-approve"]] {
            run(self
                .with_the_bots_settings(self.engine.program().to_str().unwrap())
                .current_dir(laptop.join(dir))
                .args(args));
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path.join(name)
    }

    /// The text of a file in the world's folder, or an empty text if there is no such file.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The files in and below one of the world's folders. The bot's data directory is `data`.
    pub fn files_in(&self, dir: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(dir)).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
    }

    /// The state that a [`root`] keeps under `dir`, or an empty text if there is none. A workspace is a folder in `dir`.
    pub fn state(&self, dir: &str) -> String {
        self.read(&format!("state/{dir}/terraform.tfstate"))
    }

    /// Waits until no run has a file left. A run's log is stored by then.
    #[track_caller]
    pub fn wait_for_cleanup(&self) {
        eventually("no run has a file left", || self.files_in("data/work").is_empty());
    }

    /// Waits until the bot has logged a message that contains `words`.
    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        eventually(&format!("the bot has logged {words:?}"), || !self.bot().logged(words).is_empty());
    }

    pub fn bot(&self) -> Ref<'_, Bot> {
        self.bot.borrow()
    }

    pub fn get_from_bot(&self, route: &str) -> Answer {
        http::get(&format!("{}{route}", self.bot().url()))
    }

    /// Sends a `GET` if `body` is null, and otherwise a `POST`.
    pub fn call_api(&self, route: &str, token: &str, body: Value) -> Answer {
        self.call_api_meanwhile(route, token, body).join().unwrap()
    }

    pub fn call_api_meanwhile(&self, route: &str, token: &str, body: Value) -> std::thread::JoinHandle<Answer> {
        let (method, body) = if body.is_null() { ("GET", Vec::new()) } else { ("POST", body.to_string().into()) };
        let request = ::http::Request::builder().method(method).uri(format!("{}{route}", self.bot().url()));
        let request = request.header("x-atlantis-token", token);
        std::thread::spawn(|| http::send(request, body))
    }

    pub fn crash_bot(&self) {
        self.bot.borrow_mut().crash();
    }

    pub fn crash_bot_with_children(&self) {
        self.bot.borrow_mut().crash_with_children();
    }

    /// Kills the bot, its running apply, and the process that supervises that apply.
    pub fn crash_machine(&self) {
        self.crash_bot();
        for id in self.read("apply-processes").split_whitespace() {
            kill_process(Pid::from_raw(id.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        }
    }

    /// Sends SIGTERM, and waits until the bot has exited.
    pub fn stop_bot(&self) {
        self.bot().terminate();
        self.wait_for_bot_to_exit();
    }

    pub fn wait_for_bot_to_exit(&self) -> ExitStatus {
        self.bot.borrow_mut().wait_for_exit()
    }

    /// Runs a `plangate` subcommand on the bot's data directory, and returns its output.
    #[track_caller]
    pub fn run_cli(&self, args: &[&str]) -> String {
        run(self.with_the_bots_settings(program()).args(args).arg("--data-dir=data"))
    }

    /// Scans an environment of the repository for drift, and returns what `plangate drift --wait` prints.
    #[track_caller]
    pub fn scan_for_drift(&self, environment: &str) -> String {
        self.run_cli(&["drift", "--repo", &self.forge.repository(), "-e", environment, "--wait"])
    }

    /// The audit trail's records of this event.
    pub fn audited(&self, event: &str) -> Vec<Value> {
        let trail = self.run_cli(&["audit"]);
        trail
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|record| record["event"] == event)
            .collect()
    }

    /// The inventory's rows as `DIR STATUS`, followed by the pull requests that are owed.
    pub fn inventory(&self) -> Vec<String> {
        let rows: Vec<Value> = serde_json::from_str(&self.run_cli(&["inventory", "--json"])).unwrap();
        let line = |row: &Value| {
            let owed: String = row["owed"].as_array().unwrap().iter().map(|pull| format!(" #{pull}")).collect();
            let commits = " commit".repeat(row["owed_commits"].as_array().unwrap().len());
            format!("{} {}{owed}{commits}", row["dir"].as_str().unwrap(), row["status"].as_str().unwrap())
        };
        rows.iter().map(line).collect()
    }

    /// Waits until [`Self::inventory`] is `expected`.
    #[track_caller]
    pub fn assert_inventory(&self, expected: &[&str]) {
        let found = poll(|| Some(self.inventory()).filter(|rows| rows == expected));
        assert_eq!(found.unwrap_or_else(|| self.inventory()), expected);
    }

    /// Runs `plangate doctor` with the bot's settings and `flags`. Returns whether it passed, and its output.
    pub fn doctor(&self, flags: &[&str]) -> (bool, String) {
        let mut doctor = self.with_the_bots_settings(program());
        let output = doctor.arg("doctor").args(self.bot().command.get_args().skip(1)).args(flags).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Another server with the bot's settings, and with `flags` added.
    pub fn start_replica(&self, name: &str, flags: &[&str]) -> Bot {
        let mut command = self.with_the_bots_settings(program());
        command.args(self.bot().command.get_args()).arg("--data-dir").arg(self.folder.private.join(name)).args(flags);
        Bot::start(command, self.path(format!("{name}.log")))
    }

    /// Starts a replica as if on another machine: it has its own data directory, mounted at the same path as the bot's.
    pub fn start_machine(&self, name: &str) -> Bot {
        let disk = self.folder.private.join("data").join(name);
        std::fs::create_dir_all(&disk).unwrap();
        let mut command = self.with_the_bots_settings("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", r#"mount --bind "$0" data && exec "$@""#]).arg(disk);
        command.arg(program()).args(self.bot().command.get_args());
        Bot::start(command, self.path(format!("{name}.log")))
    }

    pub fn with_the_bots_settings(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = isolated(program, &self.folder.path);
        command.envs(self.bot().command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    pub fn setting(&self, name: &str) -> String {
        let found = self
            .bot()
            .command
            .get_envs()
            .find(|(known, _)| *known == name)
            .and_then(|(_, value)| value)
            .map(ToOwned::to_owned);
        found.unwrap().into_string().unwrap()
    }

    /// Kills the bot if it still runs, and starts it again.
    pub fn restart_bot(&self) {
        self.bot.borrow_mut().restart();
        self.forge.send_webhooks_to(&format!("{}/events", self.bot().url()));
    }

    /// Sets a variable, which takes effect when the bot next starts.
    pub fn set_bot_env(&self, name: &str, value: &str) {
        self.bot.borrow_mut().command.env(name, value);
    }

    /// Starts the bot again with its clock ahead by `offset`, such as `+9h` or `+31d`. libfaketime does that.
    pub fn restart_bot_later(&self, offset: &str) {
        self.set_bot_env("LD_PRELOAD", &required_env("PLANGATE_TEST_FAKETIME"));
        self.set_bot_env("DONT_FAKE_MONOTONIC", "1");
        self.set_bot_env("FAKETIME", offset);
        self.restart_bot();
    }

    /// Runs each statement on the bot's SQLite database, and returns the number that the last one selects, if any.
    pub fn sql(&self, statements: &[impl ToString]) -> Option<i64> {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut database =
                sqlx::SqliteConnection::connect(self.path("data/plangate.db").to_str().unwrap()).await.unwrap();
            let mut last = None;
            for statement in statements {
                last = sqlx::query_scalar(sqlx::AssertSqlSafe(statement.to_string()))
                    .fetch_optional(&mut database)
                    .await
                    .unwrap();
            }
            last
        })
    }

    /// Runs statements on the bot's PostgreSQL database, and returns what `psql` prints.
    #[track_caller]
    pub fn psql(&self, statements: &str) -> String {
        let database = self.setting("PLANGATE_DATABASE_URL");
        run(self.with_the_bots_settings("psql").args(["--set=ON_ERROR_STOP=1", "--command", statements, &database]))
    }

    /// Checks `export` with the bot's public key. Returns the output, which starts with `exit` unless it verifies.
    pub fn verify_export(&self, export: impl AsRef<[u8]>, flags: &[&str]) -> String {
        std::fs::write(self.path("key.pem"), self.run_cli(&["audit", "key"])).unwrap();
        std::fs::write(self.path("export.jsonl"), export).unwrap();
        outcome(
            isolated(program(), &self.folder.path)
                .args(["audit", "verify", "--key=key.pem", "export.jsonl"])
                .args(flags),
        )
    }

    #[track_caller]
    pub fn assert_trail_verifies(&self) {
        let verdict = self.verify_export(self.run_cli(&["audit"]), &[]);
        assert!(verdict.starts_with("Verified"), "{verdict}");
    }

    /// The bot is killed, and its data directory is emptied.
    pub fn lose_the_disk(&self) {
        self.crash_bot();
        let data = self.folder.private.join("data");
        std::fs::remove_dir_all(&data).and_then(|()| std::fs::create_dir(data)).unwrap();
    }
}
