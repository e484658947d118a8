//! The keys that artifacts are encrypted with.

use std::{
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{ExposeSecret, SecretBox};
use sha2::{Digest, Sha512};

use crate::domain::base::DigestKey;

#[derive(Clone)]
pub struct Key(Arc<SecretBox<[u8; 32]>>);

/// The current key encrypts, and any of the keys can decrypt.
#[derive(Clone)]
pub struct Keyring {
    current: Key,
    others: Arc<[Key]>,
}

impl Keyring {
    pub fn new(current: Key, others: Vec<Key>) -> Self {
        Self { current, others: others.into() }
    }

    pub fn current(&self) -> &Key {
        &self.current
    }

    /// The ids of all keys, with the current key first.
    pub fn ids(&self) -> Vec<String> {
        self.all().map(|key| hex::encode(key.id())).collect()
    }

    pub(super) fn find(&self, id: [u8; 8]) -> Option<&Key> {
        self.all().find(|key| key.id() == id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Key> {
        [&self.current].into_iter().chain(&*self.others)
    }
}

impl Key {
    pub fn decode(base64: &str) -> anyhow::Result<Self> {
        let bytes = BASE64_STANDARD.decode(base64.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        let bytes =
            bytes.context("an artifact key must be 32 bytes in base64: make one with `openssl rand -base64 32`")?;
        Ok(Self(Arc::new(SecretBox::new(Box::new(bytes)))))
    }

    /// Reads the key from `path`, after creating the file if it does not exist.
    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        if !path.exists() {
            create(path).with_context(|| format!("cannot create {}", path.display()))?;
        }
        let text = std::fs::read_to_string(path).map_err(Into::into);
        text.and_then(|text| Self::decode(&text)).with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn for_digests(&self) -> DigestKey {
        DigestKey(self.derive("digests"))
    }

    pub fn audit_seed(&self) -> [u8; 32] {
        let derived = self.derive("audit trail");
        std::array::from_fn(|index| derived[index])
    }

    /// The id is written in each artifact's header, to tell a wrong key from a damaged file.
    pub(super) fn id(&self) -> [u8; 8] {
        let derived = self.derive("id");
        std::array::from_fn(|index| derived[index])
    }

    pub(super) fn bytes(&self) -> [u8; 32] {
        *self.0.expose_secret()
    }

    fn derive(&self, purpose: &str) -> [u8; 64] {
        Sha512::new()
            .chain_update(format!("plangate {purpose}\0"))
            .chain_update(self.0.expose_secret())
            .finalize()
            .into()
    }
}

/// Writes a new random key atomically, to a file that only its owner can read.
fn create(path: &Path) -> io::Result<()> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(file, "{}", BASE64_STANDARD.encode(bytes))?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path).map(drop).map_err(Into::into)
}
