//! Reading a YAML file into a type, with errors that give file, line and cause.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

const SIZE_LIMIT: usize = 16 << 20;

pub fn load<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    parse(&path.display().to_string(), &bytes)
}

pub fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> anyhow::Result<T> {
    ensure!(bytes.len() <= SIZE_LIMIT, "{name} is larger than the limit of 16 MiB");
    // No snippet: it would quote the lines around the error, and one of them may hold a secret.
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_reader_with_options(bytes, options).map_err(|error| match error.location() {
        Some(at) => {
            anyhow!("{name}:{}: {}", at.line(), UserMessageFormatter.format_message(&error))
        }
        None => anyhow!("{name}: {error}"),
    })
}
