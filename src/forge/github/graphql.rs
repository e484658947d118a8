//! GitHub's GraphQL API, which reports most failures inside an answer with the status 200.

use octocrab::FromResponse;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::api::Api;
use crate::{fault::Fault, forge::client::MAX_PAGES};

/// What GitHub has answered. A field that does not exist, or that the token may not read, is null in `data`.
pub struct Response<T> {
    pub data: T,
    /// GitHub's message, if the token may not read some part of the answer.
    pub forbidden: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    nodes: Vec<Option<T>>,
    page_info: PageInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

/// octocrab's `GraphqlResponse` is not used, because its errors lack the `type` that tells an outage from a refusal.
#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    data: Value,
    #[serde(default)]
    errors: Vec<Error>,
}

#[derive(Deserialize)]
struct Error {
    #[serde(rename = "type")]
    kind: Option<String>,
    message: String,
    /// GitHub adds extensions to the errors that are about the query itself.
    extensions: Option<Value>,
}

impl<T> Response<T> {
    /// The data, for a caller that cannot use a partial answer. `remedy` says which permission to give the bot.
    pub fn complete(self, remedy: &str) -> Result<T, Fault> {
        match self.forbidden {
            None => Ok(self.data),
            Some(cause) => Err(Fault::Broken(format!("{cause}: {remedy}"))),
        }
    }
}

pub async fn query(api: &Api, query: &str, variables: &Value) -> Result<Response<Value>, Fault> {
    let response = api.octocrab._post("/graphql", Some(&json!({ "query": query, "variables": variables }))).await?;
    let headers = response.headers().clone();
    let envelope = Envelope::from_response(response).await?;
    if envelope.errors.iter().any(|error| matches!(error.kind.as_deref(), Some("RATE_LIMITED" | "RATE_LIMIT"))) {
        return Err(api.http.pause_for_rate_limit(&headers));
    }
    envelope.into_response()
}

/// Reads all pages of the list at `path`, which is a JSON pointer into the data. The query takes its cursor as `$after`.
/// The list is empty if a field on the way to the list is null.
pub async fn list<T: DeserializeOwned>(
    api: &Api,
    text: &str,
    mut variables: Value,
    path: &str,
) -> Result<Response<Vec<T>>, Fault> {
    let mut list = Response { data: Vec::new(), forbidden: None };
    for _ in 0..MAX_PAGES {
        let Response { data, forbidden } = query(api, text, &variables).await?;
        list.forbidden = list.forbidden.or(forbidden);
        let Some(Page { nodes, page_info }) = read::<Option<Page<T>>>(&data, path)? else { return Ok(list) };
        list.data.extend(nodes.into_iter().flatten());
        if !page_info.has_next_page {
            return Ok(list);
        }
        variables["after"] = page_info.end_cursor.into();
    }
    Err(Fault::Broken(format!("GitHub lists more than {MAX_PAGES} pages at {path}")))
}

/// The part of `data` at the JSON pointer `path`.
pub fn read<T: DeserializeOwned>(data: &Value, path: &str) -> Result<T, Fault> {
    T::deserialize(data.pointer(path).unwrap_or(&Value::Null))
        .map_err(|error| Fault::Broken(format!("GitHub's GraphQL answer cannot be read at {path}: {error}")))
}

impl Envelope {
    fn into_response(self) -> Result<Response<Value>, Fault> {
        let mut forbidden = None;
        for Error { kind, message, extensions } in self.errors {
            let cause = format!("GitHub answered a GraphQL query with {:?}", format!("{message:.300}"));
            match (kind.as_deref(), extensions) {
                (Some("NOT_FOUND"), _) if !self.data.is_null() => {}
                (Some("FORBIDDEN" | "INSUFFICIENT_SCOPES"), _) => forbidden = Some(cause),
                // A timeout, and "Something went wrong", have neither a type nor extensions.
                (Some("INTERNAL" | "SERVICE_UNAVAILABLE"), _) | (None, None) => return Err(Fault::outage(cause)),
                _ => return Err(Fault::Broken(cause)),
            }
        }
        if self.data.is_null() && forbidden.is_none() {
            return Err(Fault::outage("GitHub answered a GraphQL query with neither data nor an error"));
        }
        Ok(Response { data: self.data, forbidden })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_inside_a_200_is_never_taken_for_an_empty_answer() {
        let partial = json!({ "organization": null });
        for (data, mut error, expected) in [
            (&partial, json!({ "type": "NOT_FOUND" }), "answer"),
            (&partial, json!({ "type": "FORBIDDEN" }), "forbidden"),
            (&Value::Null, json!({ "type": "INSUFFICIENT_SCOPES" }), "forbidden"),
            (&partial, json!({ "type": "SERVICE_UNAVAILABLE" }), "outage"),
            (&partial, json!({}), "outage"),
            (&Value::Null, json!({}), "outage"),
            (&partial, json!({ "type": "MAX_NODE_LIMIT_EXCEEDED" }), "broken"),
            (&Value::Null, json!({ "extensions": { "code": "undefinedField" } }), "broken"),
        ] {
            error["message"] = json!("It did not work.");
            let envelope: Envelope = serde_json::from_value(json!({ "data": data, "errors": [error] })).unwrap();
            let outcome = match envelope.into_response() {
                Ok(Response { forbidden: None, .. }) => "answer",
                Ok(Response { forbidden: Some(_), .. }) => "forbidden",
                Err(Fault::Outage { .. }) => "outage",
                Err(Fault::Broken(_)) => "broken",
            };
            assert_eq!(outcome, expected, "{error}");
        }
    }
}
