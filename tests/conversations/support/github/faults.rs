//! The outages and rate limits that a test can inject.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Site, rest::Problem};

#[derive(Clone, Copy)]
pub enum Fault {
    /// Every request gets a 503, git's too, until the forge recovers.
    Outage,
    /// An outage of only the requests whose path contains this text.
    OutageOf(&'static str),
    /// The next new comment gets a 403 with `Retry-After`, and so does every request until that time is up.
    RateLimit { seconds: u64 },
    /// This many statuses are taken. Each further status starts a rate limit of a second, until the forge recovers.
    RateLimitAfter { statuses: usize },
    /// The next new comment lands, but a gateway answers 502.
    LostReply,
    /// The requests whose path contains this text get no answer until the forge recovers.
    Hang(&'static str),
    /// Like `Hang`, for the next such request only.
    HangOnce(&'static str),
    /// Every request to the API gets a 404, as with a token that has lost its access.
    NoAccess,
    /// Like `NoAccess`, for the next edit of a comment or an issue only.
    NoAccessForOneEdit,
    /// A firewall refuses the writes whose body contains this text.
    Firewall(&'static str),
}

#[derive(Default)]
pub struct Faults {
    pub current: Option<Fault>,
    pub failed_requests: usize,
    pub writes: usize,
    pub api_calls: Vec<String>,
    has_hung: bool,
    limited_until: Option<Instant>,
}

impl Faults {
    fn fault_for(&mut self, request: &Request) -> Option<Fault> {
        let path = request.uri().path();
        self.writes += usize::from(request.method() != Method::GET && path.starts_with("/api/v3"));
        if path.starts_with("/api/") {
            self.api_calls.push(format!("{} {path}", request.method()));
        }
        self.has_hung &= self.current.is_some();
        let is_new_comment = request.method() == Method::POST && path.ends_with("/comments");
        let limited_for = self.limited_until.and_then(|until| until.checked_duration_since(Instant::now()));
        let fault = match (self.current, limited_for) {
            (_, Some(time)) => Fault::RateLimit { seconds: time.as_secs() + 1 },
            (Some(Fault::Outage), _) => Fault::Outage,
            (Some(fault @ Fault::Firewall(_)), _) => return Some(fault),
            (Some(Fault::NoAccess), _) => path.starts_with("/api/").then_some(Fault::NoAccess)?,
            (Some(Fault::NoAccessForOneEdit), _) => self.current.take_if(|_| request.method() == Method::PATCH)?,
            (Some(fault @ Fault::Hang(part)), _) => path.contains(part).then_some(fault)?,
            (Some(fault @ Fault::HangOnce(part)), _) => {
                (path.contains(part) && !std::mem::replace(&mut self.has_hung, true)).then_some(fault)?
            }
            (Some(Fault::OutageOf(part)), _) => path.contains(part).then_some(Fault::Outage)?,
            (Some(Fault::RateLimitAfter { statuses }), _) if path.contains("/statuses/") => {
                if statuses > 0 {
                    self.current = Some(Fault::RateLimitAfter { statuses: statuses - 1 });
                    return None;
                }
                Fault::RateLimit { seconds: 1 }
            }
            (Some(Fault::RateLimitAfter { .. }), _) => return None,
            _ => self.current.take_if(|_| is_new_comment)?,
        };
        if let (Fault::RateLimit { seconds }, None) = (fault, limited_for) {
            self.limited_until = Some(Instant::now() + Duration::from_secs(seconds));
        }
        self.failed_requests += 1;
        Some(fault)
    }
}

pub async fn inject(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let fault = site.faults.lock().unwrap().fault_for(&request);
    match fault {
        None | Some(Fault::RateLimitAfter { .. }) => next.run(request).await,
        Some(Fault::Outage | Fault::OutageOf(_)) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Some(Fault::RateLimit { seconds }) => {
            ([(header::RETRY_AFTER, seconds.to_string())], Problem(StatusCode::FORBIDDEN, "Slow down")).into_response()
        }
        Some(Fault::NoAccess | Fault::NoAccessForOneEdit) => {
            Problem(StatusCode::NOT_FOUND, "Not Found").into_response()
        }
        Some(Fault::Hang(_) | Fault::HangOnce(_)) => {
            while site.faults.lock().unwrap().current.is_some() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Some(Fault::Firewall(word)) => {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            if head.uri.path().starts_with("/api/") && String::from_utf8_lossy(&body).contains(word) {
                return (StatusCode::FORBIDDEN, "<h1>Request blocked</h1>").into_response();
            }
            next.run(Request::from_parts(head, body.into())).await
        }
        Some(Fault::LostReply) => {
            next.run(request).await;
            StatusCode::BAD_GATEWAY.into_response()
        }
    }
}
