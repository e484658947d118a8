//! Small values that the server hands to a browser or the database, and must get back unread and unchanged.

use std::io::{Read, Write};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Keyring,
    seal::{Opener, Sealer},
};
use crate::fault::Fault;

impl Keyring {
    /// It opens only for the same `purpose`.
    pub fn encrypt(&self, purpose: &str, value: &impl Serialize) -> Result<String, Fault> {
        let mut sealer = Sealer::new(self.current(), purpose, Vec::new())?;
        sealer.write_all(&serde_json::to_vec(value).map_err(Fault::broken)?)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(sealer.finish()?))
    }

    /// `None` if it is forged, for another purpose, or of a key that is not here.
    pub fn decrypt<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let (sealed, mut json) = (BASE64_URL_SAFE_NO_PAD.decode(text).ok()?, Vec::new());
        Opener::new(self, purpose, &sealed[..]).ok()?.read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// An encrypted value that expires.
    pub fn ticket(&self, purpose: &str, value: &impl Serialize, lifetime: SignedDuration) -> Result<String, Fault> {
        self.encrypt(&format!("ticket {purpose}"), &(Timestamp::now().as_second() + lifetime.as_secs(), value))
    }

    pub fn redeem<T: DeserializeOwned>(&self, purpose: &str, ticket: &str) -> Option<T> {
        let (expires, value): (i64, T) = self.decrypt(&format!("ticket {purpose}"), ticket)?;
        (Timestamp::now().as_second() < expires).then_some(value)
    }
}
