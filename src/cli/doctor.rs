//! `plangate doctor` checks everything that a server with the same flags would need. It is safe to run beside that
//! server.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::{
    app,
    config::{LiveConfig, ServerFlags},
    domain::{
        base::{Repo, Stage, SubjectNumber},
        records::{Stall, StallKind},
        rules::{ServerConfig, ServerProfile},
        terraform::EngineRequirement,
    },
    forge::{BotToken, Forge},
    store::Store,
    system::tls,
};

/// How many repositories are checked when `--repo` names none.
const MAX_SAMPLED_REPOS: usize = 10;
/// A token that expires within this time fails its check.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);
const HAS_ACCESS: &str = "the bot may read it, comment and set statuses";

#[derive(clap::Args)]
pub struct Flags {
    /// Check the bot's permissions here, as host/owner/name [default: in the first ten that it has]
    #[arg(long)]
    repo: Vec<Repo>,
    #[command(flatten)]
    server: ServerFlags,
}

/// Prints a line for each check, and counts the failures.
#[derive(Default)]
struct Checklist {
    failures: usize,
}

impl Checklist {
    fn record<T>(
        &mut self,
        subject: &str,
        result: anyhow::Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        let line = match &result {
            Ok(found) => format!("ok    {subject}: {}\n", describe(found)),
            Err(error) => format!("FAIL  {subject}: {error:#}\n"),
        };
        _ = super::print(&line);
        self.failures += usize::from(result.is_err());
        result.ok()
    }

    fn record_text(&mut self, subject: &str, result: anyhow::Result<String>) {
        self.record(subject, result, String::clone);
    }
}

pub async fn run(Flags { repo: named, server: flags }: &Flags) -> anyhow::Result<()> {
    let mut checklist = Checklist::default();
    let client = tls::client_builder()?.build()?;
    let data_dir = flags.storage.create_data_dir()?;
    let forges = flags.forges.connect().await?;
    let live =
        LiveConfig::new(ServerConfig { repo_names: forges.repo_names.clone(), ..flags.config(&forges.accounts())? });
    let config = live.current();
    let issuer = app::issuer(flags, &config);
    checklist.record("credentials", issuer, |issuer| {
        if issuer.is_some() { "the OIDC keys can sign" } else { "there are no OIDC keys, and none is needed" }
            .to_owned()
    });

    // The database is opened first, because it knows the renamed repositories.
    let store = Store::open(&app::database_url(&flags.storage, &data_dir), live).await;
    let webhook_url = flags.http.webhook_url();
    for forge in forges.all() {
        if checklist.record("token", check_token(forge).await, String::clone).is_some() {
            check_repositories(&mut checklist, forge, &config, named, webhook_url.as_deref()).await;
        }
    }
    check_programs(&mut checklist, flags, &config, &data_dir, &client).await?;

    let artifacts = checklist.record("bucket", check_bucket(flags, &data_dir).await, |_| {
        "files can be written, read, listed and deleted".to_owned()
    });
    let store = store.context("check --database-url, and that its user may create tables");
    let store = checklist.record("database", store, |_| "its tables are up to date".to_owned());
    if let Some(store) = &store {
        check_stalls(&mut checklist, store, &config).await;
    }
    if let Some((store, artifacts)) = store.zip(artifacts) {
        checklist.record_text(
            "replicas",
            check_replicas(flags, &store, &config, app::profile(flags, &data_dir, &artifacts)).await,
        );
    }
    ensure!(
        checklist.failures == 0,
        "{} of the checks failed: fix what they report, then run doctor again",
        checklist.failures
    );
    Ok(())
}

