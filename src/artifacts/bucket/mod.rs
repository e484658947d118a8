//! Where encrypted files are kept: a folder, or a bucket in S3, GCS or Azure.

mod google;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use object_store::{
    Certificate, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig,
    aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder,
    client::{HttpClient, HttpConnector, ReqwestConnector},
    gcp::GoogleCloudStorageBuilder,
    local::LocalFileSystem,
    prefix::PrefixStore,
};
use url::Url;

use crate::{
    domain::terraform::{Cloud, Variables},
    fault::Fault,
    system::tls,
};

/// A cloud's variable with this prefix is for the bucket alone, and no child process gets it.
const OWN_SETTINGS_PREFIX: &str = "PLANGATE_BUCKET_";

pub type Bucket = Arc<dyn ObjectStore>;

pub fn folder(dir: &Path) -> anyhow::Result<Bucket> {
    std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(Arc::new(LocalFileSystem::new_with_prefix(dir)?.with_fsync(true).with_automatic_cleanup(true)))
}

pub fn at(url: &Url) -> anyhow::Result<Bucket> {
    connect(url, &server_variables())
}

fn connect(url: &Url, variables: &Variables) -> anyhow::Result<Bucket> {
    let own: Vec<_> = own_settings(variables).collect();
    // The three builders have these methods in common, and no trait.
    macro_rules! configured {
        ($builder:ty, $prefix:literal) => {{
            let builder = if own.is_empty() { <$builder>::from_env() } else { <$builder>::new() };
            let mut builder = builder.with_client_options(default_client_options());
            // The defaults have replaced the client's settings that `from_env` found, so those are read again.
            for (name, value) in variables.iter().filter(|(name, _)| own.is_empty() && name.starts_with($prefix)) {
                if let Ok(key) = name.to_ascii_lowercase().parse() {
                    check_client_setting(&name[$prefix.len()..], value).with_context(|| format!("check {name}"))?;
                    builder = builder.with_config(key, value);
                }
            }
            for (name, value) in own {
                let unknown = || format!("{OWN_SETTINGS_PREFIX}{name} is not a setting of this cloud: remove it");
                check_client_setting(name.strip_prefix($prefix).unwrap_or(name), value)
                    .with_context(|| format!("check {OWN_SETTINGS_PREFIX}{name}"))?;
                builder = builder.with_config(name.to_ascii_lowercase().parse().with_context(unknown)?, value);
            }
            // Callers retry for as long as it takes, and report an outage meanwhile, so the library retries only
            // briefly.
            let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
            builder.with_url(url.as_str()).with_retry(retry).with_http_connector(Connector::new()?)
        }};
    }
    let store: Bucket = match url.scheme() {
        "file" => {
            return folder(&url.to_file_path().ok().context("write the folder as file:///path, with three slashes")?);
        }
        "s3" => Arc::new(configured!(AmazonS3Builder, "AWS_").build()?),
        "gs" => Arc::new(google::with_federation(configured!(GoogleCloudStorageBuilder, "GOOGLE_"))?.build()?),
        "az" => Arc::new(configured!(MicrosoftAzureBuilder, "AZURE_").build()?),
        other => bail!("{other}:// is not a supported kind of bucket: write s3://, gs://, az:// or file://"),
    };
    Ok(Arc::new(PrefixStore::new(store, object_store::path::Path::from_url_path(url.path())?)))
}

/// Tries a setting of the HTTP client alone, because the library's own error does not say which one is wrong. `name` has
/// no cloud's prefix. The error leaves the value out, since a proxy's address can hold a password.
fn check_client_setting(name: &str, value: &str) -> anyhow::Result<()> {
    let Ok(key) = name.to_ascii_lowercase().parse::<ClientConfigKey>() else { return Ok(()) };
    ensure!(
        Connector::new()?.connect(&default_client_options().with_config(key, value)).is_ok(),
        "its value cannot be used: write a time as in 60s or 2m, a proxy as in http://proxy:3128, and a switch as true \
         or false"
    );
    Ok(())
}

/// The files with the bucket's own credentials, which no child may read.
pub fn private_files() -> Vec<PathBuf> {
    private_files_in(&server_variables())
}

/// A file that children are told to sign in with too, such as a pod's only token, is not private.
fn private_files_in(variables: &Variables) -> Vec<PathBuf> {
    let own = credential_files(own_settings(variables).map(|(_, value)| value));
    let names = Cloud::ALL.into_iter().flat_map(|cloud| cloud.credential_sources().file_variables);
    let inherited = credential_files(names.filter_map(|name| variables.get(*name)).map(String::as_str));
    own.difference(&inherited).cloned().collect()
}

/// The `values` that are paths of files, and the token files that Google credentials in those files name.
fn credential_files<'a>(values: impl Iterator<Item = &'a str>) -> BTreeSet<PathBuf> {
    let files: Vec<_> = values.map(PathBuf::from).filter(|path| path.is_file()).collect();
    let texts = files.iter().filter_map(|file| std::fs::read_to_string(file).ok());
    let tokens = texts.flat_map(|text| Cloud::Google.token_files_in(&text)).map(PathBuf::from);
    tokens.filter(|path| path.is_file()).chain(files.iter().cloned()).collect()
}

fn server_variables() -> Variables {
    let as_text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(as_text).collect()
}

fn own_settings(variables: &Variables) -> impl Iterator<Item = (&str, &str)> {
    variables.iter().filter_map(|(name, value)| Some((name.strip_prefix(OWN_SETTINGS_PREFIX)?, value.trim())))
}

/// A large artifact may take any time, as long as its bytes keep coming. An `http://` endpoint needs no second setting.
fn default_client_options() -> ClientOptions {
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    options.with_connect_timeout(tls::CONNECT_TIMEOUT).with_read_timeout(Duration::from_secs(60))
}

/// Builds clients as the bucket's settings say, with the certificates that the forge's client trusts.
#[derive(Debug)]
struct Connector(Vec<Certificate>);

impl Connector {
    fn new() -> anyhow::Result<Self> {
        tls::install_default_provider();
        Ok(Self(tls::trusted_certificates().iter().map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let disabled = options.get_config_value(&ClientConfigKey::NoSystemCertificates).unwrap_or_default();
        if !["false", "0", "off", "no", "n"].contains(&disabled.to_ascii_lowercase().as_str()) {
            return ReqwestConnector::default().connect(options);
        }
        let options = self.0.iter().cloned().fold(options.clone(), ClientOptions::with_root_certificate);
        ReqwestConnector::default().connect(&options.with_no_system_certificates(true))
    }
}

/// Refused credentials count as an outage: an operator can fix them, and no run should be lost meanwhile.
impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::broken("the file is not in the artifact store"),
            other => Self::outage(format!("the artifact store failed: {other}")),
        }
    }
}

#[cfg(test)]
mod tests;
