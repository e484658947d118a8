//! The LFS batch API, for downloads. Each repository has objects of its own.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use axum::{
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The text that git keeps in place of a file with this content.
pub fn lfs_pointer(content: &str) -> String {
    format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n", oid(content), content.len())
}

fn oid(content: &str) -> String {
    hex::encode(Sha256::digest(content))
}

/// The forge gives out `stored` for the pointer of `content`, which this returns. `repository` ends in `.git`.
pub fn store(folder: &Path, repository: &str, content: &str, stored: &str) -> String {
    let objects = objects_of(folder, repository);
    std::fs::create_dir_all(&objects).and_then(|()| std::fs::write(objects.join(oid(content)), stored)).unwrap();
    lfs_pointer(content)
}

fn objects_of(folder: &Path, repository: &str) -> PathBuf {
    folder.join("lfs").join(repository.trim_start_matches('/'))
}

/// `name` is what follows `info/lfs/objects/`. A download takes the same credentials as the batch request.
pub fn serve(folder: &Path, repository: &str, name: &str, request: &Parts, body: &[u8]) -> Response {
    let objects = objects_of(folder, repository);
    if name != "batch" {
        return std::fs::read(objects.join(name)).map_err(|_| StatusCode::NOT_FOUND).into_response();
    }
    let host = request.headers[header::HOST].to_str().unwrap();
    let answer = |wanted: &Value| match wanted["oid"].as_str().unwrap() {
        oid if objects.join(oid).exists() => {
            let href = format!("http://{host}{repository}/info/lfs/objects/{oid}");
            json!({ "oid": oid, "size": wanted["size"], "actions": { "download": { "href": href } } })
        }
        oid => json!({ "oid": oid, "size": wanted["size"], "error": { "code": 404, "message": "Not there" } }),
    };
    let asked: BTreeMap<String, Value> = serde_json::from_slice(body).unwrap();
    axum::Json(json!({ "objects": asked["objects"].as_array().unwrap().iter().map(answer).collect::<Vec<_>>() }))
        .into_response()
}
