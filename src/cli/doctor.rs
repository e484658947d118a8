//! `plangate doctor`: tries all that a server with the same flags would need. It can run beside that server.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use crate::{
    app,
    config::ServerFlags,
    domain::{
        base::{Repo, Stage},
        rules::{ServerConfig, ServerProfile},
        terraform::EngineRequirement,
    },
    forge::Forge,
    store::Store,
    system::tls,
};

/// How many repositories are looked at when none is named.
const SAMPLE: usize = 10;

#[derive(clap::Args)]
pub struct Flags {
    /// Check the bot's permissions here, as host/owner/name [default: in the first ten that it has]
    #[arg(long)]
    repo: Vec<Repo>,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Default)]
struct Chart {
    failures: usize,
}

impl Chart {
    fn note<T>(&mut self, subject: &str, result: anyhow::Result<T>, well: impl FnOnce(&T) -> String) -> Option<T> {
        let line = match &result {
            Ok(found) => format!("ok    {subject}: {}\n", well(found)),
            Err(error) => format!("FAIL  {subject}: {error:#}\n"),
        };
        _ = super::print(&line);
        self.failures += usize::from(result.is_err());
        result.ok()
    }

    fn say(&mut self, subject: &str, result: anyhow::Result<String>) {
        self.note(subject, result, String::clone);
    }
}

pub async fn examine(Flags { repo: named, server: flags }: &Flags) -> anyhow::Result<()> {
    let (mut chart, client, data) =
        (Chart::default(), tls::client_builder()?.build()?, flags.storage.create_data_dir()?);
    let forges = flags.forges.connect(&client).await?;
    let config = Arc::new(flags.config(&forges.accounts())?);
    let issuer = app::issuer(flags, &config);
    chart.note("credentials", issuer, |issuer| {
        if issuer.is_some() { "the OIDC keys can sign" } else { "there are no OIDC keys, and none is needed" }
            .to_owned()
    });

    for forge in forges.all() {
        if chart.note("token", check_token(forge).await, String::clone).is_some() {
            check_repositories(&mut chart, forge, &config, named).await;
        }
    }
    check_programs(&mut chart, flags, &config, &data, &client).await?;

    let vault = chart.note("bucket", check_bucket(flags, &data).await, |_| {
        "files can be written, read, listed and deleted".to_owned()
    });
    let store = Store::open(&app::database_url(&flags.storage, &data), config.clone()).await;
    let store = store.context("check --database-url, and that its user may create tables");
    if let Some((store, vault)) = chart.note("database", store, |_| "its tables are up to date".to_owned()).zip(vault) {
        chart.say("replicas", check_replicas(flags, &store, &config, app::profile(flags, &data, &vault)).await);
    }
    ensure!(chart.failures == 0, "{} of the checks failed: mend what they name, and run this again", chart.failures);
    Ok(())
}

async fn check_token(forge: &dyn Forge) -> anyhow::Result<String> {
    let (host, expected) = (forge.account().host(), &forge.account().user);
    let login = forge
        .whoami()
        .await
        .with_context(|| format!("check the address of {host}, and give a token that has not expired"))?;
    ensure!(login == *expected, "it is that of {login}, not {expected}: mend the flag for the bot's login");
    Ok(format!("{host} takes it for {login}'s"))
}

