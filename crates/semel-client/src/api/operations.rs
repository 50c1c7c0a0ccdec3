//! `/v1/idempotency-keys`, `/v1/sources` and `/v1/status`.

use std::collections::BTreeMap;

use http::Method;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Page, Timestamp, path};
use crate::{Call, Client};

bodies! {
    /// Selects received events. Without a `status`, it takes the dead letters.
    EventSelection {}
    optional { status: String, entity: String, received_after: Timestamp, received_before: Timestamp, starting_after: String }

    /// What the retries of a resolved key are answered. A `body` that is a JSON string is sent as its text.
    KeptResponse { status: u16 }
    optional { headers: BTreeMap<String, String>, body: Box<RawValue> }
}

/// What became of a request whose outcome is unknown.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Resolution {
    /// It had no effect, so a retry may run.
    Retry,
    /// It took effect.
    Completed { response: Option<KeptResponse> },
}

/// What to do with received events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// Hand them to the handler again.
    Retry,
    /// Give up on them.
    Discard,
}

impl Repair {
    /// Its name in routes.
    pub fn word(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Discard => "discard",
        }
    }
}

answers! {
    /// The record of an idempotency key.
    KeyRecord {
        id: String, key: String, door: String, state: String, cause: Option<String>, method: String, path: String,
        status: Option<u16>, request_id: String, resource_id: Option<String>, created_at: Timestamp,
    }

    /// A sender of webhooks to the inbox.
    Source { name: String, forward: String }

    /// A received event. A list has no `body`, nor has an event whose body is not UTF-8.
    InboxEvent {
        id: String, source: String, event_id: Option<String>, entity: Option<String>, status: String,
        received_at: Timestamp, body: Option<String>,
    }

    /// How many events one call changed. While there is a `next_cursor`, more are selected.
    Repaired { count: u64, next_cursor: Option<String> }
}

/// Keys, the inbox and the server's state.
impl Client {
    /// Lists idempotency keys. The filters are `key` and `state`.
    pub fn keys(&self) -> Call<Page<KeyRecord>> {
        self.call(Method::GET, "/v1/idempotency-keys")
    }

    /// Gets the record with this id.
    pub fn key(&self, id: &str) -> Call<KeyRecord> {
        self.call(Method::GET, &path(&["idempotency-keys", id]))
    }

    /// Says what became of the unknown key whose record has this id.
    pub fn resolve_key(&self, id: &str, resolution: &Resolution) -> Call<KeyRecord> {
        self.call(Method::POST, &path(&["idempotency-keys", id, "resolve"])).json(resolution)
    }

    /// Lists the inbox's sources.
    pub fn sources(&self) -> Call<Page<Source>> {
        self.call(Method::GET, "/v1/sources")
    }

    /// Lists a source's events. The filters include `status`, `event_id` and `entity`.
    pub fn inbox_events(&self, source: &str) -> Call<Page<InboxEvent>> {
        self.call(Method::GET, &path(&["sources", source, "events"]))
    }

    /// Gets a received event, by Semel's id or the provider's.
    pub fn inbox_event(&self, source: &str, id: &str) -> Call<InboxEvent> {
        self.call(Method::GET, &path(&["sources", source, "events", id]))
    }

    /// Gets `{"state": …}`, the merged state of an entity.
    pub fn inbox_state(&self, source: &str, entity: &str) -> Call<Value> {
        self.call(Method::GET, &path(&["sources", source, "state", entity]))
    }

    /// Retries or discards a received event.
    pub fn repair_event(&self, source: &str, id: &str, repair: Repair) -> Call<InboxEvent> {
        self.call(Method::POST, &path(&["sources", source, "events", id, repair.word()]))
    }

    /// Retries or discards up to 1,000 of the selected events, oldest first.
    pub fn repair_events(&self, source: &str, selection: &EventSelection, repair: Repair) -> Call<Repaired> {
        self.call(Method::POST, &path(&["sources", source, "events", repair.word()])).json(selection)
    }

    /// Gets the backlogs, dead letters, unknown keys and open breakers. It needs a staff key.
    pub fn status(&self) -> Call<Value> {
        self.call(Method::GET, "/v1/status")
    }
}
