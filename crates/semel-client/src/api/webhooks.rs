//! `/v1/webhooks` and `/v1/events`.

use http::Method;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Accepted, Page, Secret, Timestamp, path};
use crate::{Call, Client};

bodies! {
    /// What to set on an endpoint. A new one needs `url` and `events`.
    EndpointFields {}
    optional { url: String, events: Vec<String>, description: String, status: String, rate_limit: String }

    /// The time in which the attempts to replay failed. The default is the last 24 hours.
    ReplayWindow {}
    optional { since: Timestamp, until: Timestamp }
}

answers! {
    /// Where events are sent.
    Endpoint {
        id: String, url: String, events: Vec<String>, status: String, description: Option<String>,
        /// Only in the answer that creates it.
        secret: Option<Secret>,
        created_at: Timestamp,
    }

    /// An endpoint's new secret.
    Rotated { secret: Secret }

    /// How a test event fared.
    Trial { status: String, response_status_code: Option<u16>, response_body: Option<String>, error: Option<String> }

    /// One request to an endpoint.
    Attempt { id: String, event_id: String, event_type: String, status: String, response_status_code: Option<u16>, attempted_at: Timestamp }

    /// What a replay picked.
    Replayed { count: u64, has_more: bool }

    /// A published event. A list has neither its `data` nor its `deliveries`.
    Event {
        id: String, #[serde(rename = "type")] kind: String, timestamp: Timestamp, data: Option<Box<RawValue>>,
        #[serde(default)] deliveries: Vec<Delivery>,
    }

    /// How an event stands for one endpoint.
    Delivery { id: String, endpoint_id: String, status: String, finished_at: Option<Timestamp> }
}

/// Outbound webhooks.
impl Client {
    /// Sends an event to the endpoints that subscribe to its type.
    pub fn publish(&self, event_type: &str, data: &(impl Serialize + ?Sized)) -> Call<Accepted> {
        // Not `json!`, which would round long numbers and reorder the members of `data`.
        #[derive(Serialize)]
        struct Body<'a, T: ?Sized> {
            r#type: &'a str,
            data: &'a T,
        }
        self.call(Method::POST, "/v1/events").json(&Body { r#type: event_type, data })
    }

    /// Lists published events. The filters are `type` and `idempotency_key`.
    pub fn events(&self) -> Call<Page<Event>> {
        self.call(Method::GET, "/v1/events")
    }

    /// Gets an event with its deliveries.
    pub fn event(&self, id: &str) -> Call<Event> {
        self.call(Method::GET, &path(&["events", id]))
    }

    /// Sends one delivery again, delivered or not.
    pub fn resend(&self, event: &str, delivery: &str) -> Call<Delivery> {
        self.call(Method::POST, &path(&["events", event, "deliveries", delivery, "resend"]))
    }

    /// Creates an endpoint.
    pub fn create_webhook(&self, fields: &EndpointFields) -> Call<Endpoint> {
        self.call(Method::POST, "/v1/webhooks").json(fields)
    }

    /// Lists endpoints.
    pub fn webhooks(&self) -> Call<Page<Endpoint>> {
        self.call(Method::GET, "/v1/webhooks")
    }

    /// Gets an endpoint.
    pub fn webhook(&self, id: &str) -> Call<Endpoint> {
        self.call(Method::GET, &path(&["webhooks", id]))
    }

    /// Changes, pauses or resumes an endpoint.
    pub fn update_webhook(&self, id: &str, fields: &EndpointFields) -> Call<Endpoint> {
        self.call(Method::PATCH, &path(&["webhooks", id])).json(fields)
    }

    /// Deletes an endpoint.
    pub fn delete_webhook(&self, id: &str) -> Call<()> {
        self.call(Method::DELETE, &path(&["webhooks", id]))
    }

    /// Gives an endpoint a new secret.
    pub fn rotate_webhook_secret(&self, id: &str) -> Call<Rotated> {
        self.call(Method::POST, &path(&["webhooks", id, "rotate-secret"]))
    }

    /// Sends an endpoint a test event, and waits for its answer.
    pub fn test_webhook(&self, id: &str, event_type: Option<&str>) -> Call<Trial> {
        self.call(Method::POST, &path(&["webhooks", id, "test"])).json(&json!({ "event_type": event_type }))
    }

    /// Lists an endpoint's attempts. The filters are `limit`, `before` and `after`.
    pub fn webhook_attempts(&self, id: &str) -> Call<Page<Attempt>> {
        self.call(Method::GET, &path(&["webhooks", id, "attempts"]))
    }

    /// Sends an endpoint's failed deliveries again.
    pub fn replay_webhook(&self, id: &str, window: &ReplayWindow) -> Call<Replayed> {
        self.call(Method::POST, &path(&["webhooks", id, "replay"])).json(window)
    }
}
