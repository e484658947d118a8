//! SHA-256 digests, plain and keyed.

use std::str::FromStr;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::InvalidName;

/// A SHA-256 digest, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(Box<str>);

impl Digest {
    /// Hashes each part together with its length, so that two different lists never give the same input bytes.
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_be_bytes());
            hasher.update(part);
        }
        Self::from_bytes(hasher.finalize())
    }

    /// The digest that `sha256sum` prints for a file with this content.
    pub fn of_file(content: &[u8]) -> Self {
        Self::from_bytes(Sha256::digest(content))
    }

    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(bytes).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Digest {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let bytes = hex::decode(text).ok().filter(|bytes| bytes.len() == Sha256::output_size());
        bytes.map(Self::from_bytes).ok_or_else(|| InvalidName::new(text, "a SHA-256 digest of 64 hexadecimal digits"))
    }
}

/// The key for digests of secrets. With a plain hash, anyone who has the database could test guesses of a secret.
#[derive(Clone)]
pub struct DigestKey(pub [u8; 64]);

impl DigestKey {
    pub fn digest(&self, plain: &Digest) -> Digest {
        let mac = <Hmac<Sha256> as KeyInit>::new(&self.0.into());
        Digest::from_bytes(mac.chain_update(plain.as_str()).finalize().into_bytes())
    }
}
