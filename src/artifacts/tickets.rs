//! Small values that the server hands to a browser and must get back unread and unchanged.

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
    pub fn ticket(&self, purpose: &str, value: &impl Serialize, lifetime: SignedDuration) -> Result<String, Fault> {
        let mut sealer = Sealer::new(self.current(), &format!("ticket {purpose}"), Vec::new())?;
        let content = (Timestamp::now().as_second() + lifetime.as_secs(), value);
        sealer.write_all(&serde_json::to_vec(&content).map_err(Fault::broken)?)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(sealer.finish()?))
    }

    /// `None` if it is forged, for another purpose, or has expired.
    pub fn redeem<T: DeserializeOwned>(&self, purpose: &str, ticket: &str) -> Option<T> {
        let (sealed, mut json) = (BASE64_URL_SAFE_NO_PAD.decode(ticket).ok()?, Vec::new());
        Opener::new(self, &format!("ticket {purpose}"), &sealed[..]).ok()?.read_to_end(&mut json).ok()?;
        let (expires, value): (i64, T) = serde_json::from_slice(&json).ok()?;
        (Timestamp::now().as_second() < expires).then_some(value)
    }
}
