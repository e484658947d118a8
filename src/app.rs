//! The parts of a running server, each built from its own settings.

use std::{
    fs::{File, TryLockError},
    io::{Read, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::bail;
use secrecy::ExposeSecret;

use crate::{
    artifacts::{Key, Vault},
    child::ChildEnv,
    config::{ForgeKind, ServerFlags, StorageFlags},
    domain::{policy::Policy, queue::ServerId, workflow::EngineWish},
    engine::{Engines, Workdirs},
    forge::{Forge, Forges, GitHub, Gitea},
    git::{Git, Mirrors},
    roots::Surroundings,
    store::Store,
};

pub struct App {
    pub policy: Arc<Policy>,
    pub forges: Forges,
    pub store: Store,
    pub mirrors: Mirrors,
    pub engines: Engines,
    pub surroundings: Arc<Surroundings>,
    pub vault: Vault,
    pub workdirs: Workdirs,
    pub server: Server,
}

/// This process among its replicas.
pub struct Server {
    pub id: ServerId,
    pub status_name: String,
    pub pool_size: usize,
    pub plan_timeout: Duration,
    /// Keeps a second server out of the data directory.
    _lock: File,
}

impl App {
    pub async fn start(flags: &ServerFlags) -> anyhow::Result<Self> {
        let (forges, policy) = (forges(flags)?, Arc::new(flags.policy()?));
        let env = ChildEnv::new(std::env::vars_os(), &flags.secrets());
        let data = flags.storage.created()?;
        let server = Server::claim(flags, &data)?;
        let engines = Engines::new(
            env.clone(),
            EngineWish { distribution: flags.default_tf_distribution, version: flags.default_tf_version.clone() },
        );
        let git = Git::find(env.clone()).await?;
        Ok(Self {
            store: Store::open(&database_url(&flags.storage, &data), policy.clone()).await?,
            mirrors: Mirrors::new(git, data.join("mirrors")),
            vault: vault(&flags.storage, &data)?,
            surroundings: Arc::new(Surroundings::new(env.variables())),
            workdirs: Workdirs(data.join("work")),
            policy,
            forges,
            engines,
            server,
        })
    }
}

fn forges(flags: &ServerFlags) -> anyhow::Result<Forges> {
    let connect = |(kind, account)| {
        anyhow::Ok(match kind {
            ForgeKind::GitHub => Arc::new(GitHub::new(account)?) as Arc<dyn Forge>,
            ForgeKind::Gitea => Arc::new(Gitea::new(account)?),
        })
    };
    flags.accounts()?.into_iter().map(connect).collect::<Result<_, _>>().map(Forges)
}

pub fn database_url(flags: &StorageFlags, data: &Path) -> String {
    let given = flags.database_url.as_ref().map(|url| url.expose_secret().trim().to_owned());
    given.unwrap_or_else(|| Store::sqlite_url(&data.join("plangate.db")))
}

pub fn vault(flags: &StorageFlags, data: &Path) -> anyhow::Result<Vault> {
    let key = match &flags.artifact_key {
        Some(key) => Key::decode(key.expose_secret())?,
        None => Key::from_file(&data.join("artifact.key"))?,
    };
    Ok(Vault::open(data.join("artifacts"), key)?)
}

impl Server {
    /// The id lives in the data directory, so a restart is the same server and takes back its leases at once.
    fn claim(flags: &ServerFlags, data: &Path) -> anyhow::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(data.join("server-id"))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another server is using {}: stop it, or give --data-dir", data.display())
            }
            locked => locked?,
        }
        let mut id = String::new();
        if file.read_to_string(&mut id)? == 0 {
            id = format!("{:016x}", getrandom::u64()?);
            file.write_all(id.as_bytes())?;
            file.sync_all()?;
        }
        Ok(Self {
            id: ServerId(id),
            status_name: flags.vcs_status_name.clone(),
            pool_size: flags.parallel_pool_size.get(),
            plan_timeout: flags.plan_timeout,
            _lock: file,
        })
    }
}
