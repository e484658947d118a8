//! Who may call the fake GitHub: the bot's user, or a GitHub App through the tokens of its installations.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderMap, StatusCode, header};
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::{
    GitHub, Site, TOKEN, models,
    rest::{NOT_FOUND, Outcome, Problem, Shared},
};
use crate::support::bot;

pub const APP_ID: &str = "4711";
const REFUSED: Problem = Problem(StatusCode::UNAUTHORIZED, "Bad credentials");
/// Owners, and their installations. The repository's owner comes second, so that taking the first is wrong.
const INSTALLATIONS: [(&str, u64); 2] = [("other", 21), ("acme", 22)];

pub struct App {
    key: DecodingKey,
    lifetime: SignedDuration,
    minted: Vec<Minted>,
}

#[derive(Clone)]
pub struct Minted {
    pub token: String,
    pub installation: u64,
    pub only_reads: bool,
    is_revoked: bool,
}

impl GitHub {
    /// From now on the user's token is refused.
    pub fn install_app(&self, private_key: &str, token_minutes: i64) {
        let key = DecodingKey::from_rsa_pem(rcgen::KeyPair::from_pem(private_key).unwrap().public_key_pem().as_bytes());
        let lifetime = SignedDuration::from_mins(token_minutes);
        self.site.records().app = Some(App { key: key.unwrap(), lifetime, minted: Vec::new() });
    }

    pub fn minted(&self) -> Vec<Minted> {
        self.site.records().app.as_ref().unwrap().minted.clone()
    }

    pub fn revoke_tokens(&self) {
        self.site.records().app.as_mut().unwrap().minted.iter_mut().for_each(|minted| minted.is_revoked = true);
    }
}

impl Site {
    /// Whether `token` gives access to the repository.
    pub(super) fn accepts_token(&self, token: &str, to_write: bool) -> bool {
        let is_good = |minted: &Minted| {
            minted.token == token && minted.installation == 22 && !minted.is_revoked && !(to_write && minted.only_reads)
        };
        self.records().app.as_ref().map_or(token == TOKEN, |app| app.minted.iter().any(is_good))
    }

    fn check_app_jwt(&self, headers: &HeaderMap) -> Outcome<()> {
        let records = self.records();
        let key = &records.app.as_ref().ok_or(REFUSED)?.key;
        let jwt = jsonwebtoken::decode::<Value>(bearer(headers), key, &Validation::new(Algorithm::RS256));
        let claims = jwt.map_err(|_| REFUSED)?.claims;
        // GitHub takes the App's id as a number or as a string.
        let is_from_app = claims["iss"].to_string().trim_matches('"') == APP_ID;
        let ends_soon = claims["exp"].as_i64() <= Some(Timestamp::now().as_second() + 600);
        if is_from_app && ends_soon { Ok(()) } else { Err(REFUSED) }
    }
}

fn bearer(headers: &HeaderMap) -> &str {
    headers
        .get(header::AUTHORIZATION)
        .and_then(|given| given.to_str().ok()?.strip_prefix("Bearer "))
        .unwrap_or_default()
}

pub async fn require_token(State(site): Shared, request: Request, next: Next) -> Outcome<Response> {
    // A person's token has no scopes, so it tells only who they are.
    if let Some(login) = bearer(request.headers()).strip_prefix(super::oauth::TOKEN_PREFIX)
        && request.uri().path() == "/api/v3/user"
    {
        return Ok(Json(super::models::user(login)).into_response());
    }
    site.accepts_token(bearer(request.headers()), request.method() != "GET").then_some(()).ok_or(REFUSED)?;
    let mut response = next.run(request).await;
    response.headers_mut().insert("x-ratelimit-remaining", 4321.into());
    Ok(response)
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/v3/app", get(about))
        .route("/api/v3/app/installations", get(installations))
        .route("/api/v3/orgs/{owner}/installation", get(installation))
        .route("/api/v3/repositories/1/installation", get(permissions))
        .route("/api/v3/app/installations/{id}/access_tokens", post(mint))
}

async fn about(State(site): Shared, headers: HeaderMap) -> Outcome {
    site.check_app_jwt(&headers).map(|()| Json(json!({ "slug": bot::LOGIN })))
}

/// An enterprise's installation has an account without a login.
async fn installations(State(site): Shared, headers: HeaderMap) -> Outcome {
    site.check_app_jwt(&headers)?;
    Ok(Json(json!([{ "id": 20, "account": { "slug": "holding" } }, { "id": 22, "account": models::user("acme") }])))
}

async fn installation(State(site): Shared, Path(owner): Path<String>, headers: HeaderMap) -> Outcome {
    site.check_app_jwt(&headers)?;
    let (_, id) = INSTALLATIONS.iter().find(|(known, _)| *known == owner).ok_or(NOT_FOUND)?;
    Ok(Json(json!({ "id": id, "account": models::user(&owner), "permissions": {}, "events": [] })))
}

async fn permissions(State(site): Shared, headers: HeaderMap) -> Outcome {
    site.check_app_jwt(&headers)?;
    let permissions = json!({ "contents": "write", "pull_requests": "write", "statuses": "read" });
    Ok(Json(json!({ "id": 22, "permissions": permissions, "events": ["pull_request"] })))
}

async fn mint(
    State(site): Shared,
    Path(installation): Path<u64>,
    headers: HeaderMap,
    Json(asked): Json<Value>,
) -> Outcome {
    site.check_app_jwt(&headers)?;
    let mut records = site.records();
    let app = records.app.as_mut().unwrap();
    let token = format!("ghs_{}_of_{installation}", app.minted.len());
    let only_reads = asked["permissions"] == json!({ "contents": "read" });
    app.minted.push(Minted { token: token.clone(), installation, only_reads, is_revoked: false });
    Ok(Json(json!({ "token": token, "permissions": {}, "expires_at": Timestamp::now() + app.lifetime })))
}
