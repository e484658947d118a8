//! A run's sensitive values: finding them, and keeping them out of all that is shown.
//!
//! The engines' own masks leak. A provider copies a secret to an attribute that is not marked, an error quotes it, and
//! `terraform_remote_state` drops the mark of a lower layer's output. So plangate collects the values themselves.

mod code;
pub(super) mod collect;
mod function_errors;
mod json;
mod lower_layers;
mod masks;
mod redactor;
mod state;

use std::{collections::BTreeSet, io};

use base64::{Engine as _, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(super) use self::{
    collect::Coverage,
    masks::Masks,
    redactor::Redactor,
    state::{Outputs, PlannedMasks, REMOTE_STATE, ShownState, StateSecrets},
};
use super::Workdir;

const FILE: &str = "secrets.json";
/// A longer value is not also looked for in base64 or as part of a URL, where it would be broken into lines.
const LONGEST_ENCODED: usize = 256;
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
            self.0
                .extend([line.to_owned(), escaped.to_owned(), in_json, in_hcl].into_iter().filter(|form| tells(form)));
        }
        if (SHORTEST_ENCODED..=LONGEST_ENCODED).contains(&value.len()) && tells(value) {
            self.0.insert(BASE64_STANDARD_NO_PAD.encode(value));
            self.0.insert(url::form_urlencoded::byte_serialize(value.as_bytes()).collect());
        }
        // The engines print a JSON text as its parts.
        if value.trim_start().starts_with(['{', '['])
            && let Ok(document) = serde_json::from_str::<&RawValue>(value)
        {
            self.insert_json(document, depth);
        }
    }

    pub(super) fn extend(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }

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

/// To mask a brace or every `true` would hide nothing, and would show which of the two a secret is.
fn tells(form: &str) -> bool {
    !matches!(form, "true" | "false" | "null") && form.chars().any(|c| !"{}[](),-\"' ".contains(c))
}
