//! Paddle Billing: `Paddle-Signature: ts=…;h1=…` over `timestamp:body`.

use http::HeaderMap;

use super::{Provider, Signed, malformed, named_values, required, set, unix_seconds};
use crate::Timestamp;
use crate::inbox::{Event, EventTime, Refusal, SigningKey};

const SIGNATURE: &str = "paddle-signature";

#[derive(Debug)]
pub(super) struct Paddle;

impl Provider for Paddle {
    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        let list = required(event, SIGNATURE)?;
        let timestamp = named_values(list, ';', "ts").next().ok_or_else(|| malformed(SIGNATURE))?;
        Ok(Signed {
            at: Some(unix_seconds(timestamp, SIGNATURE)?),
            preamble: format!("{timestamp}:").into_bytes(),
            hmacs: named_values(list, ';', "h1").flat_map(hex::decode).collect(),
            ..Signed::default()
        })
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        let signature = hex::encode(key.sign(format!("{}:", now.seconds()).as_bytes(), body));
        set(headers, SIGNATURE, format!("ts={};h1={signature}", now.seconds()));
    }

    /// Not `notification_id`, which is new on each replay.
    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        event.field("/event_id")
    }

    fn entity(&self, event: &Event<'_>) -> Option<String> {
        event.field("/data/id")
    }

    fn time(&self, event: &Event<'_>) -> Option<EventTime> {
        event.time(&["/occurred_at"])
    }
}
