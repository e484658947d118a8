//! Where sealed files are kept: a folder, or a bucket in S3, GCS or Azure.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use object_store::{
    ClientOptions, ObjectStore, RetryConfig,
    aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder,
    client::{HttpClient, HttpConnector},
    gcp::GoogleCloudStorageBuilder,
    local::LocalFileSystem,
    prefix::PrefixStore,
};
use url::Url;

use crate::{fault::Fault, tls};

/// With this before its name, a cloud's variable is for the bucket alone, and no child gets it.
const OWN_SETTINGS: &str = "PLANGATE_BUCKET_";

pub type Bucket = Arc<dyn ObjectStore>;

pub fn folder(dir: &Path) -> anyhow::Result<Bucket> {
    std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(Arc::new(LocalFileSystem::new_with_prefix(dir)?.with_fsync(true).with_automatic_cleanup(true)))
}

pub fn at(url: &Url) -> anyhow::Result<Bucket> {
    // The three builders have these methods in common, and no trait.
    macro_rules! connect {
        ($builder:ty) => {{
            let own = own_settings();
            let builder = if own.is_empty() { <$builder>::from_env() } else { <$builder>::new() };
            let builder = own.into_iter().try_fold(builder, |builder, (name, value)| {
                let key = name.to_ascii_lowercase().parse();
                anyhow::Ok(builder.with_config(
                    key.with_context(|| format!("{OWN_SETTINGS}{name} is no setting of this cloud: remove it"))?,
                    value,
                ))
            })?;
            // Whoever calls tries again for as long as it takes, and says meanwhile that there is an outage.
            let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
            let store =
                builder.with_url(url.as_str()).with_retry(retry).with_http_connector(Connector::new()?).build()?;
            Arc::new(PrefixStore::new(store, object_store::path::Path::from_url_path(url.path())?))
        }};
    }
    Ok(match url.scheme() {
        "file" => folder(&url.to_file_path().ok().context("write the folder as file:///path, with three slashes")?)?,
        "s3" => connect!(AmazonS3Builder),
        "gs" => connect!(GoogleCloudStorageBuilder),
        "az" => connect!(MicrosoftAzureBuilder),
        other => bail!("{other}:// is no kind of bucket: write s3://, gs://, az:// or file://"),
    })
}

fn own_settings() -> Vec<(String, String)> {
    let own = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.to_str()?.strip_prefix(OWN_SETTINGS)?.to_owned(), value.to_str()?.trim().to_owned()))
    };
    std::env::vars_os().filter_map(own).collect()
}

/// Gives the bucket the certificates and proxy that the forge has.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl Connector {
    fn new() -> anyhow::Result<Self> {
        Ok(Self(tls::client_builder()?.read_timeout(Duration::from_secs(60)).http1_only().no_gzip().build()?))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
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
