//! Checking and parsing the webhooks that Semel sends.
//!
//! ```
//! use semel_client::webhook::{Error, Verifier};
//!
//! fn receive(secret: &str, headers: &http::HeaderMap, raw_body: &[u8]) -> Result<(), Error> {
//!     let event = Verifier::new([secret])?.verify::<serde_json::Value>(headers, raw_body)?;
//!     println!("{} {} {}", event.id, event.kind, event.data);
//!     Ok(())
//! }
//! # assert!(receive("whsec_c2VjcmV0", &http::HeaderMap::new(), b"{}").is_err());
//! ```
//!
//! An event can arrive more than once, always with the same [`id`](Event::id). Store that id under a
//! unique constraint, in the transaction that acts on the event.

use std::sync::Arc;

use http::HeaderMap;
use semel_core::inbox::providers::{Provider, StandardWebhooks};
use semel_core::{Timestamp, inbox};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// An authentic event.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Event<T> {
    /// Its `webhook-id`, which retries and replays share.
    #[serde(skip)]
    pub id: String,
    /// Its type, such as `email.delivered`.
    #[serde(rename = "type")]
    pub kind: String,
    /// When it happened.
    pub timestamp: Timestamp,
    /// What was published.
    pub data: T,
}

/// Why a webhook is not to be acted on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A secret cannot be used.
    #[error(transparent)]
    Secret(#[from] inbox::InvalidSecret),
    /// It is not authentic, or was signed more than 5 minutes from now.
    #[error(transparent)]
    Refused(#[from] inbox::Refusal),
    /// It is authentic, but its body does not have the expected form.
    #[error("the event cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

/// Checks Standard Webhooks signatures.
#[derive(Clone, Debug)]
pub struct Verifier(inbox::Verifier);

impl Verifier {
    /// Accepts what any of these `whsec_…` secrets has signed.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        let secrets = secrets.into_iter().map(|secret| StandardWebhooks.secret(secret));
        Ok(Self(inbox::Verifier {
            provider: Arc::new(StandardWebhooks),
            secrets: secrets.collect::<Result<_, _>>()?,
            tolerance: inbox::Verifier::DEFAULT_TOLERANCE,
        }))
    }

    /// Checks a request, whose `body` must be the bytes as they arrived, and parses it.
    pub fn verify<T: DeserializeOwned>(&self, headers: &HeaderMap, body: &[u8]) -> Result<Event<T>, Error> {
        let received = inbox::Event::new(headers, body);
        self.0.verify(&received, Timestamp::now())?;
        Ok(Event {
            id: StandardWebhooks.event_id(&received).unwrap_or_default(),
            ..serde_json::from_slice(body)?
        })
    }
}
