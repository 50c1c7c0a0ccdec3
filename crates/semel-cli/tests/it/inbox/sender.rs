//! A provider's side: signed webhooks.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use semel_core::inbox::providers::{self, Provider, ProviderName};
use semel_core::inbox::{Event, Verifier};
use semel_core::{Timestamp, Word};
use serde_json::{Value, json};

use crate::support::{Answer, Node, Request, Seen};

/// Every provider's scheme can use this one.
pub const SECRET: &str = "whsec_Zmlyc3Qgc2VjcmV0";
pub const OTHER_SECRET: &str = "whsec_b3RoZXIgc2VjcmV0";

pub fn preset(name: &str) -> Arc<dyn Provider> {
    providers::preset(ProviderName::from_word(name).unwrap()).unwrap()
}

/// Whether a handler that knows `secret` would take this request now.
pub fn verifies(provider: Arc<dyn Provider>, secret: &str, seen: &Seen) -> bool {
    let secrets = vec![provider.secret(secret).unwrap()];
    let verifier = Verifier { provider, secrets, tolerance: Verifier::DEFAULT_TOLERANCE };
    verifier.verify(&Event::new(&seen.headers, &seen.body), Timestamp::now()).is_ok()
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Webhook {
    pub fn unsigned(body: impl Into<Bytes>) -> Self {
        Self { headers: HeaderMap::new(), body: body.into() }
    }

    /// A Standard Webhooks event, signed now.
    pub fn new(id: &str, body: impl Into<Bytes>) -> Self {
        Self::unsigned(body).with("webhook-id", id).signed("bird")
    }

    /// An event without an entity.
    pub fn plain(id: &str) -> Self {
        Self::new(id, "{}")
    }

    /// A Bird event about the message `entity`.
    pub fn about(id: &str, entity: &str, time: impl Into<Value>) -> Self {
        Self::new(
            id,
            json!({ "type": id, "timestamp": time.into(), "data": { "sms_id": entity } }).to_string(),
        )
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub fn signed(self, provider: &str) -> Self {
        self.signed_by(&*preset(provider), SECRET, Timestamp::now())
    }

    pub fn signed_by(mut self, provider: &dyn Provider, secret: &str, at: Timestamp) -> Self {
        let key = provider.secret(secret).unwrap().into_signing_key().unwrap();
        provider.sign(&mut self.headers, &self.body, &key, at);
        self
    }

    pub fn request(&self, url: &str) -> Request {
        let request = Request::post(url).body(self.body.clone());
        self.headers.iter().fold(request, |request, (name, value)| request.header(name.as_str(), value))
    }

    pub async fn send(&self, node: &Node, source: &str) -> Answer {
        self.request(&node.url(&format!("/in/{source}"))).send().await
    }

    /// Asserts that the event is taken as a new one, and gives Semel's id for it.
    pub async fn accepted(&self, node: &Node, source: &str) -> String {
        let answer = self.send(node, source).await;
        assert!(!answer.is_replay(), "{answer:?}");
        answer.expect(200)["id"].as_str().unwrap().to_owned()
    }
}
