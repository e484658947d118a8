//! The authorization-code flow, with a forge or with an OpenID Connect provider.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::SignedDuration;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Web, oidc::DiscoveredProvider, requests::fetch};
use crate::{
    domain::pull::{OAuthClient, SignIn, Viewer, Visibility},
    fault::Fault,
    forge::{Forge, Forges},
};

const MAX_SESSION: SignedDuration = SignedDuration::from_hours(8);

/// What the browser keeps in a cookie during a sign-in, so that the callback can be tied to that browser.
#[derive(Serialize, Deserialize)]
pub struct SignInAttempt {
    pub state: String,
    pub(super) verifier: String,
    pub back_to: String,
}

pub struct OAuthFlow<'a> {
    web: &'a Web,
    client: &'a OAuthClient,
    provider: IdentityProvider<'a>,
    authorize_url: String,
    scopes: &'a str,
}

enum IdentityProvider<'a> {
    Forge(&'a dyn Forge),
    Oidc(Box<DiscoveredProvider<'a>>),
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    expires_in: Option<i64>,
}

impl SignInAttempt {
    pub fn new(back_to: String) -> Result<Self, Fault> {
        Ok(Self { state: random_text()?, verifier: random_text()?, back_to })
    }
}

pub fn random_text() -> Result<String, Fault> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| BASE64_URL_SAFE_NO_PAD.encode(bytes)).map_err(Fault::outage)
}

impl<'a> OAuthFlow<'a> {
    /// Returns `None` if the server signs nobody in through OAuth.
    pub async fn new(web: &'a Web, forges: &'a Forges) -> Result<Option<Self>, Fault> {
        Ok(match &web.sign_in {
            None | Some(SignIn::Basic { .. }) => None,
            Some(SignIn::Forge(kind, client)) => {
                forges.all().find(|forge| forge.account().kind == *kind).map(|forge| Self {
                    web,
                    client,
                    provider: IdentityProvider::Forge(forge),
                    authorize_url: forge.oauth_endpoints().authorize_url,
                    scopes: forge.oauth_endpoints().scopes,
                })
            }
            Some(SignIn::Oidc(provider, client)) => {
                let found = DiscoveredProvider::discover(provider, &web.client).await?;
                let authorize_url = found.authorization_endpoint().to_owned();
                Some(Self {
                    web,
                    client,
                    provider: IdentityProvider::Oidc(Box::new(found)),
                    authorize_url,
                    scopes: &provider.scopes,
                })
            }
        })
    }

    pub fn authorization_url(&self, attempt: &SignInAttempt) -> Result<Url, Fault> {
        let query = [
            ("response_type", "code"),
            ("client_id", &self.client.id),
            ("redirect_uri", &self.redirect_uri()),
            ("scope", self.scopes),
            ("state", &attempt.state),
            ("nonce", &attempt.state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&attempt.verifier))),
            ("code_challenge_method", "S256"),
        ];
        Url::parse_with_params(&self.authorize_url, query).map_err(Fault::broken)
    }

    /// Returns the person who has signed in and the length of their session, or `None` if the person is not allowed in.
    pub async fn finish(&self, attempt: &SignInAttempt, code: &str) -> Result<Option<(Viewer, SignedDuration)>, Fault> {
        match &self.provider {
            IdentityProvider::Forge(forge) => self.finish_with_forge(*forge, attempt, code).await.map(Some),
            IdentityProvider::Oidc(provider) => {
                let person = provider.identify(self.client, self.redirect_uri(), attempt, code).await?;
                Ok(person.map(|person| (person, MAX_SESSION)))
            }
        }
    }

    async fn finish_with_forge(
        &self,
        forge: &dyn Forge,
        attempt: &SignInAttempt,
        code: &str,
    ) -> Result<(Viewer, SignedDuration), Fault> {
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &attempt.verifier),
            ("redirect_uri", &self.redirect_uri()),
            ("client_id", &self.client.id),
            ("client_secret", self.client.secret.expose_secret()),
        ];
        let tokens: Tokens = fetch(self.web.client.post(forge.oauth_endpoints().token_url).form(&form)).await?;
        let login = forge.token_owner(&tokens.access_token.as_str().into()).await?;
        let visibility = Visibility::AsOnForge { host: forge.account().host().to_owned(), token: tokens.access_token };
        let lifetime =
            tokens.expires_in.map_or(MAX_SESSION, |seconds| SignedDuration::from_secs(seconds).min(MAX_SESSION));
        Ok((Viewer { name: login.to_string(), login: Some(login), visibility }, lifetime))
    }

    fn redirect_uri(&self) -> String {
        format!("{}/auth/callback", self.web.base_url().unwrap_or_default())
    }
}
