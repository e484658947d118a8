//! Signing in with GitHub, as its web application flow goes. A test says who is signed in there.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Site, rest::Shared};

pub const CLIENT_ID: &str = "the-pages";
pub const CLIENT_SECRET: &str = "the-secret-of-the-pages";
/// A person's token is this, followed by their login.
pub const TOKEN_PREFIX: &str = "gho_";

type Fields = BTreeMap<String, String>;

pub fn routes() -> Router<Arc<Site>> {
    Router::new().route("/login/oauth/authorize", get(authorize)).route("/login/oauth/access_token", post(access_token))
}

async fn authorize(State(site): Shared, Query(query): Query<Fields>) -> Redirect {
    let code = format!("{}.{}", site.records().signed_in, query["code_challenge"]);
    Redirect::to(&format!("{}?code={code}&state={}", query["redirect_uri"], query["state"]))
}

/// GitHub answers an error with 200 too, and answers in JSON only if that is asked for.
async fn access_token(headers: HeaderMap, Form(form): Form<Fields>) -> Response {
    let (login, challenge) = form["code"].split_once('.').unwrap_or_default();
    let answer = if (&*form["client_id"], &*form["client_secret"]) != (CLIENT_ID, CLIENT_SECRET) {
        json!({ "error": "incorrect_client_credentials" })
    } else if challenge != BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])) {
        json!({ "error": "bad_verification_code" })
    } else {
        json!({ "access_token": format!("{TOKEN_PREFIX}{login}"), "scope": "", "token_type": "bearer" })
    };
    if headers.get(header::ACCEPT).is_some_and(|accepted| accepted == "application/json") {
        Json(answer).into_response()
    } else {
        Form(answer).into_response()
    }
}
