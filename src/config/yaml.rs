//! Reading a YAML file into a type, with errors that give file, line and cause.

use std::{borrow::Cow, fs::File, io::Read, marker::PhantomData, path::Path};

use anyhow::{Context, anyhow, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize,
    de::{DeserializeOwned, DeserializeSeed},
};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use super::yaml_text;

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

    pub fn check_optional<T, R>(
        value: &Option<Spanned<T>>,
        resolve: impl FnOnce(&T) -> Result<R, String>,
    ) -> Result<Option<R>, Self> {
        value.as_ref().map(|value| Self::check(value, resolve)).transpose()
    }

    pub fn check_each<T, R>(values: &[Spanned<T>], resolve: impl Fn(&T) -> Result<R, String>) -> Result<Vec<R>, Self> {
        values.iter().map(|value| Self::check(value, &resolve)).collect()
    }

    pub fn in_file(self, name: &str) -> anyhow::Error {
        anyhow!("{name}:{}: {}", self.line, self.cause)
    }
}

/// Reads at most one byte more than the size limit, which is enough for [`parse`] to refuse the file.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> anyhow::Result<T> {
    parse_with(name, bytes, PhantomData::<T>)
}

pub fn text(name: &str, bytes: &[u8]) -> anyhow::Result<String> {
    ensure!(bytes.len() <= MAX_BYTES, "{name} is larger than the limit of 16 MiB");
    yaml_text::decode(bytes).map_err(|error| error.in_file(name))
}

pub fn parse_with<T>(
    name: &str,
    bytes: &[u8],
    seed: impl for<'de> DeserializeSeed<'de, Value = T>,
) -> anyhow::Result<T> {
    let text = text(name, bytes)?;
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
    let parsed =
        serde_saphyr::with_deserializer_from_str_with_options(&text, options, |parser| seed.deserialize(parser));
    parsed.map_err(|error| match error.location() {
        _ if error.budget_breach().is_some() => {
            anyhow!("{name} is past the limit of 16 MiB once its aliases are expanded, or nested too deeply")
        }
        Some(at) => located(&text, at.line(), &UserMessageFormatter.format_message(&error)).in_file(name),
        None => anyhow!("{name}: {error}"),
    })
}

/// The parser reports a tab at the value before it, which may be on an earlier line.
fn located(text: &str, line: u64, message: &str) -> LineError {
    let is_about_a_tab = message.contains("found a tab") || message.starts_with("tab");
    match (1..).zip(text.lines()).find(|(number, text)| is_about_a_tab && *number >= line && text.contains('\t')) {
        Some((line, _)) => LineError {
            line,
            cause: "this line has a tab where YAML allows only spaces: indent it with spaces".to_owned(),
        },
        None => LineError { line, cause: reworded(message) },
    }
}

/// Rewords those of the parser's messages that do not tell the file's author what to do.
fn reworded(message: &str) -> String {
    match message {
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
