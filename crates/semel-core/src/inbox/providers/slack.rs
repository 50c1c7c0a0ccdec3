//! Slack: `X-Slack-Signature: v0=…` over `v0:timestamp:body`, and a handshake at set-up.

use http::HeaderMap;

use super::{Encoding, Provider, Signed, required, set, single_hmac, unix_seconds};
use crate::Timestamp;
use crate::inbox::{Event, EventTime, Refusal, SigningKey};

const SIGNATURE: &str = "x-slack-signature";
const TIMESTAMP: &str = "x-slack-request-timestamp";

#[derive(Debug)]
pub(super) struct Slack;

impl Provider for Slack {
    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        let hmacs = single_hmac(event, SIGNATURE, "v0=", Encoding::Hex)?;
        let timestamp = required(event, TIMESTAMP)?;
        let at = Some(unix_seconds(timestamp, TIMESTAMP)?);
        Ok(Signed { at, preamble: format!("v0:{timestamp}:").into_bytes(), hmacs, ..Signed::default() })
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        let signature = hex::encode(key.sign(format!("v0:{}:", now.seconds()).as_bytes(), body));
        set(headers, TIMESTAMP, now.seconds().to_string());
        set(headers, SIGNATURE, format!("v0={signature}"));
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        event.field("/event_id")
    }

    fn handshake(&self, event: &Event<'_>) -> Option<String> {
        (event.field("/type")? == "url_verification").then(|| event.field("/challenge"))?
    }

    /// Commands and interactions have no id. Slack takes a body in their answer for a reply to the
    /// user, or for what to do with a dialog.
    fn wants_empty_answer(&self, event: &Event<'_>) -> bool {
        self.event_id(event).is_none()
    }

    /// A message. An edit or a deletion has a `ts` of its own, and names the message's elsewhere.
    fn entity(&self, event: &Event<'_>) -> Option<String> {
        let message = event.first_field(&["/event/message/ts", "/event/deleted_ts", "/event/ts"])?;
        Some(format!("{}:{}:{message}", event.field("/team_id")?, event.field("/event/channel")?))
    }

    fn time(&self, event: &Event<'_>) -> Option<EventTime> {
        event.time(&["/event/event_ts", "/event_time"])
    }
}
