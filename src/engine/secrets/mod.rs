//! A run's sensitive values: finding them, and keeping them out of everything that is shown.
//!
//! The engines' own redaction leaks. A provider copies a secret to an attribute that is not marked, an error quotes it,
//! and `terraform_remote_state` drops the mark of a lower layer's output. So plangate collects the values themselves.
//!
//! [`collect`] gathers them from the [`code`], the [`state`] and the [`lower_layers`]. The [`redactor`] then removes
//! them from a run's output, with the [`matcher`] for known values and [`diagnostics`] for values that errors compute.

mod code;
pub(super) mod collect;
mod diagnostics;
mod json;
mod lower_layers;
mod matcher;
mod redactor;
mod state;

use std::{collections::BTreeSet, io};

use base64::{Engine as _, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Workdir, inputs::values};

pub(super) use self::{
    collect::Coverage,
    lower_layers::RemoteState,
    matcher::SecretMatcher,
    redactor::Redactor,
    state::{Outputs, PlannedSensitivity, REMOTE_STATE, ShownState, StateSecrets, parameter_in},
};

pub(super) const FILE: &str = "secrets.json";
/// Only this many bytes of a value are searched for in base64 and in URL encoding, because each form takes memory.
const MAX_ENCODED_BYTES: usize = 8 << 10;
/// A shorter part of a root's own output is assumed to be an ordinary value that is only stored beside a secret.
const MIN_OUTPUT_PART_BYTES: usize = 16;
/// The encodings of a shorter value would turn up in other text by chance.
const MIN_ENCODED_BYTES: usize = 8;
/// How deeply JSON is followed, including JSON texts inside JSON strings.
const MAX_DEPTH: usize = 128;

/// A set of secrets. It holds each line of each value, in every form in which the line is known to be printed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn insert(&mut self, value: &str) {
        self.insert_nested(value, 0);
    }

    fn insert_nested(&mut self, value: &str, depth: usize) {
        for line in value.lines().map(str::trim) {
            let quoted = serde_json::Value::from(line).to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            // Go's JSON and HCL's strings each have escapes of their own.
            let in_json = escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
            let in_hcl = escaped.replace("${", "$${").replace("%{", "%%{");
            self.0.extend(
                [line.to_owned(), escaped.to_owned(), in_json, in_hcl]
                    .into_iter()
                    .filter(|form| is_worth_redacting(form)),
            );
        }
        // The values files that plangate writes for checks escape control characters in yet another way.
        let with_controls =
            value.split('\n').filter(|line| line.contains(char::is_control) && is_worth_redacting(line.trim()));
        self.0.extend(with_controls.map(values::escaped));
        if value.len() >= MIN_ENCODED_BYTES && is_worth_redacting(value) {
            self.0.extend(encodings(&value[..value.floor_char_boundary(MAX_ENCODED_BYTES)]));
        }
        // The engines print a string of JSON as a structure, so its parts are secrets too.
        if value.trim_start().starts_with(['{', '['])
            && let Ok(document) = serde_json::from_str::<&RawValue>(value)
        {
            self.insert_json(document, depth);
        }
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Adds the sensitive parts of the root's own `output`, except the short values inside a list or an object. The
    /// engines demand the mark on a whole resource that has one secret, and the plan must still show that resource's
    /// size and name.
    pub(super) fn insert_own_output(&mut self, output: &RawValue, sensitivity: &serde_json::Value) {
        let mut found = Self::default();
        found.insert_sensitive(output, sensitivity);
        if output.get().starts_with(['{', '[']) {
            found.0.retain(|secret| secret.len() >= MIN_OUTPUT_PART_BYTES);
        }
        self.extend(found);
    }

    /// Saves the secrets with the plan, for its checks and its apply.
    pub(super) fn save(&self, workdir: &Workdir) -> io::Result<()> {
        workdir.write_json(&workdir.saved().join(FILE), self)
    }

    pub(super) fn load(workdir: &Workdir) -> io::Result<Self> {
        workdir.read_json(&workdir.saved().join(FILE))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(values: I) -> Self {
        let mut secrets = Self::default();
        values.into_iter().for_each(|value| secrets.insert(value.as_ref()));
        secrets
    }
}

/// Returns the value in URL encoding and in base64. Base64 encodes three bytes at a time, so a value inside a longer
/// text has three possible forms.
fn encodings(value: &str) -> impl Iterator<Item = String> {
    const ESCAPED: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let in_a_path = utf8_percent_encode(value, &ESCAPED).to_string();
    let in_a_query = in_a_path.replace("%20", "+");
    let whole_groups =
        (0..3).filter_map(|skipped| value.as_bytes().get(skipped..skipped + (value.len() - skipped) / 3 * 3));
    let in_base64 =
        [value.as_bytes()].into_iter().chain(whole_groups).map(|bytes| BASE64_STANDARD_NO_PAD.encode(bytes));
    in_base64.chain([in_a_path, in_a_query])
}

/// Redacting a brace would hide nothing, and redacting every `true` would reveal that a secret boolean is true.
fn is_worth_redacting(form: &str) -> bool {
    !matches!(form, "true" | "false" | "null") && form.chars().any(|c| !"{}[](),-\"' ".contains(c))
}