async fn check_token(forge: &dyn Forge) -> anyhow::Result<String> {
    let host = forge.account().host();
    let expected = &forge.account().user;
    let BotToken { owner: login, expires_on } = forge
        .bot_token()
        .await
        .with_context(|| format!("check that {host} is up at that address, and give a token that has not expired"))?;
    ensure!(login == *expected, "the token belongs to {login}, not {expected}: correct the flag for the bot's login");
    let accepted = format!("{host} accepts it as the token of {login}");
    let Some(expiry) = expires_on else { return Ok(accepted) };
    let soon = Timestamp::now().saturating_add(EXPIRY_NOTICE)?;
    ensure!(expiry > TimeZone::UTC.to_datetime(soon).date(), "{accepted}, but only until {expiry}: replace it now");
    Ok(format!("{accepted} until {expiry}"))
}

async fn check_repositories(
    checklist: &mut Checklist,
    forge: &dyn Forge,
    config: &ServerConfig,
    named: &[Repo],
    webhook_url: Option<&str>,
) {
    let mut repos: Vec<_> = named.iter().filter(|repo| repo.host() == forge.account().host()).cloned().collect();
    if named.is_empty() {
        let found = async {
            let accessible = forge.repositories().await.context("name one with --repo")?;
            let served: Vec<_> = accessible
                .iter()
                .filter(|repo| config.allowlist.allows(repo))
                .take(MAX_SAMPLED_REPOS)
                .cloned()
                .collect();
            let example = accessible.first().map(|repo| format!(", though it can access {repo}")).unwrap_or_default();
            ensure!(
                !served.is_empty(),
                "the bot can access no repository in --repo-allowlist{example}: correct the list, or give the bot \
                 access"
            );
            Ok(served)
        };
        repos = checklist
            .record("repositories", found.await, |found| format!("checking {}", found.len()))
            .unwrap_or_default();
    }
    for repo in repos {
        let (mut optional, stored) = (Vec::new(), config.repo_names.stored(&repo));
        let check = async {
            ensure!(
                config.allowlist.allows(&repo),
                "the server would refuse this repository: add it to --repo-allowlist"
            );
            let missing = forge.missing_permissions(&stored).await?;
            optional = missing.optional;
            ensure!(missing.required.is_empty(), "give the bot {}", missing.required.join(", "));
            let Some(url) = webhook_url else { return Ok(HAS_ACCESS.to_owned()) };
            match forge.missing_webhook_events(&stored, url).await? {
                Some(events) => ensure!(
                    events.is_empty(),
                    "its webhook lacks events, or is turned off: have it send {}",
                    events.join(", ")
                ),
                None => optional.push(
                    "the bot sees no webhook to this server here: make sure that the repository, its organization or \
                     an app has one",
                ),
            }
            Ok(HAS_ACCESS.to_owned())
        };
        checklist.record_text(repo.as_str(), check.await);
        for advice in optional {
            _ = super::print(&format!("note  {repo}: {advice}\n"));
        }
    }
}

async fn check_stalls(checklist: &mut Checklist, store: &Store, config: &ServerConfig) {
    let stalls = match store.stalls(Timestamp::now()).await {
        Ok(stalls) if stalls.is_empty() => return checklist.record_text("stalls", Ok("there are none".to_owned())),
        Ok(stalls) => stalls,
        Err(fault) => return checklist.record_text("stalls", Err(fault.into())),
    };
    for Stall { kind, repo, number, cause } in stalls {
        let place = format!(
            "{}{}",
            config.repo_names.current(&repo),
            number.map(|number| format!("{}{number}", config.forge_of(&repo).terms.pull_sigil)).unwrap_or_default()
        );
        let (what, advice) = match kind {
            StallKind::Sync => ("its events or comments are stuck", "they go on once the cause is fixed"),
            StallKind::Event => {
                ("an event was given up", "look for \"set aside\" in the log, then give the command again")
            }
            StallKind::Run => ("a run waits for an outage to end", "fix the cause, and it goes on"),
            StallKind::Pause => ("an interrupted apply has paused its group", "check the state, then comment /resume"),
            StallKind::Poll => ("lost webhooks would go unnoticed, because the poll fails", "it is tried again"),
        };
        let if_gone = match (kind, number) {
            (StallKind::Sync | StallKind::Run, Some(number @ SubjectNumber::Pull(_))) => {
                format!(". If the pull request is gone, have an admin press Unlock at /pulls/{repo}/{number}")
            }
            (StallKind::Poll, _) => {
                ". If the repository is gone, release the holds that /api/locks lists for it".to_owned()
            }
            _ => String::new(),
        };
        let cause = cause.map(|cause| format!(" ({})", cause.replace(char::is_control, " "))).unwrap_or_default();
        checklist.record_text(&place, Err(anyhow::anyhow!("{what}{cause}: {advice}{if_gone}")));
    }
}

