//! Reading a YAML file into a type, with errors that give file, line and cause.

use std::{borrow::Cow, fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, de::DeserializeOwned};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

const MAX_BYTES: usize = 16 << 20;
const MAX_NODES: usize = MAX_BYTES / 8;

/// A value, with the line on which it is used.
#[derive(Deserialize)]
#[serde(from = "serde_saphyr::Spanned<T>")]
pub struct Spanned<T> {
    pub value: T,
    pub line: u64,
}

impl<T> From<serde_saphyr::Spanned<T>> for Spanned<T> {
    fn from(found: serde_saphyr::Spanned<T>) -> Self {
        Self { line: found.referenced.line(), value: found.value }
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// An error in a file that is valid YAML, with the line that it is on.
pub struct LineError {
    pub line: u64,
    pub cause: String,
}

impl LineError {
    pub fn at<T>(value: &Spanned<T>, cause: String) -> Self {
        Self { line: value.line, cause }
    }

    pub fn check<T, R>(value: &Spanned<T>, resolve: impl FnOnce(&T) -> Result<R, String>) -> Result<R, Self> {
        resolve(&value.value).map_err(|cause| Self::at(value, cause))
    }

    pub fn in_file(self, name: &str) -> anyhow::Error {
        anyhow!("{name}:{}: {}", self.line, self.cause)
    }
}

pub fn load<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    parse(&path.display().to_string(), &read(path)?)
}

/// Reads at most one byte more than the size limit, which is enough for [`parse`] to refuse the file.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> anyhow::Result<T> {
    ensure!(bytes.len() <= MAX_BYTES, "{name} is larger than the limit of 16 MiB");
    // Errors get no snippet, because it would quote the nearby lines, and one of those may hold a secret.
    let options = serde_saphyr::options! {
        with_snippet: false,
        // Generated files have thousands of aliases to one anchor, so only the size after expansion is limited.
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: MAX_BYTES,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_aliases: MAX_NODES,
            max_merge_keys: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_reader_with_options(bytes, options).map_err(|error| match error.location() {
        _ if error.budget_breach().is_some() => {
            anyhow!("{name} is past the limit of 16 MiB once its aliases are expanded, or nested too deeply")
        }
        Some(at) => {
            anyhow!("{name}:{}: {}", at.line(), reworded(&UserMessageFormatter.format_message(&error)))
        }
        None => anyhow!("{name}: {error}"),
    })
}

/// Rewords those of the parser's messages that do not tell the file's author what to do.
fn reworded(message: &str) -> String {
    match message {
        "invalid boolean" => "wrong type: write true or false",
        "invalid i64" => "wrong type: write a whole number",
        "invalid u64" | "invalid usize" => "wrong type: write a whole number that is not negative",
        "invalid floating point" => "wrong type: write a plain number, with no unit",
        _ if message.ends_with("expected a nonzero usize") => {
            "expected a nonzero number: write 1 or more, or remove the key"
        }
        "expected string scalar" => "wrong type: expected a string, and found a list or a map",
        "expected sequence start" => "wrong type: expected a list, as in [a, b], or with a `-` before each item",
        "expected mapping start" => "wrong type: expected a map of keys and values",
        "null is not allowed here" => "the value is missing: write one, or remove the key",
        "reference to unknown value" => {
            "the alias has no anchor above it: add the anchor, or put quotes around a text that starts with `*`"
        }
        _ => return with_suggestion(message),
    }
    .to_owned()
}

/// For an unknown key, serde lists every valid key. If one of them is close to the typo, this suggests only that key.
fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = if message.starts_with("unknown ") { quoted.next() } else { None };
    // Of two keys that are equally close, the one that starts with what was typed is the likelier.
    let rank = |typed: &str, key: &str| (strsim::damerau_levenshtein(typed, key), !key.starts_with(typed));
    let closest = typed.and_then(|typed| quoted.map(|key| (rank(&typed.to_lowercase(), key), key)).min());
    match closest.zip(message.split_once(", expected")) {
        Some((((..=2, _), key), (start, _))) => format!("{start}: did you mean `{key}`?"),
        _ => message.to_owned(),
    }
}
