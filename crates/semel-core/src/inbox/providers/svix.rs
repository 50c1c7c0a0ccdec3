//! Svix: Standard Webhooks, under its own header names or the unbranded ones.

use http::HeaderMap;

use super::standard::{Names, UNBRANDED};
use super::{Provider, Signed, StandardWebhooks};
use crate::Timestamp;
use crate::inbox::{Event, EventTime, InvalidSecret, Refusal, Secret, SigningKey};

const BRANDED: Names = Names { id: "svix-id", timestamp: "svix-timestamp", signature: "svix-signature" };

#[derive(Debug)]
pub(super) struct Svix;

/// The id must come from the same family of headers as the signature that covers it.
fn names(event: &Event<'_>) -> Names {
    let unbranded = event.header(BRANDED.signature).is_none() && event.header(UNBRANDED.signature).is_some();
    if unbranded { UNBRANDED } else { BRANDED }
}

impl Provider for Svix {
    fn secret(&self, text: &str) -> Result<Secret, InvalidSecret> {
        StandardWebhooks.secret(text)
    }

    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        names(event).read(event)
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        if crate::headers::text(headers, BRANDED.signature).is_some() {
            BRANDED.sign(headers, body, key, now);
        }
        // Every forward has a `webhook-id`, so a verifier may look for the rest of that family.
        UNBRANDED.sign(headers, body, key, now);
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        event.header(names(event).id).map(str::to_owned)
    }

    fn entity(&self, event: &Event<'_>) -> Option<String> {
        event.first_field(&["/data/id", "/data/email_id"])
    }

    fn time(&self, event: &Event<'_>) -> Option<EventTime> {
        event.time(&["/timestamp", "/created_at"])
    }
}
