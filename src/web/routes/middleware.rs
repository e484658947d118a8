//! What happens around every page: finding out who asks, turning notices into pages, and the security headers.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};

use crate::{
    app::App,
    fault::Fault,
    web::{
        Web, access,
        error::{Notice, NoticeLink, PageError},
        password,
        session::{self, Session, SetCookie},
        views::{Link, NoticePage, query_string},
    },
};

/// Pages load nothing from other origins, and a script that slipped into a page could not run.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                                       img-src 'self' data:; form-action 'self'; base-uri 'none'; \
                                       frame-ancestors 'none'";

/// Adds the requester's [`Session`] to the request's extensions, if they have one.
pub async fn identify_and_render_notices(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let (session, response) = match identify(&app, request.headers()).await {
        Ok(Some((session, cookie))) => {
            request.extensions_mut().insert(session.clone());
            (Some(session), (AppendHeaders(cookie), next.run(request).await).into_response())
        }
        Ok(None) => (None, next.run(request).await),
        Err(error) => (None, error.into_response()),
    };
    let mut response = explain_rejection(response);
    let Some(notice) = response.extensions_mut().remove::<Notice>() else { return response };
    let link = link_of(&app.web, notice.link, &method, &uri);
    let session = session.filter(|_| notice.link != NoticeLink::SignIn);
    let page = access::layout(&app.web, session.as_ref()).and_then(|layout| {
        askama::Template::render(&NoticePage { layout, title: notice.title, text: &notice.text, link })
            .map_err(Fault::broken)
    });
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    response.map(|_| Body::from(page.unwrap_or_else(|_| notice.title.to_owned())))
}

async fn identify(app: &App, headers: &HeaderMap) -> Result<Option<(Session, Option<SetCookie>)>, PageError> {
    match password::check(&app.web, headers)? {
        Some(known) => Ok(Some(known)),
        None => Ok(session::from_cookie(app, headers).await?.map(|session| (session, None))),
    }
}

/// The router refuses a request that it cannot parse with an empty answer or a parser's words. This gives it a notice.
fn explain_rejection(response: Response) -> Response {
    let is_a_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let error = match response.status() {
        status if !status.is_client_error() || is_a_page || response.extensions().get::<Notice>().is_some() => {
            return response;
        }
        status @ StatusCode::METHOD_NOT_ALLOWED => {
            let text = "This address cannot be used in this way. Open a page, and use its links and buttons.";
            PageError::notice(status, "Nothing was done", text, NoticeLink::FirstPage)
        }
        status => {
            PageError::bad_address(status, "A value in the address or the form is missing, repeated or not known.")
        }
    };
    error.into_response()
}

fn link_of(web: &Web, kind: NoticeLink, method: &Method, uri: &Uri) -> Option<Link> {
    let path = uri.path().replacen("/confirm/", "/pulls/", 1);
    // Only these routes answer a GET with a page.
    let page = match path.split('/').nth(1) {
        Some("pulls" | "queue" | "inventory") => &path,
        Some("runs") => path.trim_end_matches("/log"),
        Some("audit") => "/audit",
        _ => "/",
    };
    let token = access::link_token(uri).filter(|_| web.sign_in.is_none()).unwrap_or_default();
    let without_filters = format!("{page}{}", query_string(&[("t", &token)]));
    let is_a_page = method == Method::GET && (page == uri.path() || path.starts_with("/roots/"));
    let same = uri.path_and_query().filter(|_| is_a_page).map_or(without_filters.clone(), ToString::to_string);
    let (text, route) = match kind {
        NoticeLink::FirstPage if web.sign_in.is_none() => return None,
        NoticeLink::FirstPage => ("Go to the environments", "/".to_owned()),
        NoticeLink::SamePage => ("Open the page again", same),
        NoticeLink::WithoutFilters => ("Open the page without that", without_filters),
        NoticeLink::SignIn => ("Sign in", format!("/auth/sign-in{}", query_string(&[("back_to", &same)]))),
    };
    Some(Link::new(text, format!("{}{route}", web.prefix())))
}

pub async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // A page's URL may contain a link token.
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
