//! The responses that replace a page: errors, notices and redirects to sign-in.

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;

use super::{Web, views};
use crate::fault::Fault;

/// The response that is sent instead of the requested page.
pub struct PageError(Box<Response>);

impl PageError {
    pub fn new(response: impl IntoResponse) -> Self {
        Self(Box::new(response.into_response()))
    }

    /// Refuses a form that was submitted. `text` says why, and what to do.
    pub fn refused(web: &Web, text: &str) -> Self {
        Self::notice(web, StatusCode::FORBIDDEN, "Nothing was done", text)
    }

    pub fn notice(web: &Web, status: StatusCode, title: &str, text: &str) -> Self {
        let layout = views::Layout { prefix: web.prefix().to_owned(), ..views::Layout::default() };
        Self::new((status, Html(views::Notice { layout, title, text }.render().unwrap_or_default())))
    }

    /// A page that the requester may not see gets the same answer as one that does not exist, so that names do not
    /// leak.
    pub fn not_found(web: &Web) -> Self {
        let text = "This page does not exist, or it belongs to a repository that you cannot read. A link in a \
                    comment lasts a week, and a run is kept for 30 days.";
        Self::notice(web, StatusCode::NOT_FOUND, "Page not found", text)
    }
}

impl From<Fault> for PageError {
    fn from(fault: Fault) -> Self {
        tracing::warn!(%fault, "cannot show a page");
        Self::new((
            StatusCode::SERVICE_UNAVAILABLE,
            "This page cannot be shown now. Try again in a minute. The server's log has the cause.",
        ))
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        *self.0
    }
}
