//! Signing in with the one password of `--web-basic-auth`.

use std::{sync::Arc, time::Instant};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, StatusCode, header};
use jiff::SignedDuration;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::{error::PageError, session};
use crate::{
    app::App,
    domain::{
        base::{Digest, Login},
        pull::{SignIn, Viewer, Visibility},
    },
    system::sync::lock,
};

/// This cookie marks a browser that has given the password before, so that other people's wrong guesses do not lock it
/// out. The cookie alone grants no access.
const KNOWN_BROWSER_COOKIE: &str = "plangate_browser";
const KNOWN_BROWSER_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Checks the password if the request has one. If it is right, a [`Viewer`] is added to the request's extensions.
pub async fn check(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Result<Response, PageError> {
    let (Some(SignIn::Basic { user, password }), Some(given)) = (&app.web.sign_in, credentials(request.headers()))
    else {
        return Ok(next.run(request).await);
    };
    let is_right = matches(&given, user, password);
    // The cookie is bound to the password, so that knowing an earlier password does not allow unlimited guesses at this
    // one.
    let digest = Digest::of([KNOWN_BROWSER_COOKIE, password.expose_secret()]);
    let is_known = session::read_cookie::<Digest>(&app.web, request.headers(), KNOWN_BROWSER_COOKIE)
        .is_some_and(|found| found == digest);
    if !is_known {
        lock(&app.web.password_limit)
            .check_attempt(is_right, Instant::now())
            .map_err(|wait| too_many_guesses(wait.as_secs() + 1))?;
    }
    if !is_right {
        return Err(challenge());
    }
    request.extensions_mut().insert(Viewer {
        name: user.to_string(),
        login: Some(user.clone()),
        visibility: Visibility::Everything,
    });
    let ticket = (!is_known)
        .then(|| app.web.keys.encrypt_expiring(KNOWN_BROWSER_COOKIE, &digest, KNOWN_BROWSER_LIFETIME))
        .transpose()?;
    let cookie =
        ticket.map(|ticket| session::set_cookie(&app.web, KNOWN_BROWSER_COOKIE, ticket, KNOWN_BROWSER_LIFETIME));
    Ok((AppendHeaders(cookie), next.run(request).await).into_response())
}

pub fn challenge() -> PageError {
    let headers = [(header::WWW_AUTHENTICATE, "Basic realm=\"plangate\"")];
    PageError::new((StatusCode::UNAUTHORIZED, headers, "Sign in to see this page."))
}

fn too_many_guesses(seconds: u64) -> PageError {
    let text = format!("This server has been sent too many wrong passwords. Try again in {seconds} s.");
    PageError::new((StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds.to_string())], text))
}

fn credentials(headers: &HeaderMap) -> Option<String> {
    let encoded = headers.get(header::AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

fn matches(given: &str, user: &Login, password: &SecretString) -> bool {
    given.split_once(':').is_some_and(|(name, given_password)| {
        name.eq_ignore_ascii_case(user.as_str())
            & bool::from(given_password.as_bytes().ct_eq(password.expose_secret().as_bytes()))
    })
}
