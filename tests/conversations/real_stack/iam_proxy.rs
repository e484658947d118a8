//! A proxy in front of moto that does IAM's job, and records who has called what.
//!
//! moto gives any role to any token. Here each role trusts one subject, the role `plan` may only read, and a key that no
//! role has given out may do nothing. The signatures of tokens are tested in `credentials.rs`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Request, StatusCode, header, request::Parts},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use tokio::runtime::Runtime;

use super::{moto, repository::ENVIRONMENTS};
use crate::support::{Answer, listen, send};

pub struct IamProxy {
    pub url: String,
    iam: Arc<Iam>,
    _server: Runtime,
}

struct Iam {
    repository: String,
    sessions_by_key: Mutex<BTreeMap<String, Session>>,
    calls: Mutex<Vec<Call>>,
    denials: Mutex<Vec<String>>,
}

/// A role that one of the bot's runs has assumed.
#[derive(Clone, Debug)]
pub struct Session {
    /// The role's name in its account, which is `plan` or `apply`.
    pub role: &'static str,
    pub root: String,
    pub run: String,
}

#[derive(Debug)]
pub struct Call {
    pub session: Session,
    /// The name of an action, such as `CreateVpc`, or for S3 the method and the path.
    pub action: String,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    directory: String,
    run: serde_json::Value,
}

impl IamProxy {
    /// `repository` is the one whose tokens the roles trust.
    pub fn start(repository: String) -> Self {
        let iam = Arc::new(Iam {
            repository,
            sessions_by_key: Mutex::default(),
            calls: Mutex::default(),
            denials: Mutex::default(),
        });
        let (server, listener) = listen();
        let url = format!("http://{}", listener.local_addr().unwrap());
        server.spawn(axum::serve(listener, Router::new().fallback(answer).with_state(iam.clone())).into_future());
        Self { url, iam, _server: server }
    }

    /// Returns the calls that have been allowed since the last time, oldest first. No call may have been denied.
    #[track_caller]
    pub fn take_calls(&self) -> Vec<Call> {
        assert_eq!(*self.iam.denials.lock().unwrap(), [""; 0], "the bot has tried what its role does not allow");
        std::mem::take(&mut self.iam.calls.lock().unwrap())
    }
}

impl Call {
    pub fn is_write(&self) -> bool {
        !["Describe", "Get", "List", "GET ", "HEAD "].iter().any(|start| self.action.starts_with(start))
    }

    /// The stack has no S3 resources, so only a backend calls S3.
    pub fn is_for_the_state(&self) -> bool {
        self.action.contains("/shop-state-")
    }
}

async fn answer(State(iam): State<Arc<Iam>>, request: Parts, body: Bytes) -> (StatusCode, HeaderMap, String) {
    tokio::task::spawn_blocking(move || match iam.handle(&request, &body) {
        Ok(Answer { status, headers, body }) => (status.try_into().unwrap(), headers, body),
        Err(denial) => {
            let error = format!("<Error><Code>AccessDenied</Code><Message>{denial}</Message></Error>");
            iam.denials.lock().unwrap().push(denial);
            (StatusCode::FORBIDDEN, HeaderMap::new(), error)
        }
    })
    .await
    .unwrap()
}

impl Iam {
    fn handle(&self, request: &Parts, body: &[u8]) -> Result<Answer, String> {
        let text_of = |name: &str| request.headers.get(name).map(|value| value.to_str().unwrap());
        let form: BTreeMap<_, _> = url::form_urlencoded::parse(body).into_owned().collect();
        let target = text_of("x-amz-target").and_then(|target| target.rsplit('.').next());
        let action = target.or(form.get("Action").map(String::as_str));
        let action = action.map_or_else(|| format!("{} {}", request.method, request.uri), str::to_owned);

        if action == "AssumeRoleWithWebIdentity" {
            let session = self.check_trust(&form["RoleArn"], &form["WebIdentityToken"])?;
            let answer = pass_to_moto(request, body);
            let key = moto::sorted_texts_of("AccessKeyId", &answer.body).remove(0);
            self.sessions_by_key.lock().unwrap().insert(key, session);
            return Ok(answer);
        }
        let key = text_of("authorization").and_then(|text| text.split_once("Credential=")?.1.split('/').next());
        let session = key.and_then(|key| self.sessions_by_key.lock().unwrap().get(key).cloned());
        let call = Call { session: session.ok_or(format!("{action} has come without a role"))?, action };
        if call.is_write() && call.session.role != "apply" {
            return Err(format!("the role may only read: {call:?}"));
        }
        self.calls.lock().unwrap().push(call);
        Ok(pass_to_moto(request, body))
    }

    fn check_trust(&self, role_arn: &str, token: &str) -> Result<Session, String> {
        let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
        let Claims { sub, directory, run } = serde_json::from_slice(&payload).unwrap();
        let trusts = |role: &&str| {
            ENVIRONMENTS.iter().any(|environment| {
                role_arn == format!("arn:aws:iam::{}:role/{role}", environment.account)
                    && sub == format!("repo:{}:environment:{}:phase:{role}", self.repository, environment.name)
            })
        };
        let role = ["plan", "apply"].into_iter().find(trusts).ok_or(format!("{role_arn} does not trust {sub}"))?;
        Ok(Session { role, root: directory, run: run.to_string() })
    }
}

fn pass_to_moto(request: &Parts, body: &[u8]) -> Answer {
    let mut passed = Request::builder().method(&request.method).uri(format!("{}{}", moto::url(), request.uri));
    for (name, value) in &request.headers {
        // The client that passes the request on sets these for its own connection.
        if ![header::HOST, header::CONTENT_LENGTH, header::ACCEPT_ENCODING].contains(name) {
            passed = passed.header(name, value);
        }
    }
    send(passed, body.to_vec())
}
