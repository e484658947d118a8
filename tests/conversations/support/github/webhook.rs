//! A signed delivery, which a test may spoil before sending it.

use hmac::{Hmac, KeyInit, Mac};
use http::Request;
use sha2::Sha256;

use crate::support::{Answer, WEBHOOK_SECRET, http::send, machine::unique_name};

#[derive(Clone)]
pub struct Webhook {
    pub event: &'static str,
    pub delivery: String,
    pub body: String,
    /// What it is signed with, if it is signed.
    pub secret: Option<&'static str>,
}

impl Webhook {
    pub fn new(event: &'static str, body: impl Into<String>) -> Self {
        Self { event, delivery: unique_name(), body: body.into(), secret: Some(WEBHOOK_SECRET) }
    }

    /// Another delivery, about something slightly different.
    #[track_caller]
    pub fn replacing(&self, old: &str, new: &str) -> Self {
        assert!(self.body.contains(old), "{old} is not in {}", self.body);
        Self::new(self.event, self.body.replace(old, new))
    }

    pub fn send(&self, url: &str) -> Answer {
        let mut request = Request::post(url)
            .header("content-type", "application/json")
            .header("x-github-event", self.event)
            .header("x-github-delivery", &self.delivery);
        if let Some(secret) = self.secret {
            let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&self.body).finalize();
            request = request.header("x-hub-signature-256", format!("sha256={}", hex::encode(mac.into_bytes())));
        }
        send(request, self.body.clone().into())
    }
}