async fn check_programs(
    checklist: &mut Checklist,
    flags: &ServerFlags,
    config: &ServerConfig,
    data_dir: &Path,
    client: &reqwest::Client,
) -> anyhow::Result<()> {
    let env = app::child_env(flags);
    let sandbox = app::sandbox(flags, config, data_dir)?;
    let verdict =
        app::workdirs(flags, &env, &sandbox, data_dir).and_then(|workdirs| match workdirs.startup_warning() {
            Some(warning) => bail!(warning),
            None => Ok("Landlock keeps child processes away from the server's files".to_owned()),
        });
    checklist.record_text("sandbox", verdict);

    let git = app::git(&env, &sandbox).await.context("put git 2.38 or later on PATH");
    checklist.record("git", git, |_| "its version is new enough".to_owned());
    let engine = app::engine_tools(&flags.engines, env, sandbox, data_dir, client)?
        .engines
        .get(&EngineRequirement::default())
        .await;
    checklist.record("engine", engine.map_err(anyhow::Error::msg), |engine| engine.version.to_string());
    Ok(())
}

async fn check_bucket(flags: &ServerFlags, data_dir: &Path) -> anyhow::Result<crate::artifacts::ArtifactStore> {
    let artifacts = app::artifact_store(&flags.storage, data_dir)?;
    artifacts.check_access().await.context(
        "check that --artifact-url exists, and that the credentials in PLANGATE_BUCKET_* or the cloud's usual \
         variables may put, get, list and delete there",
    )?;
    Ok(artifacts)
}

async fn check_replicas(
    flags: &ServerFlags,
    store: &Store,
    config: &ServerConfig,
    own: ServerProfile,
) -> anyhow::Result<String> {
    let running = store.servers(Timestamp::now().checked_sub(flags.replicas.lease_time)?).await?;
    // A lone server with the same data directory and no bucket is the server being checked, and not another replica.
    let others =
        running.values().filter(|other| running.len() > 1 || other.bucket.is_some() || other.data_dir != own.data_dir);
    let mut problems: BTreeSet<_> =
        others.flat_map(|other| own.mismatches(other)).map(|mismatch| mismatch.to_string()).collect();

    let roles: Vec<_> = running.values().chain([&own]).map(|profile| &profile.role).collect();
    if !roles.iter().any(|role| role.handles_events()) {
        problems.insert("no server handles events: add events to the --duties of a server".to_owned());
    }
    let named_by_roles = roles.iter().flat_map(|role| role.except.iter().chain(&role.only));
    for name in config.environments().map(|environment| &environment.name).chain(named_by_roles).map(Some).chain([None])
    {
        for stage in
            [Stage::Plan, Stage::Apply].into_iter().filter(|stage| !roles.iter().any(|role| role.handles(*stage, name)))
        {
            let place = name.map_or("other environments", |name| name.as_str());
            problems.insert(format!("no server runs the {stage} stage of {place}: start a worker for it"));
        }
    }
    ensure!(problems.is_empty(), "{}", Vec::from_iter(problems).join("; "));
    Ok(format!(
        "{} running; counting a server with these flags, every stage of every environment has a worker",
        running.len()
    ))
}
