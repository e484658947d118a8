//! Encrypts small values that the server gives to a browser or the database, which must neither read nor change them.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Keyring,
    encryption::{Decryptor, Encryptor},
};
use crate::fault::Fault;

impl Keyring {
    /// Encrypts `value` so that it can be decrypted only for the same `purpose`.
    pub fn encrypt(&self, purpose: &str, value: &impl Serialize) -> Result<String, Fault> {
        let mut encryptor = Encryptor::new(self.current(), purpose, Vec::new())?;
        encryptor.write_all(&serde_json::to_vec(value).map_err(Fault::broken)?)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(encryptor.finish()?))
    }

    /// Returns `None` if `text` is forged, was encrypted for another purpose, or needs a key that this server lacks.
    pub fn decrypt<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let encrypted = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let mut json = Vec::new();
        Decryptor::new(self, purpose, &encrypted[..]).ok()?.read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// Encrypts `value` so that [`Self::decrypt_unexpired`] accepts it only for `lifetime`.
    pub fn encrypt_expiring(
        &self,
        purpose: &str,
        value: &impl Serialize,
        lifetime: SignedDuration,
    ) -> Result<String, Fault> {
        // The prefix is part of the format: cookies and links that are already issued depend on it.
        self.encrypt(&format!("ticket {purpose}"), &(Timestamp::now().as_second() + lifetime.as_secs(), value))
    }

    pub fn decrypt_unexpired<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let (expires, value): (i64, T) = self.decrypt(&format!("ticket {purpose}"), text)?;
        (Timestamp::now().as_second() < expires).then_some(value)
    }
}
