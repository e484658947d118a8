//! Builds single parts from their flags. The commands other than `server` build only the parts that they need.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    artifacts::{ArtifactStore, Key, Keyring, bucket},
    config::{EngineFlags, ServerFlags, StorageFlags},
    credentials::issuer::Issuer,
    domain::{
        base::Stage,
        rules::{ServerConfig, ServerProfile},
    },
    engine::{EngineTools, Engines, ProviderStore, Releases, SigningKeys, Workdirs},
    fault::Fault,
    git::Git,
    store::{OfflineReader, Store},
    system::{child::ChildEnv, sandbox::Sandbox},
};

const KEY_FILE: &str = "artifact.key";

pub fn child_env(flags: &ServerFlags) -> ChildEnv {
    ChildEnv::new(std::env::vars_os().chain(flags.engines.registry_token()), &flags.secrets())
}

pub fn sandbox(flags: &ServerFlags, config: &ServerConfig, data: &Path) -> anyhow::Result<Sandbox> {
    // A plan must not rewrite the policies that are about to check it.
    let policies = policy_dirs(config);
    let denied =
        flags.private_files().chain(bucket::private_files()).chain([data.to_owned()]).chain(policies.clone()).collect();
    Ok(policies
        .chain([data.join("bin"), data.join("providers")])
        .fold(Sandbox::new(denied, flags.trust.sandbox)?, Sandbox::with_readable))
}

/// The folders of the policy sets that are on this machine, and not in a repository.
pub fn policy_dirs(config: &ServerConfig) -> impl Iterator<Item = PathBuf> + Clone {
    config
        .policies
        .sets
        .iter()
        .map(|set| PathBuf::from(&set.path))
        .filter(|path| config.policies.enabled && path.is_absolute())
}

pub fn workdirs(flags: &ServerFlags, env: &ChildEnv, sandbox: &Sandbox, data: &Path) -> anyhow::Result<Workdirs> {
    let writable = flags.trust.create_writable_dirs()?;
    let denied = sandbox.denied_paths();
    if let Some(dir) = writable.iter().find(|dir| denied.iter().any(|denied| dir.starts_with(denied))) {
        bail!("--writable-dirs names {}, which is one of the server's own files: name another folder", dir.display());
    }
    Ok(Workdirs::new(data.join("work"), sandbox.clone(), env, writable)?)
}

/// The git that gets the forge's token reads no configuration from the home directory, where an apply could have
/// written.
pub async fn git(env: &ChildEnv, sandbox: &Sandbox) -> Result<Git, Fault> {
    let no_config = env.get("GIT_CONFIG_GLOBAL").is_none().then_some(("GIT_CONFIG_GLOBAL", Some("/dev/null")));
    Git::find(env.changed(no_config), sandbox.clone()).await
}

/// Builds the OIDC issuer, and checks that this server has every secret that its runs' `credentials` name.
pub fn issuer(flags: &ServerFlags, config: &ServerConfig) -> anyhow::Result<Option<Issuer>> {
    for environment in config.environments() {
        let stages = [Stage::Plan, Stage::Apply]
            .into_iter()
            .filter(|stage| flags.replicas.role().handles(*stage, Some(&environment.name)));
        for source in stages.flat_map(|stage| environment.credentials.of(stage).secrets.values()) {
            let prefix = || format!("the credentials of {} in repos.yaml name {source}", environment.name);
            let value =
                std::env::var(source.as_str()).ok().with_context(|| format!("{}: set that variable", prefix()))?;
            let is_bot_secret = flags.secrets().iter().any(|own| own.expose_secret() == value.trim());
            ensure!(!is_bot_secret, "{}, which is one of the bot's own secrets: give runs another", prefix());
        }
    }
    let issuer = Issuer::new(&flags.trust, flags.http.atlantis_url.as_ref())?;
    match config.environments().find(|environment| environment.credentials.need_tokens()) {
        Some(environment) if issuer.is_none() => {
            bail!("the credentials of {} in repos.yaml take OIDC tokens: give --oidc-key-files", environment.name)
        }
        _ => Ok(issuer),
    }
}

pub fn profile(flags: &ServerFlags, data: &Path, artifacts: &ArtifactStore) -> ServerProfile {
    let bucket = flags.storage.artifact_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
    ServerProfile { role: flags.replicas.role(), data_dir: data.to_owned(), bucket, keys: artifacts.keys.ids() }
}

pub fn engine_tools(
    flags: &EngineFlags,
    env: ChildEnv,
    sandbox: Sandbox,
    data: &Path,
    client: &reqwest::Client,
) -> anyhow::Result<EngineTools> {
    let signing_keys = SigningKeys::load(&flags.tf_download_key_files)?;
    let releases = flags.tf_download.then(|| Releases {
        client: client.clone(),
        terraform_mirror: flags.tf_download_url.clone(),
        opentofu_mirror: flags.tofu_download_url.clone(),
        signing_keys,
    });
    Ok(EngineTools {
        engines: Engines::new(env.clone(), sandbox, flags.default_engine(), data.join("bin"), releases),
        providers: flags.use_tf_plugin_cache.then(|| ProviderStore::new(data.join("providers"))),
        init_cache: Default::default(),
        env,
    })
}

pub fn database_url(flags: &StorageFlags, data: &Path) -> String {
    let given = flags.database_url.as_ref().map(|url| url.expose_secret().trim().to_owned());
    given.unwrap_or_else(|| Store::sqlite_url(&data.join("plangate.db")))
}

/// Opens the database of a server that has run with these flags, and migrates nothing.
pub async fn offline_reader(flags: &StorageFlags) -> anyhow::Result<OfflineReader> {
    let reader = OfflineReader::open(&database_url(flags, &flags.existing_data_dir()?)).await;
    reader.context("cannot open the database: give the server's --data-dir or --database-url")
}

pub fn artifact_store(flags: &StorageFlags, data: &Path) -> anyhow::Result<ArtifactStore> {
    let keys = keyring(flags, || Key::from_file(&data.join(KEY_FILE)))?;
    let bucket = match &flags.artifact_url {
        Some(url) => bucket::at(url).context("cannot use --artifact-url")?,
        None => bucket::folder(&data.join("artifacts"))?,
    };
    Ok(ArtifactStore::new(bucket, keys, if data.is_dir() { data.to_owned() } else { std::env::temp_dir() }))
}

/// The keys of a server that has run with these flags. A new key would be of no use, so none is made.
pub fn existing_keyring(flags: &StorageFlags) -> anyhow::Result<Keyring> {
    keyring(flags, || {
        let file = flags.dir()?.join(KEY_FILE);
        ensure!(
            file.exists(),
            "there is no {}: give the server's --data-dir, or its PLANGATE_ARTIFACT_KEY",
            file.display()
        );
        Key::from_file(&file)
    })
}

fn keyring(flags: &StorageFlags, from_file: impl FnOnce() -> anyhow::Result<Key>) -> anyhow::Result<Keyring> {
    let decode = |key: &SecretString| Key::decode(key.expose_secret());
    let (current, others) = flags.keys()?;
    let current = current.as_ref().map_or_else(from_file, decode)?;
    Ok(Keyring::new(current, others.iter().map(decode).collect::<Result<_, _>>()?))
}
