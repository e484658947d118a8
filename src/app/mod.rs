//! Wiring: builds the parts of a running server from its flags, and gives each part the others that it needs.

mod build;
pub mod metrics;
mod reload;
mod server;

use std::sync::Arc;

use self::metrics::Metrics;
use crate::{
    artifacts::ArtifactStore,
    config::{LiveConfig, ServerFlags},
    credentials::issuer::Issuer,
    domain::{pull::Allowlist, rules::ServerConfig},
    engine::{EngineTools, Workdirs},
    forge::Forges,
    git::{Mirrors, Pool},
    handlers::{Authorizer, Inbox, NameCheck, Outbox, Poller, api_requests::ApiRequests},
    lookup::{Checkouts, Freshness, Hooks, PullReader, Reservations, TreeFetcher},
    notify::Notifier,
    roots::tree_cache::TreeCache,
    store::Store,
    system::tls,
    web::Web,
    worker::{Applier, JobRunner, Leases, Preflight, Runner, SessionFactory},
};

pub use self::{
    build::{
        artifact_store, child_env, database_url, engine_tools, existing_keyring, git, issuer, offline_reader, profile,
        sandbox, workdirs,
    },
    reload::reload_rules,
    server::Server,
};

/// The parts of a running server. Only the top-level loops, the HTTP routes and the command line take all of them.
pub struct App {
    pub server: Arc<Server>,
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub store: Arc<Store>,
    pub artifacts: ArtifactStore,
    pub engine_tools: Arc<EngineTools>,
    pub workdirs: Arc<Workdirs>,
    pub reservations: Arc<Reservations>,
    pub checkouts: Arc<Checkouts>,
    pub issuer: Option<Arc<Issuer>>,
    pub metrics: Arc<Metrics>,
    pub web: Arc<Web>,

    pub inbox: Inbox,
    pub outbox: Outbox,
    pub api_requests: ApiRequests,
    pub poller: Arc<Poller>,
    pub names: Arc<NameCheck>,

    pub leases: Arc<Leases>,
    pub runner: Arc<Runner>,
    pub applier: Applier,
    pub jobs: Arc<JobRunner>,
}

