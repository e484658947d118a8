//! HTTP requests to the identity provider, which is a forge or an OpenID Connect provider.

use std::time::Duration;

use http::{Response, header::ACCEPT};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::fault::Fault;

const TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the answer, whatever its status.
pub async fn send(request: reqwest::RequestBuilder) -> Result<Response<Vec<u8>>, Fault> {
    let unreachable =
        |error: reqwest::Error| Fault::outage(format!("cannot reach the identity provider: {}", error.without_url()));
    let received = request.timeout(TIMEOUT).send().await.map_err(unreachable)?;
    let mut response = Response::new(Vec::new());
    *response.status_mut() = received.status();
    *response.headers_mut() = received.headers().clone();
    *response.body_mut() = received.bytes().await.map_err(unreachable)?.into();
    Ok(response)
}

pub async fn fetch<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, Fault> {
    let response = send(request.header(ACCEPT, "application/json")).await?;
    serde_json::from_slice(response.body()).map_err(|_| {
        let response_body = serde_json::from_slice::<Value>(response.body()).unwrap_or_default();
        let cause =
            response_body["error_description"].as_str().or(response_body["error"].as_str()).unwrap_or("no reason");
        refusal(&format!("answered {}", response.status()), cause)
    })
}

/// `outcome` says what the provider did, and `cause` is the provider's own message.
pub fn refusal(outcome: &str, cause: &str) -> Fault {
    Fault::Broken(format!(
        "the identity provider {outcome} ({cause:.200}): check the client's id, secret and redirect address"
    ))
}
