//! Sessions and their cookies: starting a sign-in, its callback, and signing out.

use std::sync::Arc;

use axum::{
    Form,
    extract::{Query, State},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite};
use http::{HeaderMap, HeaderName, Method, StatusCode, header, request::Parts};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Web,
    access::{Requester, SHOWN_HEADER},
    error::{NoticeLink, PageError},
    oauth::{OAuthFlow, SignInAttempt, random_text},
    password,
};
use crate::{
    app::App,
    domain::pull::{SignIn, Viewer, Visibility},
    fault::Fault,
};

const SESSION_COOKIE: &str = "plangate_session";
const ATTEMPT_COOKIE: &str = "plangate_attempt";
const ATTEMPT_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// After signing out, the browser keeps a cookie that opens nothing. Without it the next page would go to the forge,
/// which signs the same person in again without asking.
const SIGNED_OUT_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

pub type SetCookie = (HeaderName, String);

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    /// The session's row in the database. With the one password there is none, since each request has the password.
    pub id: Option<String>,
    pub viewer: Viewer,
}

#[derive(Deserialize)]
pub struct SignInQuery {
    /// A route of this server, without the path prefix.
    #[serde(default)]
    back_to: String,
}

#[derive(Deserialize)]
pub struct CallbackQuery {
    code: Option<String>,
    state: Option<String>,
}

#[derive(Deserialize)]
pub struct SignOutForm {
    token: String,
}

/// Returns the session of the request's cookie, unless it has ended.
pub async fn from_cookie(app: &App, headers: &HeaderMap) -> Result<Option<Session>, Fault> {
    let session =
        read_cookie(&app.web, headers, SESSION_COOKIE).filter(|session| matches_sign_in_method(&app.web, session));
    match session.as_ref().and_then(|session| session.id.as_ref()) {
        Some(id) if app.store.has_session(id).await? => Ok(session),
        _ => Ok(None),
    }
}

/// Returns false for a session that began before the server's sign-in method was changed.
fn matches_sign_in_method(web: &Web, session: &Session) -> bool {
    matches!(
        (&web.sign_in, &session.viewer.visibility),
        (Some(SignIn::Forge(..)), Visibility::AsOnForge { .. }) | (Some(SignIn::Oidc(..)), Visibility::Everything)
    )
}

/// The answer to a request without a session. Only a first visit goes straight to the identity provider.
pub async fn ask_to_sign_in(app: &App, request: &Parts) -> PageError {
    if let Some(SignIn::Basic { .. }) = app.web.sign_in {
        return password::challenge();
    }
    let ended = |text| PageError::notice(StatusCode::UNAUTHORIZED, "You are signed out", text, NoticeLink::SignIn);
    if request.method != Method::GET {
        return ended("Your session has ended, so nothing was done.");
    }
    if request.headers.contains_key(SHOWN_HEADER) || cookies_named(&request.headers, SESSION_COOKIE).next().is_some() {
        return ended("Your session has ended.");
    }
    let route = request.uri.path_and_query().map_or("/", |route| route.as_str());
    redirect_to_provider(app, route).await.map_or_else(|error| error, PageError::new)
}

pub async fn sign_in(State(app): State<Arc<App>>, Query(query): Query<SignInQuery>) -> Result<Response, PageError> {
    redirect_to_provider(&app, &query.back_to).await
}

async fn redirect_to_provider(app: &App, route: &str) -> Result<Response, PageError> {
    let web = &app.web;
    // A browser takes `//host` and `/\host` for another site, and skips tabs and line breaks in them.
    let is_own = route
        .strip_prefix('/')
        .is_some_and(|rest| !rest.starts_with(['/', '\\']) && rest.bytes().all(|byte| byte.is_ascii_graphic()));
    let attempt = SignInAttempt::new(format!("{}{}", web.prefix(), if is_own { route } else { "/" }))?;
    let authorization_url = oauth_flow(app).await?.authorization_url(&attempt)?;
    let value = web.keys.encrypt_expiring(ATTEMPT_COOKIE, &attempt, ATTEMPT_LIFETIME)?;
    let cookie = set_cookie(web, ATTEMPT_COOKIE, value, ATTEMPT_LIFETIME);
    Ok(([cookie], Redirect::to(authorization_url.as_str())).into_response())
}

