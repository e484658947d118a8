//! Where sealed files are kept: a folder, or a bucket in S3, GCS or Azure.

mod google;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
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
    domain::{cloud::Cloud, state::Variables},
    fault::Fault,
    tls,
};

/// With this before its name, a cloud's variable is for the bucket alone, and no child gets it.
const OWN_SETTINGS: &str = "PLANGATE_BUCKET_";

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
                    builder = builder.with_config(key, value);
                }
            }
            for (name, value) in own {
                let unknown = || format!("{OWN_SETTINGS}{name} is no setting of this cloud: remove it");
                builder = builder.with_config(name.to_ascii_lowercase().parse().with_context(unknown)?, value);
            }
            // Whoever calls tries again for as long as it takes, and says meanwhile that there is an outage.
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
        other => bail!("{other}:// is no kind of bucket: write s3://, gs://, az:// or file://"),
    };
    Ok(Arc::new(PrefixStore::new(store, object_store::path::Path::from_url_path(url.path())?)))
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

/// Those of `values` that are paths of files, and the token files that Google's credentials in them name.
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
    variables.iter().filter_map(|(name, value)| Some((name.strip_prefix(OWN_SETTINGS)?, value.trim())))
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

/// Refused credentials are for an operator to mend, and no run should be lost over them.
impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { .. } => Self::broken("it is not in the artifact store"),
            other => Self::outage(format!("the artifact store failed: {other}")),
        }
    }
}

#[cfg(test)]
mod tests;
