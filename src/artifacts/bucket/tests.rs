use std::sync::Mutex;

use axum::{Json, Router, extract::State};
use http::{StatusCode, request::Parts};
use object_store::ObjectStoreExt;
use serde_json::json;
use tokio::net::TcpListener;

use super::*;

/// Each request's address, `Authorization` header and body.
type Requests = Arc<Mutex<Vec<[String; 3]>>>;

/// Stands in for a proxy, for a bucket that has no files, and for Google's two token services.
async fn start_fake_cloud() -> (String, Requests) {
    async fn answer(State(all): State<Requests>, request: Parts, body: String) -> impl axum::response::IntoResponse {
        let authorization = request.headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let is_expired = body.contains("subject_token=expired");
        all.lock().unwrap().push([request.uri.to_string(), authorization.to_owned(), body]);
        match request.uri.path() {
            "/token" if is_expired => Err(StatusCode::BAD_REQUEST),
            "/token" => Ok(Json(json!({
                "access_token": "federated",
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
                "token_type": "Bearer",
                "expires_in": 3600,
            }))),
            path if path.ends_with(":generateAccessToken") => {
                Ok(Json(json!({ "accessToken": "impersonated", "expireTime": "2999-01-01T00:00:00Z" })))
            }
            _ => Err(StatusCode::NOT_FOUND),
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let requests = Requests::default();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(requests.clone())).into_future());
    (url, requests)
}

fn variables(all: &[(&str, &str)]) -> Variables {
    all.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

fn open(url: &str, settings: &[(&str, &str)]) -> anyhow::Result<Bucket> {
    let own = variables(settings).into_iter().map(|(name, value)| (format!("{OWN_SETTINGS_PREFIX}{name}"), value));
    connect(&url.parse().unwrap(), &own.collect())
}

async fn read_from(bucket: &Bucket) -> object_store::Error {
    bucket.get(&"file".into()).await.unwrap_err()
}

#[tokio::test]
async fn every_cloud_takes_its_proxy_and_its_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let s3 = [("AWS_ENDPOINT", &*endpoint), ("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")];
    let gcs = [("GOOGLE_BASE_URL", &*endpoint), ("GOOGLE_BEARER_TOKEN", "dummy")];
    let azure = [("AZURE_ENDPOINT", &*endpoint), ("AZURE_STORAGE_ACCOUNT_NAME", "a"), ("AZURE_STORAGE_TOKEN", "dummy")];
    for (url, cloud, login) in [("s3://b", "AWS", &s3[..]), ("gs://b", "GOOGLE", &gcs), ("az://b", "AZURE", &azure)] {
        let with = |name: &str, value: &str| open(url, &[login, &[(&format!("{cloud}_{name}"), value)]].concat());
        let (proxy, requests) = start_fake_cloud().await;
        read_from(&with("PROXY_URL", &proxy).unwrap()).await;
        assert!(requests.lock().unwrap()[0][0].starts_with(&endpoint), "{url}");

        let late = read_from(&with("TIMEOUT", "10ms").unwrap()).await;
        assert!(format!("{late:?}").contains("Timeout"), "{late:?}");
        for (name, value) in [("TIMEOUT", "60"), ("PROXY_URL", "/")] {
            assert_eq!(with(name, value).unwrap_err().to_string(), format!("check PLANGATE_BUCKET_{cloud}_{name}"));
        }
    }
}

#[tokio::test]
async fn federated_credentials_are_exchanged_once_and_again_after_a_refusal() {
    let ((google, requests), dir) = (start_fake_cloud().await, tempfile::tempdir().unwrap());
    let file = dir.path().join("account.json");
    let token = dir.path().join("token");
    let mut account = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{google}/token"),
        "service_account_impersonation_url": format!("{google}/v1/projects/-/serviceAccounts/a:generateAccessToken"),
        "credential_source": { "file": token },
    });
    let open_with = |account: &serde_json::Value| {
        std::fs::write(&file, account.to_string()).unwrap();
        open("gs://b", &[("GOOGLE_BASE_URL", &google), ("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap())])
    };
    let bucket = open_with(&account).unwrap();
    std::fs::write(&token, "expired").unwrap();
    assert!(read_from(&bucket).await.to_string().contains("cannot get an access token from Google"));

    std::fs::write(&token, "renewed").unwrap();
    for _ in 0..2 {
        assert!(matches!(read_from(&bucket).await, object_store::Error::NotFound { .. }));
    }
    let requests = requests.lock().unwrap();
    assert!(requests[1][2].contains("subject_token=renewed"));
    let bearers: Vec<_> = requests.iter().map(|[_, authorization, _]| authorization).collect();
    assert_eq!(bearers, ["", "", "Bearer federated", "Bearer impersonated", "Bearer impersonated"]);

    account["credential_source"] = json!({ "executable": { "command": "/bin/true" } });
    assert!(format!("{:#}", open_with(&account).unwrap_err()).contains("write the token to a file"));
}

#[test]
fn the_files_of_the_buckets_own_credentials_are_private_unless_runs_sign_in_with_them_too() {
    let dir = tempfile::tempdir().unwrap();
    let [account, token, shared] = ["account", "token", "shared"].map(|name| dir.path().join(name));
    for file in [&account, &token, &shared] {
        std::fs::write(file, json!({ "credential_source": { "file": token } }).to_string()).unwrap();
    }
    std::fs::write(&shared, "").unwrap();
    let server = variables(&[
        ("PLANGATE_BUCKET_GOOGLE_APPLICATION_CREDENTIALS", account.to_str().unwrap()),
        ("PLANGATE_BUCKET_AWS_WEB_IDENTITY_TOKEN_FILE", shared.to_str().unwrap()),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", shared.to_str().unwrap()),
    ]);
    assert_eq!(private_files_in(&server), [account, token]);
}
