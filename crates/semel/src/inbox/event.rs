//! An event as a worker's handler sees it.

use bytes::Bytes;
use http::HeaderMap;
use semel_core::{Id, Prefix};
use serde::de::DeserializeOwned;

use super::Order;
use crate::Store;

/// A verified webhook, on its way to being handled.
#[derive(Clone)]
#[non_exhaustive]
pub struct Event {
    /// The provider's id for it, if it has one.
    pub event_id: Option<String>,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// Where it stands among its entity's events, if it has an entity and a time.
    pub order: Option<Order>,
    /// The provider's headers.
    pub headers: HeaderMap,
    /// The bytes that were signed.
    pub body: Bytes,
    pub(super) id: Id,
    pub(super) store: Store,
}

impl Event {
    /// Semel's id for it, such as `in_01…`, which is unique across sources.
    pub fn id(&self) -> String {
        Prefix::INBOX_EVENT.format(self.id)
    }

    /// Its JSON: the body or, in a form, the `payload` field.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        let event = semel_core::inbox::Event::new(&self.headers, &self.body);
        serde_json::from_slice(event.json().map_or(&self.body, str::as_bytes))
    }

    /// The `Idempotency-Key` for the outside call named `step`: 32 hex digits that are the same on
    /// every attempt and node, and differ for any other step or event.
    pub fn key(&self, step: &str) -> String {
        let digest = self.store.vault().salt().digest("step key", [self.id.as_bytes(), step.as_bytes()]);
        format!("{:032x}", u128::from_be_bytes(digest))
    }
}

/// Headers and body can hold secrets.
impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event")
            .field("id", &self.id())
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}
