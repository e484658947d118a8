//! Signing in as a GitHub App: the App's own token, its installations, and their tokens.
//!
//! octocrab signs the App's token and creates those of the installations, but its cache of them is not used. That cache
//! sends a request again after a 401, cannot narrow a token's permissions, and keeps the id of a replaced installation.

use std::sync::Arc;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use octocrab::{
    EncodingKey,
    auth::AppAuth,
    models::{InstallationId, apps::CreateInstallationAccessToken},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::api::{Api, if_found};
use crate::{domain::base::Login, fault::Fault};

/// A token is renewed while this much of its hour is left, which is enough for a fetch or a module's download.
const MIN_TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(30);

/// The App's token for one owner's repositories.
pub struct Installation {
    /// The API as the App itself.
    app: Arc<Api>,
    owner: String,
    /// The value of `--gh-app-installation-id`. Without it, the owner's installation is looked up.
    fixed_id: Option<u64>,
    scope: TokenScope,
    cached: Mutex<Option<CachedToken>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TokenScope {
    All,
    ReadCode,
}

struct CachedToken {
    token: SecretString,
    expires_at: Timestamp,
}

pub fn auth(id: u64, pem: &SecretString) -> anyhow::Result<AppAuth> {
    let key = EncodingKey::from_rsa_pem(pem.expose_secret().as_bytes());
    let key = key.context("the App's key is no RSA key in PEM: give the file that GitHub has made")?;
    Ok(AppAuth { app_id: id.into(), key })
}

/// The login under which the App comments.
pub async fn login(app: &Api) -> Result<Login, Fault> {
    /// octocrab's `App` refuses an App that an enterprise owns.
    #[derive(Deserialize)]
    struct App {
        slug: String,
    }
    format!("{}[bot]", app.get::<App>("/app").await?.slug).parse().map_err(Fault::broken)
}

impl Installation {
    pub fn new(app: Arc<Api>, owner: &str, fixed_id: Option<u64>, scope: TokenScope) -> Self {
        Self { app, owner: owner.to_owned(), fixed_id, scope, cached: Mutex::default() }
    }

    /// Callers wait for each other, so that one of them creates the token for all.
    pub async fn token(&self) -> Result<SecretString, Fault> {
        let mut cached = self.cached.lock().await;
        if let Some(CachedToken { token, expires_at }) = &*cached
            && expires_at.duration_since(Timestamp::now()) > MIN_TOKEN_LIFETIME
        {
            return Ok(token.clone());
        }
        let id = self.find_id().await?;
        let mut request = CreateInstallationAccessToken::default();
        if self.scope == TokenScope::ReadCode {
            request.permissions = Some([("contents".to_owned(), "read".to_owned())].into());
        }
        let created = self.app.octocrab.apps().create_installation_access_token(id, &request).await;
        let created = created.map_err(|error| match Fault::from(error) {
            // The operator can resume a suspended installation, and no event should be lost meanwhile.
            Fault::Broken(cause) => Fault::outage(cause),
            outage => outage,
        })?;
        let expires_at = created.expires_at.unwrap_or_default().parse().map_err(Fault::outage)?;
        Ok(cached.insert(CachedToken { token: created.token.into(), expires_at }).token.clone())
    }

    /// Drops a token that GitHub has refused, so that the next request gets a new one.
    pub async fn forget_token(&self) {
        self.cached.lock().await.take();
    }

    /// The id is looked up for each new token, since an App that is installed again gets a new id.
    async fn find_id(&self) -> Result<InstallationId, Fault> {
        if let Some(id) = self.fixed_id {
            return Ok(id.into());
        }
        let apps = self.app.octocrab.apps();
        let installation = match if_found(apps.get_org_installation(&self.owner).await)? {
            Some(installation) => Some(installation),
            None => if_found(apps.get_user_installation(&self.owner).await)?,
        };
        installation.map(|installation| installation.id).ok_or_else(|| {
            Fault::Broken(format!("the GitHub App is not installed for {}: install it there", self.owner))
        })
    }
}
