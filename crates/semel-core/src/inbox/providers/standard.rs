//! Standard Webhooks: `v1` is an HMAC, and `v1a` an Ed25519 signature, of `id.timestamp.body`.

use base64::Engine;
use http::HeaderMap;

use super::{BASE64, Provider, Signed, malformed, required, set, unix_seconds};
use crate::Timestamp;
use crate::inbox::{Event, InvalidSecret, Refusal, Secret, SigningKey};

/// The names of the scheme's three headers.
pub(super) struct Names {
    pub id: &'static str,
    pub timestamp: &'static str,
    pub signature: &'static str,
}

pub(super) const UNBRANDED: Names =
    Names { id: "webhook-id", timestamp: "webhook-timestamp", signature: "webhook-signature" };

/// The Standard Webhooks scheme.
#[derive(Clone, Copy, Debug)]
pub struct StandardWebhooks;

impl Provider for StandardWebhooks {
    fn secret(&self, text: &str) -> Result<Secret, InvalidSecret> {
        let decode = |text| BASE64.decode(text).map_err(|_| InvalidSecret::NotBase64);
        match text.trim().split_once('_').unwrap_or(("whsec", text.trim())) {
            ("whsec", secret) => SigningKey::new(&decode(secret)?).map(Secret::Shared),
            ("whpk", key) => {
                decode(key)?.try_into().map(Secret::Public).map_err(|_| InvalidSecret::BadPublicKey)
            }
            ("whsk", _) => Err(InvalidSecret::PrivateKey),
            _ => Err(InvalidSecret::NotBase64),
        }
    }

    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        UNBRANDED.read(event)
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        UNBRANDED.sign(headers, body, key, now);
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        event.header(UNBRANDED.id).map(str::to_owned)
    }
}

impl Names {
    pub(super) fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        required(event, self.signature)?;
        let (id, timestamp) = (required(event, self.id)?, required(event, self.timestamp)?);
        let lines = event.headers.get_all(self.signature).into_iter().filter_map(|line| line.to_str().ok());
        // Some senders, and proxies that join repeated headers, put a comma before the space.
        let entries = lines.flat_map(str::split_whitespace).map(|entry| entry.trim_end_matches(','));
        let entries: Vec<_> = entries.filter_map(|entry| entry.split_once(',')).collect();
        if entries.is_empty() {
            return Err(malformed(self.signature));
        }
        let of_version = |wanted: &str| {
            let entries = entries.iter().filter(|(version, _)| *version == wanted);
            entries.filter_map(|(_, signature)| BASE64.decode(signature).ok()).collect()
        };
        Ok(Signed {
            at: Some(unix_seconds(timestamp, self.timestamp)?),
            preamble: format!("{id}.{timestamp}.").into_bytes(),
            hmacs: of_version("v1"),
            ed25519: of_version("v1a"),
        })
    }

    pub(super) fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, now: Timestamp) {
        let id = crate::headers::text(headers, self.id).unwrap_or_default();
        let signature = key.sign(format!("{id}.{}.", now.seconds()).as_bytes(), body);
        set(headers, self.timestamp, now.seconds().to_string());
        set(headers, self.signature, format!("v1,{}", BASE64.encode(signature)));
    }
}
