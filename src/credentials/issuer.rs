//! plangate as an OpenID Connect issuer: the tokens that it gives to runs, and the keys that a cloud checks them
//! against.

use std::{path::Path, time::Duration};

use anyhow::Context;
use jiff::Timestamp;
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::{config::TrustFlags, domain::rules::RunIdentity, fault::Fault};

pub struct Issuer {
    url: String,
    header: Header,
    key: EncodingKey,
    published: Vec<Jwk>,
    pub lifetime: Duration,
}

#[derive(Serialize)]
struct Claims<'a> {
    iss: &'a str,
    sub: String,
    aud: &'a str,
    iat: i64,
    nbf: i64,
    exp: i64,
    jti: String,
    #[serde(flatten)]
    identity: &'a RunIdentity,
}

impl Issuer {
    /// Returns `None` if `--oidc-key-files` names no key.
    pub fn new(flags: &TrustFlags, own_url: Option<&Url>) -> anyhow::Result<Option<Self>> {
        let keys: Vec<_> = flags.oidc_key_files.iter().map(|file| load(file)).collect::<Result<_, _>>()?;
        let published = keys.iter().map(|(_, public)| public.clone()).collect();
        let Some((key, public)) = keys.into_iter().next() else { return Ok(None) };
        let url = flags.oidc_issuer.as_ref().or(own_url);
        let url = url.context(
            "--oidc-key-files needs the URL at which clouds find this server: give --atlantis-url or --oidc-issuer",
        )?;
        Ok(Some(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            header: Header { kid: public.common.key_id, ..Header::new(Algorithm::RS256) },
            key,
            published,
            lifetime: flags.oidc_token_lifetime,
        }))
    }

    pub fn token(&self, identity: &RunIdentity, audience: &str, now: Timestamp) -> Result<String, Fault> {
        let claims = Claims {
            iss: &self.url,
            sub: identity.subject(),
            aud: audience,
            iat: now.as_second(),
            // A cloud's clock may be behind ours.
            nbf: now.as_second() - 30,
            exp: now.checked_add(self.lifetime).map_err(Fault::broken)?.as_second(),
            jti: format!("{:016x}", getrandom::u64().map_err(Fault::outage)?),
            identity,
        };
        jsonwebtoken::encode(&self.header, &claims, &self.key).map_err(Fault::broken)
    }

    pub fn discovery(&self) -> Value {
        json!({
            "issuer": self.url,
            "jwks_uri": format!("{}/.well-known/jwks.json", self.url),
            // The standard requires this endpoint, although nobody signs in here.
            "authorization_endpoint": "urn:plangate:none",
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "claims_supported": [
                "iss", "sub", "aud", "iat", "nbf", "exp", "jti",
                "repository", "environment", "phase", "directory", "workspace", "commit", "pull_request", "run",
            ],
        })
    }

    pub fn keys(&self) -> Value {
        json!({ "keys": self.published })
    }
}

/// Loads a private key and derives its public key. The key's id is its thumbprint, so every replica gives it the same
/// id.
fn load(file: &Path) -> anyhow::Result<(EncodingKey, Jwk)> {
    let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let parse = || {
        let key = EncodingKey::from_rsa_pem(&pem)?;
        let mut public = Jwk::from_encoding_key(&key, Algorithm::RS256)?;
        public.common.key_id = Some(public.thumbprint(ThumbprintHash::SHA256)?);
        public.common.public_key_use = Some(PublicKeyUse::Signature);
        anyhow::Ok((key, public))
    };
    parse().with_context(|| {
        format!(
            "{} must be a private RSA key of 2048 bits or more, in PEM and without a passphrase: make one with \
             `openssl genrsa 2048`",
            file.display()
        )
    })
}