impl App {
    pub async fn start(flags: &ServerFlags) -> anyhow::Result<Self> {
        let client = tls::client_builder()?.build()?;
        let forges = Arc::new(flags.forges.connect().await?);
        let config = LiveConfig::new(ServerConfig {
            repo_names: forges.repo_names.clone(),
            ..flags.config(&forges.accounts())?
        });
        let env = child_env(flags);
        let data = flags.storage.create_data_dir()?;
        let sandbox = sandbox(flags, &config.current(), &data)?;
        let artifacts = artifact_store(&flags.storage, &data)?;
        // The data directory is locked first, because the pool empties its folder there.
        let server = Arc::new(Server::lock_data_dir(flags, profile(flags, &data, &artifacts))?);
        let pool = Arc::new(Pool::new(data.join("checkouts"), server.pool_size + 1));
        let issuer = issuer(flags, &config.current())?.map(Arc::new);
        let store = Store::open(&database_url(&flags.storage, &data), config.clone()).await?;
        let store = Arc::new(store.with_keys(artifacts.keys.clone())?.with_witness_file(data.join("audit-witness")));
        let mirrors = Arc::new(Mirrors::new(git(&env, &sandbox).await?, data.join("mirrors"), client.clone()));
        let tree_cache = Arc::new(TreeCache::new(env.variables(), forges.clone()));
        let workdirs = Arc::new(workdirs(flags, &env, &sandbox, &data)?);
        let engine_tools = Arc::new(engine_tools(&flags.engines, env.clone(), sandbox, &data, &client)?);
        let web = Arc::new(Web::new(flags, &forges, artifacts.keys.clone(), client.clone())?);
        let notifier = Notifier::new(client, flags.notifications.resolve()?);
        let metrics = Arc::new(Metrics::default());
        let timeout = flags.planning.plan_timeout;

        // These are the parts of `lookup/`.
        let reservations = Arc::new(Reservations::new(workdirs.clone(), pool.clone()));
        let checkouts = Arc::new(Checkouts {
            forges: forges.clone(),
            mirrors: mirrors.clone(),
            tree_cache: tree_cache.clone(),
            pool,
            reservations: reservations.clone(),
            shares_forge_token: flags.engines.write_git_creds,
            submodule_allowlist: flags.trust.submodule_allowlist.clone().unwrap_or_else(Allowlist::empty),
            preparing_spare: tokio::sync::Mutex::default(),
        });
        let hooks = Arc::new(Hooks { config: config.clone(), checkouts: checkouts.clone(), env: env.clone(), timeout });
        let fetcher = Arc::new(TreeFetcher {
            config: config.clone(),
            forges: forges.clone(),
            mirrors: mirrors.clone(),
            tree_cache,
            hooks: hooks.clone(),
            store: store.clone(),
        });
        let pulls = Arc::new(PullReader { config: config.clone(), forges: forges.clone(), store: store.clone() });
        let freshness = Arc::new(Freshness {
            config: config.clone(),
            store: store.clone(),
            engine_tools: engine_tools.clone(),
            workdirs: workdirs.clone(),
        });

        // These are the parts of `handlers/`.
        let names = Arc::new(NameCheck::new(forges.clone(), store.clone()));
        let inbox = Inbox {
            config: config.clone(),
            forges: forges.clone(),
            store: store.clone(),
            pulls: pulls.clone(),
            fetcher: fetcher.clone(),
            freshness: freshness.clone(),
            names: names.clone(),
            authorizer: Authorizer {
                config: config.clone(),
                forges: forges.clone(),
                checkouts: checkouts.clone(),
                env,
            },
        };
        let outbox = Outbox {
            config: config.clone(),
            forges: forges.clone(),
            store: store.clone(),
            web: web.clone(),
            server_id: server.id.clone(),
            names: names.clone(),
        };
        let api_requests = ApiRequests {
            config: config.clone(),
            forges: forges.clone(),
            store: store.clone(),
            pulls: pulls.clone(),
            fetcher: fetcher.clone(),
            timeout,
        };

        let poller = Arc::new(Poller {
            config: config.clone(),
            forges: forges.clone(),
            store: store.clone(),
            mirrors,
            names: names.clone(),
        });

        // These are the parts of `worker/`.
        let leases = Arc::new(Leases { store: store.clone(), server: server.clone() });
        let sessions = SessionFactory {
            config: config.clone(),
            store: store.clone(),
            engine_tools: engine_tools.clone(),
            issuer: issuer.clone(),
            checkouts: checkouts.clone(),
            hooks: hooks.clone(),
        };
        let runner = Arc::new(Runner {
            config: config.clone(),
            store: store.clone(),
            artifacts: artifacts.clone(),
            metrics: metrics.clone(),
            workdirs: workdirs.clone(),
            reservations: reservations.clone(),
            fetcher: fetcher.clone(),
            sessions,
            role: server.profile.role.clone(),
            timeout,
        });
        let preflight = Preflight {
            config: config.clone(),
            store: store.clone(),
            engine_tools: engine_tools.clone(),
            pulls,
            fetcher: fetcher.clone(),
            freshness,
            checkouts: checkouts.clone(),
        };
        let applier = Applier { runner: runner.clone(), leases: leases.clone(), preflight };
        let jobs = Arc::new(JobRunner { store: store.clone(), forges: forges.clone(), hooks, fetcher, notifier });

        Ok(Self {
            server,
            config,
            forges,
            store,
            artifacts,
            engine_tools,
            workdirs,
            reservations,
            checkouts,
            issuer,
            metrics,
            web,
            inbox,
            outbox,
            api_requests,
            poller,
            names,
            leases,
            runner,
            applier,
            jobs,
        })
    }
}
