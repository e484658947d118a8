//! The parts of a running server, each built from its own settings.

use std::{
    fs::{File, TryLockError},
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::{
    artifacts::{Key, Keyring, Vault, bucket},
    child::ChildEnv,
    config::{EngineFlags, ServerFlags, StorageFlags},
    domain::{
        duty::Profile, ids::PlanId, names::Repo, policy::Policy, queue::ServerId, root::Source, state::Variables,
        status::Stage,
    },
    engine::{Engines, ProviderStore, Releases, Toolbox, Workdir, Workdirs},
    fault::Fault,
    forge::Forges,
    git::{Checkout, Git, Mirrors},
    issuer::Issuer,
    metrics::Metrics,
    notify::Notifier,
    roots::Surroundings,
    sandbox::Fence,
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
    pub surroundings: Arc<Surroundings>,
    pub vault: Vault,
    pub workdirs: Workdirs,
    pub notifier: Notifier,
    pub issuer: Option<Issuer>,
    pub metrics: Metrics,
    pub web: Web,
    pub server: Server,
}

/// This process among its replicas.
pub struct Server {
    pub id: ServerId,
    pub profile: Profile,
    pub lease_time: Duration,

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
        let client = tls::client_builder()?.build()?;
        let forges = Forges::connect(flags.forges.accounts()?, &client).await?;
        let policy = Arc::new(flags.policy(&forges.accounts())?);
        let (env, data) = (child_env(flags), flags.storage.created()?);
        let (fence, vault) = (fence(flags, &policy, &data)?, vault(&flags.storage, &data)?);
        Ok(Self {
            server: Server::claim(flags, profile(flags, &data, &vault))?,
            issuer: issuer(flags, &policy)?,
            store: Store::open(&database_url(&flags.storage, &data), policy.clone()).await?,
            mirrors: Mirrors::new(git(&env, &fence).await?, data.join("mirrors")),
            surroundings: Arc::new(Surroundings::new(env.variables())),
            workdirs: Workdirs { dir: data.join("work"), fence: fence.clone() },
            toolbox: toolbox(&flags.engines, env, fence, &data, &client),
            web: Web::new(flags, &forges, vault.keys.clone(), client.clone())?,
            notifier: Notifier::new(client, flags.notifications.resolve()?),
            metrics: Metrics::default(),
            forges,
            vault,
            policy,
        })
    }

    pub fn workdir(&self, repo: &Repo, plan: PlanId) -> Workdir {
        self.workdirs.of(plan).showing(self.mirrors.objects_of(repo))
    }

    /// It is removed when the first half is dropped.
    pub fn temporary_workdir(&self, repo: &Repo) -> Result<(TempDir, Workdir), Fault> {
        let (removal, workdir) = self.workdirs.temporary()?;
        Ok((removal, workdir.showing(self.mirrors.objects_of(repo))))
    }

    /// What lets git fetch modules from the repository's forge. Empty unless the operator has asked for it.
    pub async fn module_credentials(&self, repo: &Repo) -> Result<Variables, Fault> {
        if !self.server.lends_its_token {
            return Ok(Variables::new());
        }
        let forge = self.forges.of(repo)?;
        Ok(self.mirrors.git.for_modules(forge.account(), &forge.token_for_modules(repo).await?))
    }

    pub async fn check_out(&self, repo: &Repo, source: &Source, workdir: &Workdir) -> Result<Checkout, Fault> {
        let mirror = self.mirrors.of(repo).await?;
        let commit = mirror.recover(&self.forges.of(repo)?.remote(repo).await?, source).await?;
        workdir.remove().await;
        Checkout::create(&mirror.repository, &commit, workdir.checkout(), workdir.fence()).await
    }
}

pub fn child_env(flags: &ServerFlags) -> ChildEnv {
    ChildEnv::new(std::env::vars_os().chain(flags.engines.registry_token()), &flags.secrets())
}

pub fn fence(flags: &ServerFlags, policy: &Policy, data: &Path) -> anyhow::Result<Fence> {
    // A plan must not rewrite the policies that are about to judge it.
    let policies = policy
        .policies
        .sets
        .iter()
        .map(|set| PathBuf::from(&set.path))
        .filter(|path| policy.policies.are_on && path.is_absolute());
    let closed = flags.private_files().chain([data.to_owned()]).chain(policies.clone()).collect();
    Ok(policies
        .chain([data.join("bin"), data.join("providers")])
        .fold(Fence::around(closed, flags.trust.sandbox)?, Fence::showing))
}

