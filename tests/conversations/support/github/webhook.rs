//! A signed delivery, which a test may alter before sending it.

use hmac::{Hmac, KeyInit, Mac};
use http::Request;
use sha2::Sha256;

use crate::support::{Answer, WEBHOOK_SECRET, http::send, machine::unique_name};

#[derive(Clone)]
pub struct Webhook {
    pub event: &'static str,
    pub delivery: String,
    pub body: String,
    /// The secret that signs the delivery. Without one, the delivery has no signature.
    pub secret: Option<&'static str>,
}

impl Webhook {
    pub fn new(event: &'static str, body: impl Into<String>) -> Self {
        Self { event, delivery: unique_name(), body: body.into(), secret: Some(WEBHOOK_SECRET) }
    }

    /// A new delivery whose body has `new` in place of `old`.
    #[track_caller]
    pub fn replacing(&self, old: &str, new: &str) -> Self {
        assert!(self.body.contains(old), "{old} is not in {}", self.body);
        Self::new(self.event, self.body.replace(old, new))
    }

    pub fn send(&self, url: &str) -> Answer {
        let request = self.headers().fold(Request::post(url), |request, (name, value)| request.header(name, value));
        send(request, self.body.clone().into())
    }

    /// The raw HTTP request, for a test that opens its own connection.
    pub fn on_the_wire(&self) -> String {
        let headers: String = self.headers().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = self.body.len();
        format!("POST /events HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{}", self.body)
    }

    fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let signature = self.secret.map(|secret| {
            let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&self.body).finalize();
            ("x-hub-signature-256", format!("sha256={}", hex::encode(mac.into_bytes())))
        });
        let plain = [
            ("content-type", "application/json"),
            ("x-github-event", self.event),
            ("x-github-delivery", &self.delivery),
        ];
        plain.map(|(name, value)| (name, value.to_owned())).into_iter().chain(signature)
    }
}
