//! Reading a root's backend settings from the record that `init` writes to `.terraform/terraform.tfstate`.

use std::{collections::BTreeMap, io, path::Path};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::terraform::{Backend, Setting},
    engine::Workdir,
};

#[derive(Deserialize)]
struct BackendFile {
    backend: Option<BackendEntry>,
}

#[derive(Deserialize)]
struct BackendEntry {
    #[serde(rename = "type")]
    kind: String,
    config: Value,
}

pub fn recorded(workdir: &Workdir, file: &Path) -> io::Result<Backend> {
    let record = match workdir.read_json::<BackendFile>(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Backend::default()),
        record => record?,
    };
    Ok(record.backend.map_or_else(Backend::default, |BackendEntry { kind, config }| from_json(kind, &config)))
}

pub fn from_json(kind: String, config: &Value) -> Backend {
    let mut settings = BTreeMap::new();
    flatten("", config, &mut settings);
    Backend { kind, settings }
}

fn flatten(name: &str, value: &Value, into: &mut BTreeMap<String, Setting>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (field, inner) in fields {
                flatten(format!("{name}.{field}").trim_start_matches('.'), inner, into);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| flatten(name, item, into)),
        Value::String(text) => _ = into.insert(name.to_owned(), Setting::Text(text.clone())),
        other => _ = into.insert(name.to_owned(), Setting::Text(other.to_string())),
    }
}
