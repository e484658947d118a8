//! Sign-in through an OpenID Connect provider.

use std::collections::BTreeSet;

use futures_util::future::BoxFuture;
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IdTokenClaims, Nonce, OAuth2TokenResponse,
    PkceCodeVerifier, RedirectUrl, RequestTokenError, SubjectIdentifier, TokenResponse, UserInfoClaims, UserInfoError,
    core::{
        CoreClient, CoreClientAuthMethod, CoreErrorResponseType, CoreGenderClaim, CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm, CoreProviderMetadata, CoreTokenResponse,
    },
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    oauth::SignInAttempt,
    requests::{fetch, refusal, send},
};
use crate::{
    domain::pull::{OAuthClient, OidcProvider, Viewer},
    fault::Fault,
};

/// The library's client, with the endpoints that discovery gives.
type DiscoveredClient =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;
type FullIdToken = IdToken<OtherClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

/// The claims that the standard does not name, such as `groups`.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

/// Sends the library's requests with the server's own certificates, proxy and time limits.
struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = Fault;
    type Future = BoxFuture<'c, Result<HttpResponse, Fault>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let (head, body) = request.into_parts();
        Box::pin(send(self.0.request(head.method, head.uri.to_string()).headers(head.headers).body(body)))
    }
}

pub struct DiscoveredProvider<'a> {
    provider: &'a OidcProvider,
    metadata: CoreProviderMetadata,
    http: Http,
}

impl<'a> DiscoveredProvider<'a> {
    /// The library's own discovery is not used, since it refuses an issuer that differs only in a final slash.
    pub async fn discover(provider: &'a OidcProvider, http: &reqwest::Client) -> Result<Self, Fault> {
        let base = provider.issuer.as_str().trim_end_matches('/');
        let document = fetch(http.get(format!("{base}/.well-known/openid-configuration"))).await?;
        let metadata: CoreProviderMetadata = serde_json::from_value(document).map_err(|error| {
            Fault::Broken(format!("the provider's discovery document is not valid ({error}): check --web-oidc-issuer"))
        })?;
        let issuer = metadata.issuer().as_str();
        if issuer.trim_end_matches('/') != base {
            return Err(Fault::Broken(format!("the provider's issuer is {issuer}: give that as --web-oidc-issuer")));
        }
        Ok(Self { provider, metadata, http: Http(http.clone()) })
    }

    pub fn authorization_endpoint(&self) -> &str {
        self.metadata.authorization_endpoint()
    }

    /// Exchanges `code` for the person who has signed in. Returns `None` if `--web-oidc-allow` does not let them in.
    pub async fn identify(
        &self,
        registration: &OAuthClient,
        callback: String,
        attempt: &SignInAttempt,
        code: &str,
    ) -> Result<Option<Viewer>, Fault> {
        let keys = fetch(self.http.0.get(self.metadata.jwks_uri().as_str())).await?;
        let client = CoreClient::from_provider_metadata(
            self.metadata.clone().set_jwks(keys),
            ClientId::new(registration.id.clone()),
            Some(ClientSecret::new(registration.secret.expose_secret().to_owned())),
        );
        let client = client.set_redirect_uri(RedirectUrl::new(callback).map_err(Fault::broken)?);
        let tokens = self.exchange_code(&client, attempt, code).await?;
        let verified = verify_id_token(&client, &tokens, attempt).map_err(|cause| {
            Fault::Broken(format!(
                "the provider's ID token is missing or not valid ({cause:.200}): check --web-oidc-scopes and the \
                 clocks"
            ))
        })?;
        let in_token = serde_json::to_value(&verified).map_err(Fault::broken)?;
        let admitted = self.provider.admit(&[&in_token]);
        if admitted.as_ref().is_some_and(|person| person.login.is_some() || self.provider.login_claim.is_none()) {
            return Ok(admitted);
        }
        match self.user_info(&client, &tokens, verified.subject()).await {
            Ok(at_user_info) => {
                let sources = [&in_token, &at_user_info];
                let admitted = self.provider.admit(&sources);
                if admitted.is_none() {
                    log_refusal(verified.subject(), &sources);
                }
                Ok(admitted)
            }
            Err(Fault::Broken(cause)) if admitted.is_some() => {
                tracing::warn!(cause, "someone has signed in without a login, and can only read");
                Ok(admitted)
            }
            Err(fault) => Err(fault),
        }
    }

