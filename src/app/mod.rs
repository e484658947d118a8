//! The parts of a running server.

mod checkouts;
mod layout;
pub mod metrics;
mod parts;
mod reservations;
mod server;

use std::sync::Arc;

use tokio::sync::watch;

use self::metrics::Metrics;
use crate::{
    artifacts::ArtifactStore,
    config::ServerFlags,
    credentials::issuer::Issuer,
    domain::{pull::PullRequest, rules::ServerConfig},
    engine::{EngineTools, Workdirs},
    forge::Forges,
    git::{Mirrors, Pool},
    notify::Notifier,
    roots::tree_cache::TreeCache,
    store::Store,
    system::tls,
    web::Web,
};

pub use self::{
    parts::{artifact_store, child_env, database_url, engine_tools, git, issuer, profile, sandbox, workdirs},
    reservations::{Reservation, Reservations},
    server::Server,
};

pub struct App {
    pub config: Arc<ServerConfig>,
    pub forges: Forges,
    pub store: Store,
    pub mirrors: Mirrors,
    pub engine_tools: EngineTools,
    pub tree_cache: TreeCache,
    /// For the catalog to read ahead.
    pub last_merge: watch::Sender<Option<PullRequest>>,
    pub artifacts: ArtifactStore,
    pub workdirs: Workdirs,
    pub reservations: Reservations,
    pub checkouts: Arc<Pool>,
    pub notifier: Notifier,
    pub issuer: Option<Issuer>,
    pub metrics: Metrics,
    pub web: Web,
    pub server: Server,
}

impl App {
    pub async fn start(flags: &ServerFlags) -> anyhow::Result<Self> {
        let client = tls::client_builder()?.build()?;
        let forges = flags.forges.connect(&client).await?;
        let config = Arc::new(flags.config(&forges.accounts())?);
        let (env, data) = (child_env(flags), flags.storage.create_data_dir()?);
        let (sandbox, artifacts) = (sandbox(flags, &config, &data)?, artifact_store(&flags.storage, &data)?);
        // The data directory is claimed first, because the pool empties its folder there.
        let server = Server::claim(flags, profile(flags, &data, &artifacts))?;
        let checkouts = Arc::new(Pool::new(data.join("checkouts"), server.pool_size + 1));
        Ok(Self {
            server,
            reservations: Reservations::new(checkouts.clone()),
            checkouts,
            issuer: issuer(flags, &config)?,
            store: Store::open(&database_url(&flags.storage, &data), config.clone())
                .await?
                .with_keys(artifacts.keys.clone()),
            mirrors: Mirrors::new(git(&env, &sandbox).await?, data.join("mirrors"), client.clone()),
            tree_cache: TreeCache::new(env.variables()),
            workdirs: workdirs(flags, &env, &sandbox, &data)?,
            engine_tools: engine_tools(&flags.engines, env, sandbox, &data, &client),
            web: Web::new(flags, &forges, artifacts.keys.clone(), client.clone())?,
            notifier: Notifier::new(client, flags.notifications.resolve()?),
            metrics: Metrics::default(),
            last_merge: watch::Sender::default(),
            forges,
            artifacts,
            config,
        })
    }
}
