//! The parts of a running server.

mod checkouts;
mod layout;
mod parts;
mod reservations;
mod server;

use std::sync::Arc;

use tokio::sync::watch;

pub use self::{
    parts::{child_env, database_url, fence, git, issuer, profile, toolbox, vault, workdirs},
    reservations::{Reservation, Reservations},
    server::Server,
};
use crate::{
    artifacts::Vault,
    catalog::Catalog,
    config::ServerFlags,
    domain::{policy::Policy, pull::PullRequest},
    engine::{Toolbox, Workdirs},
    forge::Forges,
    git::{Mirrors, Pool},
    issuer::Issuer,
    metrics::Metrics,
    notify::Notifier,
    store::Store,
    tls,
    web::Web,
};

pub struct App {
    pub policy: Arc<Policy>,
    pub forges: Forges,
    pub store: Store,
    pub mirrors: Mirrors,
    pub toolbox: Toolbox,
    pub catalog: Catalog,
    /// For the catalog to read ahead.
    pub last_merge: watch::Sender<Option<PullRequest>>,
    pub vault: Vault,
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
        let forges = Forges::connect(flags.forges.accounts()?, &client).await?;
        let policy = Arc::new(flags.policy(&forges.accounts())?);
        let (env, data) = (child_env(flags), flags.storage.created()?);
        let (fence, vault) = (fence(flags, &policy, &data)?, vault(&flags.storage, &data)?);
        // The data directory is claimed first, because the pool empties its folder there.
        let server = Server::claim(flags, profile(flags, &data, &vault))?;
        let checkouts = Arc::new(Pool::new(data.join("checkouts"), server.pool_size + 1));
        Ok(Self {
            server,
            reservations: Reservations::new(checkouts.clone()),
            checkouts,
            issuer: issuer(flags, &policy)?,
            store: Store::open(&database_url(&flags.storage, &data), policy.clone())
                .await?
                .with_keys(vault.keys.clone()),
            mirrors: Mirrors::new(git(&env, &fence).await?, data.join("mirrors"), client.clone()),
            catalog: Catalog::new(env.variables()),
            workdirs: workdirs(flags, &env, &fence, &data)?,
            toolbox: toolbox(&flags.engines, env, fence, &data, &client),
            web: Web::new(flags, &forges, vault.keys.clone(), client.clone())?,
            notifier: Notifier::new(client, flags.notifications.resolve()?),
            metrics: Metrics::default(),
            last_merge: watch::Sender::default(),
            forges,
            vault,
            policy,
        })
    }
}