async fn check_repositories(chart: &mut Chart, forge: &dyn Forge, config: &ServerConfig, named: &[Repo]) {
    let mut repos: Vec<_> = named.iter().filter(|repo| repo.host() == forge.account().host()).cloned().collect();
    if named.is_empty() {
        let found = async {
            let given = forge.repositories().await.context("name one with --repo")?;
            let served: Vec<_> =
                given.iter().filter(|repo| config.allowlist.allows(repo)).take(SAMPLE).cloned().collect();
            let example = given.first().map(|repo| format!(", though it has {repo}")).unwrap_or_default();
            ensure!(
                !served.is_empty(),
                "the bot has none that is in --repo-allowlist{example}: mend the list, or give it access"
            );
            Ok(served)
        };
        repos =
            chart.note("repositories", found.await, |found| format!("looking at {}", found.len())).unwrap_or_default();
    }
    for repo in repos {
        let mut optional = Vec::new();
        let check = async {
            ensure!(config.allowlist.allows(&repo), "it would be refused: add it to --repo-allowlist");
            let missing = forge.missing_permissions(&repo).await?;
            optional = missing.optional;
            ensure!(missing.required.is_empty(), "give the bot {}", missing.required.join(", "));
            Ok("the bot may read it, comment and set statuses".to_owned())
        };
        chart.say(repo.as_str(), check.await);
        for advice in optional {
            _ = super::print(&format!("note  {repo}: {advice}\n"));
        }
    }
}

async fn check_programs(
    chart: &mut Chart,
    flags: &ServerFlags,
    config: &ServerConfig,
    data: &Path,
    client: &reqwest::Client,
) -> anyhow::Result<()> {
    let (env, sandbox) = (app::child_env(flags), app::sandbox(flags, config, data)?);
    let verdict = app::workdirs(flags, &env, &sandbox, data).and_then(|workdirs| match workdirs.startup_warning() {
        Some(shortcoming) => bail!(shortcoming),
        None => Ok("Landlock keeps children away from the server's files".to_owned()),
    });
    chart.say("sandbox", verdict);

    let git = app::git(&env, &sandbox).await.context("put git 2.38 or later on PATH");
    chart.note("git", git, |_| "it is new enough".to_owned());
    let engine =
        app::engine_tools(&flags.engines, env, sandbox, data, client).engines.get(&EngineRequirement::default()).await;
    chart.note("engine", engine.map_err(anyhow::Error::msg), |engine| engine.version.to_string());
    Ok(())
}

async fn check_bucket(flags: &ServerFlags, data: &Path) -> anyhow::Result<crate::artifacts::Vault> {
    let vault = app::vault(&flags.storage, data)?;
    vault.try_out().await.context(
        "check that --artifact-url exists, and that the credentials in PLANGATE_BUCKET_* or the cloud's usual \
         variables may put, get, list and delete there",
    )?;
    Ok(vault)
}

async fn check_replicas(
    flags: &ServerFlags,
    store: &Store,
    config: &ServerConfig,
    own: ServerProfile,
) -> anyhow::Result<String> {
    let running = store.servers(Timestamp::now().checked_sub(flags.replicas.lease_time)?).await?;
    // One with the same folder and no bucket is this very server.
    let others =
        running.values().filter(|other| running.len() > 1 || other.bucket.is_some() || other.data_dir != own.data_dir);
    let mut problems: BTreeSet<_> =
        others.flat_map(|other| own.mismatches(other)).map(|mismatch| mismatch.to_string()).collect();

    let duties: Vec<_> = running.values().chain([&own]).map(|profile| &profile.role).collect();
    if !duties.iter().any(|role| role.handles_events()) {
        problems.insert("no server handles events: add that to the --duties of one".to_owned());
    }
    let left_out = duties.iter().flat_map(|role| role.except.iter().chain(&role.only));
    for name in config.environments().map(|environment| &environment.name).chain(left_out).map(Some).chain([None]) {
        for phase in [Stage::Plan, Stage::Apply]
            .into_iter()
            .filter(|phase| !duties.iter().any(|role| role.handles(*phase, name)))
        {
            let place = name.map_or("other environments", |name| name.as_str());
            problems.insert(format!("no server takes the {phase} phase of {place}: start a worker for it"));
        }
    }
    ensure!(problems.is_empty(), "{}", Vec::from_iter(problems).join("; "));
    Ok(format!(
        "{} running; with one that has these flags, every phase of every environment has a server",
        running.len()
    ))
}