    /// Returns the ways to send the client's secret, in the order to try them. A provider that offers both can still
    /// restrict each client to one, without saying which.
    fn auth_types(&self) -> Vec<AuthType> {
        let offers =
            |method| self.metadata.token_endpoint_auth_methods_supported().is_some_and(|all| all.contains(&method));
        match (offers(CoreClientAuthMethod::ClientSecretBasic), offers(CoreClientAuthMethod::ClientSecretPost)) {
            (true, false) => vec![AuthType::BasicAuth],
            (false, true) => vec![AuthType::RequestBody],
            _ => vec![AuthType::BasicAuth, AuthType::RequestBody],
        }
    }

    async fn exchange_code(
        &self,
        client: &DiscoveredClient,
        attempt: &SignInAttempt,
        code: &str,
    ) -> Result<CoreTokenResponse, Fault> {
        let mut causes = Vec::new();
        for auth_type in self.auth_types() {
            let client = client.clone().set_auth_type(auth_type);
            let request = client
                .exchange_code(AuthorizationCode::new(code.to_owned()))
                .map_err(|_| Fault::broken("the provider has no token endpoint: check --web-oidc-issuer"))?
                .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier.clone()));
            match request.request_async(&self.http).await {
                Ok(tokens) => return Ok(tokens),
                Err(RequestTokenError::Request(fault)) => return Err(fault),
                Err(RequestTokenError::ServerResponse(error)) => {
                    causes.push(error.to_string());
                    // The provider has accepted the secret, and refuses the code.
                    if *error.error() == CoreErrorResponseType::InvalidGrant {
                        break;
                    }
                }
                // The parser's own message can quote a token.
                Err(RequestTokenError::Parse(error, _)) => {
                    causes.push(format!("a malformed answer at {}", error.path()))
                }
                Err(RequestTokenError::Other(cause)) => causes.push(cause),
            }
        }
        causes.dedup();
        Err(refusal("gave no token", &causes.join("; ")))
    }

    /// Returns the UserInfo claims, or `null` if the provider has no such endpoint. An answer about another user is
    /// refused.
    async fn user_info(
        &self,
        client: &DiscoveredClient,
        tokens: &CoreTokenResponse,
        subject: &SubjectIdentifier,
    ) -> Result<Value, Fault> {
        let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject.clone())) else {
            return Ok(Value::Null);
        };
        let answer: Result<UserInfoClaims<OtherClaims, CoreGenderClaim>, _> = request.request_async(&self.http).await;
        let cause = match answer {
            Ok(claims) => return serde_json::to_value(claims).map_err(Fault::broken),
            Err(UserInfoError::Request(fault)) => return Err(fault),
            Err(UserInfoError::Response(status, _, cause)) => format!("{status}, {cause}"),
            Err(other) => format!("{:#}", anyhow::Error::new(other)),
        };
        Err(Fault::Broken(format!(
            "the ID token lacks the claims that this server asks for, and the provider's UserInfo failed \
             ({cause:.200}): check --web-oidc-scopes"
        )))
    }
}

/// Only the claims' names are logged, since their values are personal data.
fn log_refusal(subject: &SubjectIdentifier, sources: &[&Value]) {
    let claims: BTreeSet<_> = sources.iter().filter_map(|claims| claims.as_object()).flat_map(Map::keys).collect();
    tracing::warn!(
        subject = subject.as_str(),
        ?claims,
        "a sign-in is refused, since no claim matches --web-oidc-allow: if the claim is not among these, check \
         --web-oidc-scopes"
    );
}

/// Returns the ID token's claims, or the reason that the token is not valid.
fn verify_id_token(
    client: &DiscoveredClient,
    tokens: &CoreTokenResponse,
    attempt: &SignInAttempt,
) -> Result<IdTokenClaims<OtherClaims, CoreGenderClaim>, String> {
    let token = tokens.id_token().ok_or("there is none")?;
    let token: FullIdToken = token.to_string().parse().map_err(|_| "it cannot be read")?;
    // Some providers list a client's project or API as further audiences. `azp` then names the client that the token
    // was issued to.
    let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
    let claims = token.into_claims(&verifier, &Nonce::new(attempt.state.clone())).map_err(|error| error.to_string())?;
    match claims.authorized_party() {
        Some(party) if party != client.client_id() => Err("it was issued to another client".to_owned()),
        _ => Ok(claims),
    }
}
