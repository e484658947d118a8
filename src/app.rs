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
use tokio_util::sync::CancellationToken;

use crate::{
    artifacts::{Key, Vault},
    child::ChildEnv,
    config::{EngineFlags, ServerFlags, StorageFlags},
    domain::{names::Repo, policy::Policy, queue::ServerId, root::Source, state::Variables},
    engine::{Engines, ProviderStore, Releases, Toolbox, Workdir, Workdirs},
    fault::Fault,
    forge::Forges,
    git::{Checkout, Git, Mirrors},
    notify::Notifier,
    roots::Surroundings,
    store::Store,
    tls,
};

pub struct App {
    pub policy: Arc<Policy>,
    pub forges: Forges,
    pub store: Store,
    pub mirrors: Mirrors,
    pub toolbox: Toolbox,
    pub surroundings: Arc<Surroundings>,
    pub vault: Vault,
    pub workdirs: Workdirs,
    pub notifier: Notifier,
    pub server: Server,
}

/// This process among its replicas.
pub struct Server {
    pub id: ServerId,

    pub pool_size: usize,
    pub plan_timeout: Duration,
    /// `--write-git-creds`
    lends_its_token: bool,
    /// Cancelled once it takes no more work.
    pub shutdown: CancellationToken,
    /// Keeps a second server out of the data directory.
    _lock: File,
}

impl App {
    pub async fn start(flags: &ServerFlags) -> anyhow::Result<Self> {
        let accounts = flags.forges.accounts()?;
        let policy = Arc::new(flags.policy(&accounts)?);
        let env = ChildEnv::new(std::env::vars_os().chain(flags.engines.registry_token()), &flags.secrets());
        let (data, client) = (flags.storage.created()?, tls::client()?);
        Ok(Self {
            server: Server::claim(flags, &data)?,
            store: Store::open(&database_url(&flags.storage, &data), policy.clone()).await?,
            forges: Forges::connect(accounts, &client)?,
            mirrors: Mirrors::new(Git::find(env.clone()).await?, data.join("mirrors")),
            vault: vault(&flags.storage, &data)?,
            surroundings: Arc::new(Surroundings::new(env.variables())),
            workdirs: Workdirs(data.join("work")),
            toolbox: toolbox(&flags.engines, env, &data, &client),
            notifier: Notifier::new(client, flags.notifications.resolve()?),
            policy,
        })
    }

    /// What lets git fetch modules from the repository's forge. Empty unless the operator has asked for it.
    pub async fn module_credentials(&self, repo: &Repo) -> Result<Variables, Fault> {
        if !self.server.lends_its_token {
            return Ok(Variables::new());
        }
        let forge = self.forges.of(repo)?;
        Ok(self.mirrors.git.for_modules(forge.account(), &forge.token().await?))
    }

    pub async fn check_out(&self, repo: &Repo, source: &Source, workdir: &Workdir) -> Result<Checkout, Fault> {
        let mirror = self.mirrors.of(repo).await?;
        let commit = mirror.recover(&self.forges.of(repo)?.remote(repo).await?, source).await?;
        workdir.remove().await;
        Checkout::create(&mirror.repository, &commit, workdir.checkout()).await
    }
}

fn toolbox(flags: &EngineFlags, env: ChildEnv, data: &Path, client: &reqwest::Client) -> Toolbox {
    let releases = flags.tf_download.then(|| Releases {
        client: client.clone(),
        terraform_mirror: flags.tf_download_url.clone(),
        opentofu_mirror: flags.tofu_download_url.clone(),
    });
    Toolbox {
        engines: Engines::new(env.clone(), flags.default_engine(), data.join("bin"), releases),
        providers: flags.use_tf_plugin_cache.then(|| ProviderStore(data.join("providers"))),
        env,
    }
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
            pool_size: flags.planning.pool_size(),
            plan_timeout: flags.planning.plan_timeout,
            lends_its_token: flags.engines.write_git_creds,
            shutdown: CancellationToken::new(),
            _lock: file,
        })
    }
}
