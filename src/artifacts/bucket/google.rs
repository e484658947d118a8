//! Google's federated and impersonated credentials, which `object_store` cannot read.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use google_cloud_auth::credentials::{
    AccessTokenCredentials, external_account, external_account_authorized_user, impersonated,
};
use object_store::{
    CredentialProvider,
    gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey},
};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::system::tls;

/// Where `gcloud auth application-default login` writes, relative to the home directory.
const DEFAULT_FILE: &str = ".config/gcloud/application_default_credentials.json";
/// The library's own requests have no time limit.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Gives `builder` its application default credentials, if they are of a type that it would refuse.
pub fn with_federation(builder: GoogleCloudStorageBuilder) -> anyhow::Result<GoogleCloudStorageBuilder> {
    use GoogleConfigKey::{ApplicationCredentials, BearerToken, ServiceAccount, ServiceAccountKey};
    if [ServiceAccount, ServiceAccountKey, BearerToken].iter().any(|key| builder.get_config_value(key).is_some()) {
        return Ok(builder);
    }
    let configured = builder.get_config_value(&ApplicationCredentials).map(PathBuf::from);
    let Some(file) = configured.or_else(|| Some(std::env::home_dir()?.join(DEFAULT_FILE))) else { return Ok(builder) };
    // The builder reports a file that is missing or malformed.
    let account = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let unusable = || format!("cannot use the Google credentials in {}", file.display());
    Ok(match credentials_from(&account).with_context(unusable)? {
        Some(credentials) => builder.with_credentials(Arc::new(Tokens { account, cached: Some(credentials).into() })),
        None => builder,
    })
}

/// Returns `None` for the types of credentials that `object_store` reads itself.
fn credentials_from(account: &Value) -> anyhow::Result<Option<AccessTokenCredentials>> {
    let mut chain = std::iter::successors(Some(account), |part| part.get("source_credentials"));
    // The library would start the program with the server's whole environment, which has the bot's secrets.
    ensure!(
        chain.all(|part| part["credential_source"]["executable"].is_null()),
        "their credential_source is an executable: have it write the token to a file, and name that as the source"
    );
    tls::install_default_provider();
    let json = account.clone();
    Ok(Some(match account["type"].as_str() {
        Some("external_account") => external_account::Builder::new(json).build_access_token_credentials()?,
        Some("external_account_authorized_user") => {
            external_account_authorized_user::Builder::new(json).build_access_token_credentials()?
        }
        Some("impersonated_service_account") => impersonated::Builder::new(json).build_access_token_credentials()?,
        _ => return Ok(None),
    }))
}

struct Tokens {
    account: Value,
    /// After a refusal the library never asks Google again, so credentials that have failed are made anew.
    cached: Mutex<Option<AccessTokenCredentials>>,
}

impl Tokens {
    async fn access_token(&self) -> anyhow::Result<String> {
        let mut cached = self.cached.lock().await;
        let credentials = match cached.take() {
            Some(credentials) => credentials,
            None => credentials_from(&self.account)?.context("the credentials are of an unknown type")?,
        };
        let token = credentials.access_token().await?.token;
        *cached = Some(credentials);
        Ok(token)
    }
}

#[async_trait]
impl CredentialProvider for Tokens {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let token = tokio::time::timeout(TIMEOUT, self.access_token()).await.unwrap_or_else(|late| Err(late.into()));
        token.map(|bearer| Arc::new(GcpCredential { bearer })).map_err(|error| object_store::Error::Generic {
            store: "GCS",
            source: format!("cannot get an access token from Google: {error:#}").into(),
        })
    }
}

/// Prints no field, since the account can hold a client's secret or a refresh token.
impl std::fmt::Debug for Tokens {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Tokens").finish_non_exhaustive()
    }
}
