//! Numbers, chains and signs records. A digest is taken of a record's canonical JSON (RFC 8785), so that a record still
//! verifies after another program has changed its spacing or the order of its fields.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{PublicKey, SigningKey, json::parse_object};
use crate::{
    domain::{
        base::Digest,
        records::{AuditRecord, Witness},
    },
    fault::Fault,
};

const PAYLOAD_TYPE: &str = "application/vnd.plangate.audit-record+json";
/// The fields that only a signed record has. The last two are not part of what is signed.
const PROOF_FIELDS: [&str; 4] = ["previous", "key", "digest", "signature"];

/// The last record so far, which the next one names. The default is the end of an empty trail.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChainEnd {
    pub number: i64,
    pub digest: Option<Digest>,
}

/// One line of the trail, as it was read back. Nothing in it is known to be true.
pub struct Record {
    pub number: i64,
    pub fields: Map<String, Value>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadSignature {
    #[error("was changed or added: its signature does not fit its content")]
    Wrong,
    #[error(
        "is signed with a key that was not given, whose id is {0:?}. If the server's key has been changed, add its \
         other public key with --key. Otherwise the record was changed or added"
    )]
    UnknownKey(String),
    #[error("has no signature: it was added, or written by a version of plangate that did not sign")]
    Missing,
}

#[derive(Serialize)]
struct Chained<'a> {
    #[serde(flatten)]
    record: &'a AuditRecord,
    number: i64,
    previous: Option<&'a Digest>,
    key: &'a str,
}

#[derive(Serialize)]
struct Signed<'a> {
    #[serde(flatten)]
    chained: Chained<'a>,
    digest: &'a Digest,
    signature: String,
}

impl ChainEnd {
    /// Makes `record` the last one, and returns its line.
    pub fn append(&mut self, record: &AuditRecord, key: &SigningKey) -> Result<(String, Witness), Fault> {
        let number = self.number.saturating_add(1);
        let chained = Chained { record, number, previous: self.digest.as_ref(), key: &key.public.id };
        let payload = canonical(&serde_json::to_value(&chained).map_err(Fault::broken)?);
        let digest = Digest::of_file(&payload);
        let signature = BASE64_STANDARD.encode(key.sign(PAYLOAD_TYPE, &payload));
        let line = serde_json::to_string(&Signed { chained, digest: &digest, signature }).map_err(Fault::broken)?;
        *self = Self { number, digest: Some(digest.clone()) };
        Ok((line, Witness { number, digest }))
    }

    /// Moves past a record that is already in the trail. An unsigned record has no digest of its own, so it gets one that
    /// covers the records before it, and the next signature fixes them all as they are.
    pub fn pass(&mut self, record: &Record) {
        let digest = record.stated_digest().unwrap_or_else(|| {
            Digest::of_file(&canonical(&json!({ "previous": self.digest, "record": record.fields })))
        });
        *self = Self { number: record.number, digest: Some(digest) };
    }
}

impl Record {
    /// Returns `None` unless the line is a JSON object with a number.
    pub fn parse(line: &str) -> Option<Self> {
        let fields = parse_object(line)?;
        Some(Self { number: fields.get("number")?.as_i64().filter(|number| *number > 0)?, fields })
    }

    /// Returns the line that an export has for a row of the database. Only an unsigned row lacks its number.
    pub fn line_of_row(number: i64, stored: String) -> String {
        match stored.strip_suffix('}') {
            Some(open) if !stored.contains(r#","number":"#) => format!(r#"{open},"number":{number}}}"#),
            _ => stored,
        }
    }

    pub fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub fn is_signed(&self) -> bool {
        PROOF_FIELDS.iter().any(|name| self.fields.contains_key(*name))
    }

    pub(super) fn follows(&self, end: &ChainEnd) -> bool {
        *self.field("previous") == json!(end.digest)
    }

    /// Returns the key that has signed the record, and the record's digest.
    pub(super) fn check_signature<'k>(&self, keys: &'k [PublicKey]) -> Result<(&'k PublicKey, Digest), BadSignature> {
        if !self.is_signed() {
            return Err(BadSignature::Missing);
        }
        let mut content = self.fields.clone();
        content.retain(|name, _| !PROOF_FIELDS[2..].contains(&name.as_str()));
        let payload = canonical(&content.into());
        let digest = self.stated_digest().filter(|stated| *stated == Digest::of_file(&payload));
        let signature = self.field("signature").as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let (Some(digest), Some(signature), Some(id)) = (digest, signature, self.field("key").as_str()) else {
            return Err(BadSignature::Wrong);
        };
        let unknown = || BadSignature::UnknownKey(id.chars().take(64).collect());
        let key = keys.iter().find(|key| key.id == id).ok_or_else(unknown)?;
        key.has_signed(PAYLOAD_TYPE, &payload, &signature).then_some((key, digest)).ok_or(BadSignature::Wrong)
    }

    fn stated_digest(&self) -> Option<Digest> {
        self.field("digest").as_str()?.parse().ok().filter(|digest: &Digest| self.field("digest") == digest.as_str())
    }
}

/// Only a number that is not finite has no canonical form, and a `Value` cannot hold one.
fn canonical(value: &Value) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(value).unwrap_or_default()
}
