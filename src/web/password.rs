//! Signing in with the one password of `--web-basic-auth`.

use std::time::Instant;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, StatusCode, header};
use jiff::SignedDuration;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::{
    Web,
    error::{NoticeLink, PageError},
    session::{self, Session, SetCookie},
};
use crate::{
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

/// Checks the password if the request has one. Returns the session, and the cookie to set if the browser lacks it.
pub fn check(web: &Web, headers: &HeaderMap) -> Result<Option<(Session, Option<SetCookie>)>, PageError> {
    let (Some(SignIn::Basic { user, password }), Some(given)) = (&web.sign_in, credentials(headers)) else {
        return Ok(None);
    };
    let is_right = matches(&given, user, password);
    // The cookie is bound to the password, so that knowing an earlier password does not allow unlimited guesses at this
    // one.
    let digest = Digest::of([KNOWN_BROWSER_COOKIE, password.expose_secret()]);
    let is_known =
        session::read_cookie::<Digest>(web, headers, KNOWN_BROWSER_COOKIE).is_some_and(|found| found == digest);
    if !is_known {
        lock(&web.password_limit)
            .check_attempt(is_right, Instant::now())
            .map_err(|wait| too_many_guesses(wait.as_secs() + 1))?;
    }
    if !is_right {
        return Err(challenge());
    }
    let viewer = Viewer { name: user.to_string(), login: Some(user.clone()), visibility: Visibility::Everything };
    let ticket = (!is_known)
        .then(|| web.keys.encrypt_expiring(KNOWN_BROWSER_COOKIE, &digest, KNOWN_BROWSER_LIFETIME))
        .transpose()?;
    let cookie = ticket.map(|ticket| session::set_cookie(web, KNOWN_BROWSER_COOKIE, ticket, KNOWN_BROWSER_LIFETIME));
    Ok(Some((Session { id: None, viewer }, cookie)))
}

pub fn challenge() -> PageError {
    let headers = [(header::WWW_AUTHENTICATE, "Basic realm=\"plangate\"")];
    let text = "This page needs the server's user name and password. Ask an operator for them.";
    PageError::new((
        headers,
        PageError::notice(StatusCode::UNAUTHORIZED, "Sign in to see this page", text, NoticeLink::SamePage),
    ))
}

fn too_many_guesses(seconds: u64) -> PageError {
    let text = format!("This server has been sent too many wrong passwords. Try again in {seconds} s.");
    let notice = PageError::notice(StatusCode::TOO_MANY_REQUESTS, "Wait a moment", text, NoticeLink::SamePage);
    PageError::new(([(header::RETRY_AFTER, seconds.to_string())], notice))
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
