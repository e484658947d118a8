//! The responses that replace a page. Each is a redirect or a notice, which says what is wrong and has a link.

use std::str::FromStr;

use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::fault::Fault;

/// The response that is sent instead of the requested page.
pub struct PageError(Box<Response>);

/// A notice travels in its response's extensions, until `routes` renders it with the reader's navigation.
#[derive(Clone)]
pub struct Notice {
    pub title: &'static str,
    pub text: String,
    pub link: NoticeLink,
}

/// Where a notice's link leads.
#[derive(Clone, Copy, PartialEq)]
pub enum NoticeLink {
    FirstPage,
    SamePage,
    WithoutFilters,
    SignIn,
}

impl PageError {
    pub fn new(response: impl IntoResponse) -> Self {
        Self(Box::new(response.into_response()))
    }

    pub fn notice(status: StatusCode, title: &'static str, text: impl Into<String>, link: NoticeLink) -> Self {
        Self::new((status, axum::Extension(Notice { title, text: text.into(), link })))
    }

    /// Refuses a form that was submitted. `text` says why, and what to do.
    pub fn refused(text: &str) -> Self {
        Self::notice(StatusCode::FORBIDDEN, "Nothing was done", text, NoticeLink::SamePage)
    }

    /// A page that the requester may not see gets the same answer as one that does not exist, so that names do not
    /// leak.
    pub fn not_found() -> Self {
        let text = "This page does not exist, or it belongs to a repository that you cannot read. A link in a \
                    comment lasts a week, and a run is kept for 30 days.";
        Self::notice(StatusCode::NOT_FOUND, "Page not found", text, NoticeLink::FirstPage)
    }

    pub fn bad_address(status: StatusCode, text: impl Into<String>) -> Self {
        Self::notice(status, "Something in this address is wrong", text, NoticeLink::WithoutFilters)
    }
}

/// Parses a parameter of the address. An empty one counts as missing. `expected` ends the sentence "It must be …".
pub fn parameter<T: FromStr>(name: &str, text: &str, expected: &str) -> Result<Option<T>, PageError> {
    let wrong = |_| {
        PageError::bad_address(
            StatusCode::BAD_REQUEST,
            format!("Its “{name}” is “{text:.80}”, and must be {expected}."),
        )
    };
    Some(text.trim()).filter(|text| !text.is_empty()).map(|text| text.parse().map_err(wrong)).transpose()
}

impl From<Fault> for PageError {
    fn from(fault: Fault) -> Self {
        tracing::warn!(%fault, "cannot show a page");
        let text = "The server could not ask the forge, its database or its storage. Try again in a minute. If that does \
                    not help, an operator finds the cause in the server's log.";
        Self::notice(StatusCode::SERVICE_UNAVAILABLE, "This page cannot be shown now", text, NoticeLink::SamePage)
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        *self.0
    }
}
