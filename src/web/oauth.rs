//! The authorization-code flow, with a forge or with an OpenID Connect provider.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::header::ACCEPT;
use jiff::SignedDuration;
use jsonwebtoken::{DecodingKey, Validation, jwk::JwkSet};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::Web;
use crate::{
    domain::viewer::{Client, Person, Provider, Sight, SignIn},
    fault::Fault,
    forge::{Forge, Forges},
};

const DEADLINE: Duration = Duration::from_secs(20);
const SESSION: SignedDuration = SignedDuration::from_hours(8);

/// What the browser keeps while it is away, so that the answer can be tied to it.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    verifier: String,
    pub back_to: String,
}

pub struct Portal<'a> {
    web: &'a Web,
    client: &'a Client,
    authority: Authority<'a>,
    authorize: String,
    token: String,
    scopes: &'a str,
}

enum Authority<'a> {
    Forge(&'a dyn Forge),
    Provider { provider: &'a Provider, issuer: String, keys: String },
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    id_token: Option<String>,
    expires_in: Option<i64>,
}

impl Attempt {
    pub fn new(back_to: String) -> Result<Self, Fault> {
        let random = || {
            let mut bytes = [0; 32];
            getrandom::fill(&mut bytes).map(|()| BASE64_URL_SAFE_NO_PAD.encode(bytes)).map_err(Fault::outage)
        };
        Ok(Self { state: random()?, verifier: random()?, back_to })
    }
}

impl<'a> Portal<'a> {
    /// `None` on a server where nobody is sent elsewhere to sign in.
    pub async fn open(web: &'a Web, forges: &'a Forges) -> Result<Option<Self>, Fault> {
        Ok(match &web.sign_in {
            None | Some(SignIn::Basic { .. }) => None,
            Some(SignIn::Forge(kind, client)) => {
                forges.all().find(|forge| forge.account().kind == *kind).map(|forge| {
                    let [authorize, token] = ["authorize", "access_token"]
                        .map(|step| format!("{}/login/oauth/{step}", forge.account().base()));
                    Self {
                        web,
                        client,
                        authority: Authority::Forge(forge),
                        authorize,
                        token,
                        scopes: forge.scopes_to_sign_in(),
                    }
                })
            }
            Some(SignIn::Oidc(provider, client)) => {
                let base = provider.issuer.as_str().trim_end_matches('/');
                let found: Discovery =
                    fetch(web.client.get(format!("{base}/.well-known/openid-configuration"))).await?;
                if found.issuer.trim_end_matches('/') != base {
                    return Err(Fault::Broken(format!(
                        "the provider calls itself {}: give that as --web-oidc-issuer",
                        found.issuer
                    )));
                }
                let authority = Authority::Provider { provider, issuer: found.issuer, keys: found.jwks_uri };
                Some(Self {
                    web,
                    client,
                    authority,
                    authorize: found.authorization_endpoint,
                    token: found.token_endpoint,
                    scopes: &provider.scopes,
                })
            }
        })
    }

    pub fn entrance(&self, attempt: &Attempt) -> Result<Url, Fault> {
        let query = [
            ("response_type", "code"),
            ("client_id", &self.client.id),
            ("redirect_uri", &self.callback()),
            ("scope", self.scopes),
            ("state", &attempt.state),
            ("nonce", &attempt.state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&attempt.verifier))),
            ("code_challenge_method", "S256"),
        ];
        Url::parse_with_params(&self.authorize, query).map_err(Fault::broken)
    }

    /// Who has come back, and for how long they stay signed in. `None` if they are not let in.
    pub async fn receive(&self, attempt: &Attempt, code: &str) -> Result<Option<(Person, SignedDuration)>, Fault> {
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &attempt.verifier),
            ("redirect_uri", &self.callback()),
            ("client_id", &self.client.id),
            ("client_secret", self.client.secret.expose_secret()),
        ];
        let tokens: Tokens = fetch(self.web.client.post(&self.token).form(&form)).await?;
        match &self.authority {
            Authority::Forge(forge) => {
                let login = forge.owner_of(&tokens.access_token.as_str().into()).await?;
                let sight = Sight::AsOn { host: forge.account().host().to_owned(), token: tokens.access_token };
                let lifetime =
                    tokens.expires_in.map_or(SESSION, |seconds| SignedDuration::from_secs(seconds).min(SESSION));
                Ok(Some((Person { name: login.to_string(), login: Some(login), sight }, lifetime)))
            }
            Authority::Provider { provider, issuer, keys } => {
                let keys = fetch(self.web.client.get(keys)).await?;
                let claims = self
                    .verify(&tokens.id_token.unwrap_or_default(), &keys, issuer)
                    .filter(|claims| claims["nonce"] == attempt.state);
                let claims = claims.ok_or_else(|| {
                    Fault::broken(
                        "the provider's ID token is missing or not valid: check --web-oidc-scopes and the clocks",
                    )
                })?;
                Ok(provider.admit(&claims).map(|person| (person, SESSION)))
            }
        }
    }

    fn verify(&self, token: &str, keys: &JwkSet, issuer: &str) -> Option<Value> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        let key = header.kid.as_ref().map_or(keys.keys.first(), |id| keys.find(id))?;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[issuer]);
        rules.set_audience(&[&self.client.id]);
        rules.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        Some(jsonwebtoken::decode(token, &DecodingKey::from_jwk(key).ok()?, &rules).ok()?.claims)
    }

    fn callback(&self) -> String {
        format!("{}/auth/callback", self.web.url.as_ref().map_or("", |url| url.as_str().trim_end_matches('/')))
    }
}

async fn fetch<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, Fault> {
    let unreachable = |error: reqwest::Error| {
        Fault::outage(format!("cannot reach the server that signs people in: {}", error.without_url()))
    };
    let response = request.header(ACCEPT, "application/json").timeout(DEADLINE).send().await.map_err(unreachable)?;
    let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
    serde_json::from_slice(&body).map_err(|_| {
        let said = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let cause = said["error_description"].as_str().or(said["error"].as_str()).unwrap_or("no reason");
        Fault::Broken(format!(
            "the server that signs people in answered {status} ({cause:.200}): check the client's id, secret and \
             redirect address"
        ))
    })
}
