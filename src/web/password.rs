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

use super::{routes::PageError, session};
use crate::{
    app::App,
    domain::{
        base::{Digest, Login},
        pull::{SignIn, Viewer, Visibility},
    },
    system::sync::lock,
};

/// This cookie marks a browser that has given the password before, so that others' guesses do not lock it out.
/// It opens nothing by itself.
const KNOWN_BROWSER: &str = "plangate_browser";
const KNOWN_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Checks the password if the request has one, and leaves a right one's [`Viewer`] in the request's extensions.
pub async fn check(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Result<Response, PageError> {
    let (Some(SignIn::Basic { user, password }), Some(given)) = (&app.web.sign_in, credentials(request.headers()))
    else {
        return Ok(next.run(request).await);
    };
    let is_right = matches(&given, user, password);
    // The cookie is bound to the password, so whoever knew an earlier one cannot guess freely at this one.
    let digest = Digest::of([KNOWN_BROWSER, password.expose_secret()]);
    let is_known = session::read::<Digest>(&app, request.headers(), KNOWN_BROWSER).is_some_and(|found| found == digest);
    if !is_known {
        lock(&app.web.password_limit)
            .admit(is_right, Instant::now())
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
    let ticket = (!is_known).then(|| app.web.keys.ticket(KNOWN_BROWSER, &digest, KNOWN_FOR)).transpose()?;
    let cookie = ticket.map(|ticket| session::set(&app, KNOWN_BROWSER, ticket, KNOWN_FOR));
    Ok((AppendHeaders(cookie), next.run(request).await).into_response())
}

pub fn challenge() -> PageError {
    let ask = [(header::WWW_AUTHENTICATE, "Basic realm=\"plangate\"")];
    PageError::to((StatusCode::UNAUTHORIZED, ask, "Sign in to see this page."))
}

fn too_many_guesses(seconds: u64) -> PageError {
    let text = format!("This server has been sent too many wrong passwords. Try again in {seconds} s.");
    PageError::to((StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds.to_string())], text))
}

fn credentials(headers: &HeaderMap) -> Option<String> {
    let encoded = headers.get(header::AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

fn matches(given: &str, user: &Login, password: &SecretString) -> bool {
    given.split_once(':').is_some_and(|(name, word)| {
        name.eq_ignore_ascii_case(user.as_str())
            & bool::from(word.as_bytes().ct_eq(password.expose_secret().as_bytes()))
    })
}