pub async fn callback(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(query): Query<CallbackQuery>,
) -> Result<impl IntoResponse, PageError> {
    let web = &app.web;
    let refused =
        |text: &str| PageError::notice(StatusCode::FORBIDDEN, "You are not signed in", text, NoticeLink::SignIn);
    let attempt = read_cookie::<SignInAttempt>(web, &headers, ATTEMPT_COOKIE)
        .filter(|attempt| Some(&attempt.state) == query.state.as_ref());
    let (attempt, code) = attempt
        .zip(query.code)
        .ok_or_else(|| refused("Signing in was refused, took too long, or was started in another tab."))?;
    let admitted = match oauth_flow(&app).await?.finish(&attempt, &code).await {
        Err(Fault::Broken(cause)) => return Err(refused(&format!("Tell an operator: {cause}."))),
        admitted => admitted?,
    };
    let (viewer, lifetime) = admitted.ok_or_else(|| {
        refused("This server does not let your account in. Ask an operator to add you to --web-oidc-allow.")
    })?;
    if let Some(earlier) = from_cookie(&app, &headers).await? {
        end(&app, &earlier).await?;
    }
    let id = random_text()?;
    app.store.begin_session(&id, Timestamp::now().checked_add(lifetime).map_err(Fault::broken)?).await?;
    let session = web.keys.encrypt_expiring(SESSION_COOKIE, &Session { id: Some(id), viewer }, lifetime)?;
    let cookies = [
        set_cookie(web, SESSION_COOKIE, session, lifetime),
        set_cookie(web, ATTEMPT_COOKIE, String::new(), SignedDuration::ZERO),
    ];
    Ok((AppendHeaders(cookies), Redirect::to(&attempt.back_to)))
}

pub async fn sign_out(requester: Requester, Form(form): Form<SignOutForm>) -> Result<impl IntoResponse, PageError> {
    end(&requester.app, requester.verify_form(&form.token)?).await?;
    let cookie = set_cookie(&requester.app.web, SESSION_COOKIE, "signed-out".to_owned(), SIGNED_OUT_LIFETIME);
    let text = "Your session has ended here. On a shared computer, also sign out where you have signed in.";
    Ok(([cookie], PageError::notice(StatusCode::OK, "You are signed out", text, NoticeLink::SignIn)))
}

/// Ends a session whose token the forge no longer takes.
pub async fn end_after_refusal(app: &App, session: &Session) -> PageError {
    let text = "The forge no longer accepts your sign-in. It has expired, or the application has been revoked.";
    let notice = |()| PageError::notice(StatusCode::UNAUTHORIZED, "Sign in again", text, NoticeLink::SignIn);
    end(app, session).await.map_or_else(PageError::from, notice)
}

async fn end(app: &App, session: &Session) -> Result<(), Fault> {
    let Some(id) = &session.id else { return Ok(()) };
    app.store.end_session(id).await
}

async fn oauth_flow(app: &App) -> Result<OAuthFlow<'_>, PageError> {
    OAuthFlow::new(&app.web, &app.forges).await?.ok_or_else(PageError::not_found)
}

pub fn read_cookie<T: DeserializeOwned>(web: &Web, headers: &HeaderMap, name: &str) -> Option<T> {
    cookies_named(headers, name).find_map(|cookie| web.keys.decrypt_unexpired(name, cookie.value()))
}

fn cookies_named<'a>(headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = Cookie<'a>> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(Cookie::split_parse).flatten().filter(move |cookie| cookie.name() == name)
}

pub fn set_cookie(web: &Web, name: &str, value: String, lifetime: SignedDuration) -> SetCookie {
    let cookie =
        Cookie::build((name, value)).path(format!("{}/", web.prefix())).http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.secure(web.url.as_ref().is_some_and(|url| url.scheme() == "https"));
    (header::SET_COOKIE, cookie.max_age(cookie::time::Duration::seconds(lifetime.as_secs())).to_string())
}
