//! Signing in as a GitHub App: its own token, its installations, and theirs.

use std::sync::Arc;

use anyhow::Context;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use crate::{
    domain::{base::Login, pull::GitHubApp},
    fault::Fault,
    forge::api::{Api, Signer},
};

/// A token is renewed while this much of its hour is left, which lasts a fetch or a module's download.
const SPARE: SignedDuration = SignedDuration::from_mins(30);

pub struct AppKey {
    id: u64,
    key: EncodingKey,
}

/// The App's tokens for one owner's repositories.
pub struct Installation {
    app: Arc<Api>,
    owner: String,
    id: Option<u64>,
    reach: Reach,
    token: Mutex<Option<(SecretString, Timestamp)>>,
}

#[derive(Clone, Copy)]
pub enum Reach {
    All,
    ReadsCode,
}

#[derive(Deserialize)]
struct Minted {
    token: String,
    expires_at: Timestamp,
}

impl AppKey {
    pub fn new(app: &GitHubApp) -> anyhow::Result<Self> {
        let key = EncodingKey::from_rsa_pem(app.key.expose_secret().as_bytes());
        Ok(Self {
            id: app.id,
            key: key.context("the App's key is no RSA key in PEM: give the file that GitHub has made")?,
        })
    }

    /// Dated back, since GitHub refuses one from the future.
    pub fn token(&self) -> Result<SecretString, Fault> {
        let now = Timestamp::now().as_second();
        let claims = json!({ "iss": self.id.to_string(), "iat": now - 60, "exp": now + 8 * 60 });
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key).map(Into::into).map_err(Fault::outage)
    }
}

pub async fn login(app: &Api) -> Result<Login, Fault> {
    #[derive(Deserialize)]
    struct App {
        slug: String,
    }
    format!("{}[bot]", app.get("/app").await?.json::<App>()?.slug).parse().map_err(Fault::broken)
}

impl Installation {
    pub fn signer(app: Arc<Api>, owner: &str, id: Option<u64>, reach: Reach) -> Signer {
        Signer::Installation(Arc::new(Self { app, owner: owner.to_owned(), id, reach, token: Mutex::default() }))
    }

    /// Callers wait for each other, so that one of them mints for all.
    pub async fn token(&self) -> Result<SecretString, Fault> {
        let mut kept = self.token.lock().await;
        if let Some((token, _)) = kept.as_ref().filter(|(_, ends)| ends.duration_since(Timestamp::now()) > SPARE) {
            return Ok(token.clone());
        }
        let body = match self.reach {
            Reach::All => json!({}),
            Reach::ReadsCode => json!({ "permissions": { "contents": "read" } }),
        };
        let route = format!("/app/installations/{}/access_tokens", self.find().await?);
        // A suspended installation is for an operator to mend, and no event should be lost over it.
        let Minted { token, expires_at } =
            self.app.send(Method::POST, &route, Some(&body)).await?.json().map_err(Fault::outage)?;
        Ok(kept.insert((token.into(), expires_at)).0.clone())
    }

    /// After GitHub has refused it.
    pub async fn forget_token(&self) {
        self.token.lock().await.take();
    }

    /// Asked each time, since an App that is installed anew gets a new number.
    async fn find(&self) -> Result<u64, Fault> {
        #[derive(Deserialize)]
        struct Found {
            id: u64,
        }
        if let Some(id) = self.id {
            return Ok(id);
        }
        for kind in ["orgs", "users"] {
            if let Some(Found { id }) = self.app.get(&format!("/{kind}/{}/installation", self.owner)).await?.found()? {
                return Ok(id);
            }
        }
        Err(Fault::Broken(format!("the GitHub App is not installed for {}: install it there", self.owner)))
    }
}
