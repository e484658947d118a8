//! A blocking HTTP client, so that test bodies need no `await`.

use std::{fmt, time::Duration};

use http::Request;
use serde_json::Value;

pub struct Answer {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub body: String,
}

pub fn send(request: http::request::Builder, body: Vec<u8>) -> Answer {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).allow_non_standard_methods(true);
    let agent = config.max_redirects(0).timeout_global(Some(Duration::from_secs(60))).build().new_agent();
    let (head, mut body) = agent.run(request.body(body).unwrap()).unwrap().into_parts();
    Answer { status: head.status.as_u16(), headers: head.headers, body: body.read_to_string().unwrap() }
}

pub fn get(url: &str) -> Answer {
    send(Request::get(url), Vec::new())
}

/// A field of a forge's JSON that must be a string.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

impl Answer {
    /// The JSON body of an answer that must be a success. An empty body gives `null`.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.status < 300, "{self}");
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.status, self.body)
    }
}
