//! Requests to the server that signs people in.

use std::time::Duration;

use http::{Response, header::ACCEPT};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::fault::Fault;

const DEADLINE: Duration = Duration::from_secs(20);

/// Returns the answer, whatever its status.
pub async fn send(request: reqwest::RequestBuilder) -> Result<Response<Vec<u8>>, Fault> {
    let unreachable = |error: reqwest::Error| {
        Fault::outage(format!("cannot reach the server that signs people in: {}", error.without_url()))
    };
    let received = request.timeout(DEADLINE).send().await.map_err(unreachable)?;
    let mut response = Response::new(Vec::new());
    *response.status_mut() = received.status();
    *response.headers_mut() = received.headers().clone();
    *response.body_mut() = received.bytes().await.map_err(unreachable)?.into();
    Ok(response)
}

pub async fn fetch<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, Fault> {
    let response = send(request.header(ACCEPT, "application/json")).await?;
    serde_json::from_slice(response.body()).map_err(|_| {
        let said = serde_json::from_slice::<Value>(response.body()).unwrap_or_default();
        let cause = said["error_description"].as_str().or(said["error"].as_str()).unwrap_or("no reason");
        refusal(&format!("answered {}", response.status()), cause)
    })
}

/// `outcome` says what that server did, and `cause` is in its own words.
pub fn refusal(outcome: &str, cause: &str) -> Fault {
    Fault::Broken(format!(
        "the server that signs people in {outcome} ({cause:.200}): check the client's id, secret and redirect address"
    ))
}
