//! Stripe: `Stripe-Signature: t=…,v1=…` over `timestamp.body`. The key is the whole `whsec_…` text.

use http::HeaderMap;

use super::{Provider, Signed, malformed, named_values, required, set, unix_seconds};
use crate::Timestamp;
use crate::inbox::{Event, EventTime, InvalidSecret, Refusal, Secret, SigningKey};

const SIGNATURE: &str = "stripe-signature";

#[derive(Debug)]
pub(super) struct Stripe;

impl Provider for Stripe {
    fn secret(&self, text: &str) -> Result<Secret, InvalidSecret> {
        match text.trim() {
            "whsec_" => Err(InvalidSecret::Empty),
            secret => SigningKey::new(secret.as_bytes()).map(Secret::Shared),
        }
    }

    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        let list = required(event, SIGNATURE)?;
        let timestamp = named_values(list, ',', "t").next().ok_or_else(|| malformed(SIGNATURE))?;
        Ok(Signed {
            at: Some(unix_seconds(timestamp, SIGNATURE)?),
            preamble: format!("{timestamp}.").into_bytes(),
            hmacs: named_values(list, ',', "v1").flat_map(hex::decode).collect(),
            ..Signed::default()
        })
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        let signature = hex::encode(key.sign(format!("{}.", now.seconds()).as_bytes(), body));
        set(headers, SIGNATURE, format!("t={},v1={signature}", now.seconds()));
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        event.field("/id")
    }

    fn entity(&self, event: &Event<'_>) -> Option<String> {
        event.first_field(&["/data/object/id", "/related_object/id"])
    }

    fn time(&self, event: &Event<'_>) -> Option<EventTime> {
        event.time(&["/created"])
    }
}
