//! Bird: Standard Webhooks, with a cost that arrives in parts.

use http::HeaderMap;

use super::{Provider, Signed, StandardWebhooks};
use crate::Timestamp;
use crate::inbox::{Event, InvalidSecret, MergeRule, Refusal, Secret, SigningKey};

const COST: &str = "/data/cost";

#[derive(Debug)]
pub(super) struct Bird;

impl Provider for Bird {
    fn secret(&self, text: &str) -> Result<Secret, InvalidSecret> {
        StandardWebhooks.secret(text)
    }

    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        StandardWebhooks.read(event)
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        StandardWebhooks.sign(headers, body, key, now);
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        StandardWebhooks.event_id(event)
    }

    fn entity(&self, event: &Event<'_>) -> Option<String> {
        event.joined_fields(["/data/sms_id", "/data/email_id", "/data/recipient_id"])
    }

    fn merge_rule(&self) -> MergeRule {
        MergeRule { objects: COST.parse().into_iter().collect(), cost: Some(COST) }
    }
}
