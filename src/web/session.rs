//! Sessions and their cookies: starting a sign-in, its callback, and signing out.

use std::sync::Arc;

use axum::{
    Form,
    extract::{Query, State},
    response::{AppendHeaders, IntoResponse, Redirect},
};
use cookie::{Cookie, SameSite};
use http::{HeaderMap, HeaderName, Method, StatusCode, header, request::Parts};
use jiff::SignedDuration;
use serde::{Deserialize, de::DeserializeOwned};

use super::{OAuthFlow, SignInAttempt, Web, access::Access, error::PageError, password};
use crate::{
    app::App,
    domain::pull::{SignIn, Viewer, Visibility},
    fault::Fault,
    forge::Forges,
};

const SESSION_COOKIE: &str = "plangate_session";
const ATTEMPT_COOKIE: &str = "plangate_attempt";
const ATTEMPT_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

#[derive(Deserialize)]
pub struct CallbackQuery {
    code: Option<String>,
    state: Option<String>,
}

#[derive(Deserialize)]
pub struct SignOutForm {
    token: String,
}

/// Returns the person who is signed in. Otherwise the error asks the browser to sign in.
pub async fn person(web: &Web, forges: &Forges, request: &Parts) -> Result<Viewer, PageError> {
    if let Some(SignIn::Basic { .. }) = web.sign_in {
        return request.extensions.get::<Viewer>().cloned().ok_or_else(password::challenge);
    }
    if let Some(person) =
        read_cookie(web, &request.headers, SESSION_COOKIE).filter(|person: &Viewer| matches_sign_in_method(web, person))
    {
        return Ok(person);
    }
    if request.method != Method::GET {
        return Err(PageError::refused(web, "You are no longer signed in. Go back, reload the page, and try again."));
    }
    let attempt = SignInAttempt::new(format!(
        "{}{}",
        web.prefix(),
        request.uri.path_and_query().map_or("/", |path| path.as_str())
    ))?;
    let authorization_url = oauth_flow(web, forges).await?.authorization_url(&attempt)?;
    let cookie = set_cookie(
        web,
        ATTEMPT_COOKIE,
        web.keys.encrypt_expiring(ATTEMPT_COOKIE, &attempt, ATTEMPT_LIFETIME)?,
        ATTEMPT_LIFETIME,
    );
    Err(PageError::new(([cookie], Redirect::to(authorization_url.as_str()))))
}

/// Returns false for a session that began before the server's sign-in method was changed.
fn matches_sign_in_method(web: &Web, person: &Viewer) -> bool {
    matches!(person.visibility, Visibility::AsOnForge { .. }) == matches!(web.sign_in, Some(SignIn::Forge(..)))
}

pub async fn callback(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(query): Query<CallbackQuery>,
) -> Result<impl IntoResponse, PageError> {
    let web = &app.web;
    let refused = |text: &str| PageError::notice(web, StatusCode::FORBIDDEN, "You are not signed in", text);
    let attempt = read_cookie::<SignInAttempt>(web, &headers, ATTEMPT_COOKIE)
        .filter(|attempt| Some(&attempt.state) == query.state.as_ref());
    let (attempt, code) = attempt.zip(query.code).ok_or_else(|| {
        refused("Signing in was refused, took too long, or was started in another tab. Open the page again to retry.")
    })?;
    let admitted = match oauth_flow(web, &app.forges).await?.finish(&attempt, &code).await {
        Err(Fault::Broken(cause)) => return Err(refused(&format!("Tell an operator: {cause}."))),
        admitted => admitted?,
    };
    let (person, lifetime) = admitted.ok_or_else(|| {
        refused("This server does not let your account in. Ask an operator to add you to --web-oidc-allow.")
    })?;
    let cookies = [
        set_cookie(web, SESSION_COOKIE, web.keys.encrypt_expiring(SESSION_COOKIE, &person, lifetime)?, lifetime),
        set_cookie(web, ATTEMPT_COOKIE, String::new(), SignedDuration::ZERO),
    ];
    Ok((AppendHeaders(cookies), Redirect::to(&attempt.back_to)))
}

pub async fn sign_out(access: Access, Form(form): Form<SignOutForm>) -> Result<impl IntoResponse, PageError> {
    access.verify_form(&form.token)?;
    let page =
        PageError::notice(&access.app.web, StatusCode::OK, "You are signed out", "Open any page to sign in again.");
    Ok(([set_cookie(&access.app.web, SESSION_COOKIE, String::new(), SignedDuration::ZERO)], page))
}

async fn oauth_flow<'a>(web: &'a Web, forges: &'a Forges) -> Result<OAuthFlow<'a>, PageError> {
    OAuthFlow::new(web, forges).await?.ok_or_else(|| PageError::not_found(web))
}

pub fn read_cookie<T: DeserializeOwned>(web: &Web, headers: &HeaderMap, name: &str) -> Option<T> {
    let cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(Cookie::split_parse)
        .flatten();
    cookies.filter(|cookie| cookie.name() == name).find_map(|cookie| web.keys.decrypt_unexpired(name, cookie.value()))
}

pub fn set_cookie(web: &Web, name: &str, value: String, lifetime: SignedDuration) -> (HeaderName, String) {
    let cookie =
        Cookie::build((name, value)).path(format!("{}/", web.prefix())).http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.secure(web.url.as_ref().is_some_and(|url| url.scheme() == "https"));
    (header::SET_COOKIE, cookie.max_age(cookie::time::Duration::seconds(lifetime.as_secs())).to_string())
}
