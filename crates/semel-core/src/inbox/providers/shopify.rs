//! Shopify: a base64 HMAC of the body. The id, topic, shop and time are in unsigned headers.

use base64::Engine;
use http::HeaderMap;

use super::{BASE64, Encoding, Provider, Signed, set, single_hmac};
use crate::Timestamp;
use crate::inbox::{Event, EventTime, Refusal, SigningKey};

/// Classic webhooks use the first name. Events use the same names without `x-`.
const SIGNATURES: [&str; 2] = ["x-shopify-hmac-sha256", "shopify-hmac-sha256"];

#[derive(Debug)]
pub(super) struct Shopify;

fn header<'a>(event: &Event<'a>, name: &str) -> Option<&'a str> {
    event.header(name).or_else(|| event.header(name.strip_prefix("x-")?))
}

fn signature_headers(headers: &HeaderMap) -> Vec<&'static str> {
    let present: Vec<_> = SIGNATURES.into_iter().filter(|name| headers.contains_key(*name)).collect();
    if present.is_empty() { vec![SIGNATURES[0]] } else { present }
}

impl Provider for Shopify {
    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        let name = signature_headers(event.headers)[0];
        Ok(Signed { hmacs: single_hmac(event, name, "", Encoding::Base64)?, ..Signed::default() })
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, _: Timestamp) {
        for name in signature_headers(headers) {
            set(headers, name, BASE64.encode(key.sign(b"", body)));
        }
    }

    /// Not the event id, which all deliveries from one action of the merchant share.
    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        header(event, "x-shopify-webhook-id").map(str::to_owned)
    }

    fn entity(&self, event: &Event<'_>) -> Option<String> {
        let resource = header(event, "x-shopify-topic")?.split('/').next()?;
        Some(format!("{}:{resource}:{}", header(event, "x-shopify-shop-domain")?, event.field("/id")?))
    }

    fn time(&self, event: &Event<'_>) -> Option<EventTime> {
        EventTime::parse(header(event, "x-shopify-triggered-at")?)
    }
}
