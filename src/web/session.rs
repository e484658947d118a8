//! Signing in and out.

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

use super::{OAuthFlow, SignInAttempt, access::Access, password, routes::PageError};
use crate::{
    app::App,
    domain::pull::{SignIn, Viewer, Visibility},
    fault::Fault,
};

const SESSION: &str = "plangate_session";
const ATTEMPT: &str = "plangate_attempt";
const ATTEMPT_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

#[derive(Deserialize)]
pub struct Answer {
    code: Option<String>,
    state: Option<String>,
}

#[derive(Deserialize)]
pub struct Signed {
    token: String,
}

/// Anyone else is sent to sign in.
pub async fn person(app: &App, request: &Parts) -> Result<Viewer, PageError> {
    if let Some(SignIn::Basic { .. }) = &app.web.sign_in {
        return request.extensions.get::<Viewer>().cloned().ok_or_else(password::challenge);
    }
    if let Some(person) = read(app, &request.headers, SESSION).filter(|person: &Viewer| fits(app, person)) {
        return Ok(person);
    }
    if request.method != Method::GET {
        return Err(PageError::notice(
            app,
            StatusCode::FORBIDDEN,
            "Nothing was done",
            "You are no longer signed in. Go back, reload the page, and try again.",
        ));
    }
    let attempt = SignInAttempt::new(format!(
        "{}{}",
        app.web.prefix(),
        request.uri.path_and_query().map_or("/", |path| path.as_str())
    ))?;
    let authorization_url = oauth_flow(app).await?.authorization_url(&attempt)?;
    let remember = set(app, ATTEMPT, app.web.keys.ticket(ATTEMPT, &attempt, ATTEMPT_LIFETIME)?, ATTEMPT_LIFETIME);
    Err(PageError::to(([remember], Redirect::to(authorization_url.as_str()))))
}

/// A session from before the way to sign in was changed does not.
fn fits(app: &App, person: &Viewer) -> bool {
    matches!(person.visibility, Visibility::AsOnForge { .. }) == matches!(app.web.sign_in, Some(SignIn::Forge(..)))
}

pub async fn come_back(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(answer): Query<Answer>,
) -> Result<impl IntoResponse, PageError> {
    let refused = |text: &str| PageError::notice(&app, StatusCode::FORBIDDEN, "You are not signed in", text);
    let attempt =
        read::<SignInAttempt>(&app, &headers, ATTEMPT).filter(|attempt| Some(&attempt.state) == answer.state.as_ref());
    let (attempt, code) = attempt.zip(answer.code).ok_or_else(|| {
        refused(
            "Signing in was refused, took too long, or was begun in another tab. Open the page that you wanted again.",
        )
    })?;
    let admitted = match oauth_flow(&app).await?.finish(&attempt, &code).await {
        Err(Fault::Broken(cause)) => return Err(refused(&format!("Tell an operator: {cause}."))),
        admitted => admitted?,
    };
    let (person, lifetime) = admitted.ok_or_else(|| {
        refused("This server does not let your account in. Ask an operator to add you to --web-oidc-allow.")
    })?;
    let cookies = [
        set(&app, SESSION, app.web.keys.ticket(SESSION, &person, lifetime)?, lifetime),
        set(&app, ATTEMPT, String::new(), SignedDuration::ZERO),
    ];
    Ok((AppendHeaders(cookies), Redirect::to(&attempt.back_to)))
}

pub async fn sign_out(access: Access, Form(form): Form<Signed>) -> Result<impl IntoResponse, PageError> {
    access.sender_of_form(&form.token)?;
    let page = PageError::notice(&access.app, StatusCode::OK, "You are signed out", "Open any page to sign in again.");
    Ok(([set(&access.app, SESSION, String::new(), SignedDuration::ZERO)], page))
}

async fn oauth_flow(app: &App) -> Result<OAuthFlow<'_>, PageError> {
    OAuthFlow::new(&app.web, &app.forges).await?.ok_or_else(|| PageError::not_found(app))
}

pub fn read<T: DeserializeOwned>(app: &App, headers: &HeaderMap, name: &str) -> Option<T> {
    let cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(Cookie::split_parse)
        .flatten();
    cookies.filter(|cookie| cookie.name() == name).find_map(|cookie| app.web.keys.redeem(name, cookie.value()))
}

pub fn set(app: &App, name: &str, value: String, lifetime: SignedDuration) -> (HeaderName, String) {
    let cookie =
        Cookie::build((name, value)).path(format!("{}/", app.web.prefix())).http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.secure(app.web.url.as_ref().is_some_and(|url| url.scheme() == "https"));
    (header::SET_COOKIE, cookie.max_age(cookie::time::Duration::seconds(lifetime.as_secs())).to_string())
}