/// The git that gets the token reads no configuration from the home directory, where a child could have written.
pub async fn git(env: &ChildEnv, fence: &Fence) -> Result<Git, Fault> {
    let unread = env.get("GIT_CONFIG_GLOBAL").is_none().then_some(("GIT_CONFIG_GLOBAL", Some("/dev/null")));
    Git::find(env.changed(unread), fence.clone()).await
}

/// Also checks that this server has the rest of what `credentials` names for its runs.
pub fn issuer(flags: &ServerFlags, policy: &Policy) -> anyhow::Result<Option<Issuer>> {
    for environment in policy.environments() {
        let phases = [Stage::Plan, Stage::Apply]
            .into_iter()
            .filter(|phase| flags.replicas.duty().takes(*phase, Some(&environment.name)));
        for source in phases.flat_map(|phase| environment.credentials.of(phase).secrets.values()) {
            let named = || format!("the credentials of {} in repos.yaml name {source}", environment.name);
            let value =
                std::env::var(source.as_str()).ok().with_context(|| format!("{}: set that variable", named()))?;
            let is_the_bots = flags.secrets().iter().any(|own| own.expose_secret() == value.trim());
            ensure!(!is_the_bots, "{}, which is one of the bot's own secrets: give runs another", named());
        }
    }
    let issuer = Issuer::new(&flags.trust, flags.http.atlantis_url.as_ref())?;
    match policy.environments().find(|environment| environment.credentials.need_tokens()) {
        Some(environment) if issuer.is_none() => {
            bail!("the credentials of {} in repos.yaml take OIDC tokens: give --oidc-key-files", environment.name)
        }
        _ => Ok(issuer),
    }
}

pub fn profile(flags: &ServerFlags, data: &Path, vault: &Vault) -> Profile {
    let bucket = flags.storage.artifact_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
    Profile { duty: flags.replicas.duty(), data_dir: data.to_owned(), bucket, keys: vault.keys.ids() }
}

pub fn toolbox(flags: &EngineFlags, env: ChildEnv, fence: Fence, data: &Path, client: &reqwest::Client) -> Toolbox {
    let releases = flags.tf_download.then(|| Releases {
        client: client.clone(),
        terraform_mirror: flags.tf_download_url.clone(),
        opentofu_mirror: flags.tofu_download_url.clone(),
    });
    Toolbox {
        engines: Engines::new(env.clone(), fence, flags.default_engine(), data.join("bin"), releases),
        providers: flags.use_tf_plugin_cache.then(|| ProviderStore(data.join("providers"))),
        env,
    }
}

pub fn database_url(flags: &StorageFlags, data: &Path) -> String {
    let given = flags.database_url.as_ref().map(|url| url.expose_secret().trim().to_owned());
    given.unwrap_or_else(|| Store::sqlite_url(&data.join("plangate.db")))
}

pub fn vault(flags: &StorageFlags, data: &Path) -> anyhow::Result<Vault> {
    let decode = |key: &SecretString| Key::decode(key.expose_secret());
    let (current, others) = flags.keys()?;
    let current = current.as_ref().map_or_else(|| Key::from_file(&data.join("artifact.key")), decode)?;
    let keys = Keyring::new(current, others.iter().map(decode).collect::<Result<_, _>>()?);
    let bucket = match &flags.artifact_url {
        Some(url) => bucket::at(url).context("cannot use --artifact-url")?,
        None => bucket::folder(&data.join("artifacts"))?,
    };
    Ok(Vault::new(bucket, keys, if data.is_dir() { data.to_owned() } else { std::env::temp_dir() }))
}

impl Server {
    /// The id lives in the data directory, so a restart is the same server and takes back its leases at once.
    fn claim(flags: &ServerFlags, profile: Profile) -> anyhow::Result<Self> {
        let data = &profile.data_dir;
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
            profile,
            lease_time: flags.replicas.lease_time,
            pool_size: flags.planning.pool_size(),
            plan_timeout: flags.planning.plan_timeout,
            lends_its_token: flags.engines.write_git_creds,
            shutdown: CancellationToken::new(),
            _lock: file,
        })
    }
}
