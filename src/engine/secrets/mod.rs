//! A run's sensitive values: finding them, and keeping them out of all that is shown.
//!
//! The engines' own masks leak. A provider copies a secret to an attribute that is not marked, an error quotes it, and
//! `terraform_remote_state` drops the mark of a lower layer's output. So plangate collects the values themselves.

mod code;
pub(super) mod collect;
mod diagnostics;
mod json;
mod lower_layers;
mod masks;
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
    masks::Masks,
    redactor::Redactor,
    state::{Outputs, PlannedMasks, REMOTE_STATE, ShownState, StateSecrets},
};

pub(super) const FILE: &str = "secrets.json";
/// Of a longer value only this much is looked for in base64 and in a URL, since each form takes memory.
const LONGEST_ENCODED: usize = 8 << 10;
/// A shorter part of a root's own output is taken for an ordinary value that only travels with a secret.
const SHORTEST_IN_AN_OUTPUT: usize = 16;
/// The encodings of a shorter value turn up in other text by chance.
const SHORTEST_ENCODED: usize = 8;
/// How deep JSON texts are followed that lie inside JSON texts.
const DEEPEST: usize = 128;

/// Each line of each value, in every form that it is known to be printed in.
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
                    .filter(|form| is_worth_masking(form)),
            );
        }
        // The values files for checks have an escape of their own for each control character.
        let with_controls =
            value.split('\n').filter(|line| line.contains(char::is_control) && is_worth_masking(line.trim()));
        self.0.extend(with_controls.map(values::escaped));
        if value.len() >= SHORTEST_ENCODED && is_worth_masking(value) {
            self.0.extend(encodings(&value[..value.floor_char_boundary(LONGEST_ENCODED)]));
        }
        // The engines print a JSON text as its parts.
        if value.trim_start().starts_with(['{', '['])
            && let Ok(document) = serde_json::from_str::<&RawValue>(value)
        {
            self.insert_json(document, depth);
        }
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Keeps the secrets of a root's own sensitive `output` that are to be masked. The engines demand the mark on a whole
    /// resource that has one secret, and the plan must still show that resource's size and name.
    pub(super) fn of_own_output(mut self, output: &RawValue) -> Self {
        if output.get().starts_with(['{', '[']) {
            self.0.retain(|secret| secret.len() >= SHORTEST_IN_AN_OUTPUT);
        }
        self
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// They travel with the plan, for its checks and its apply.
    pub(super) fn save(&self, workdir: &Workdir) -> io::Result<()> {
        workdir.write(&workdir.saved().join(FILE), &serde_json::to_vec(self)?)
    }

    pub(super) fn load(workdir: &Workdir) -> io::Result<Self> {
        Ok(serde_json::from_slice(&workdir.read(&workdir.saved().join(FILE))?)?)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(values: I) -> Self {
        let mut secrets = Self::default();
        values.into_iter().for_each(|value| secrets.insert(value.as_ref()));
        secrets
    }
}

/// In a URL, and in base64. That takes three bytes at a time, so a value inside a longer text has three forms there.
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

/// To mask a brace or every `true` would hide nothing, and would show which of the two a secret is.
fn is_worth_masking(form: &str) -> bool {
    !matches!(form, "true" | "false" | "null") && form.chars().any(|c| !"{}[](),-\"' ".contains(c))
}
