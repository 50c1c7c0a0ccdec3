//! Whether a webhook is authentic and fresh.

use std::sync::Arc;
use std::time::Duration;

use super::providers::Provider;
use super::{Event, Secret};
use crate::Timestamp;

/// Why a webhook is refused. The message is safe for the answer and the log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// A header that the scheme needs is absent or blank.
    #[error("the {0} header is missing")]
    MissingHeader(String),
    /// A header does not have the scheme's form.
    #[error("the {0} header is malformed")]
    MalformedHeader(String),
    /// No signature matches any secret.
    #[error("the signature does not match the body and any configured secret")]
    BadSignature,
    /// It was signed too long ago.
    #[error("the signature is too old: its timestamp is {} s behind this server's clock", .0.as_secs())]
    TooOld(Duration),
    /// It claims to be signed in the future.
    #[error("the signature is too new: its timestamp is {} s ahead of this server's clock", .0.as_secs())]
    TooNew(Duration),
}

/// A provider's scheme with a source's secrets.
#[derive(Clone, Debug)]
pub struct Verifier {
    /// The scheme.
    pub provider: Arc<dyn Provider>,
    /// Any of these may have signed.
    pub secrets: Vec<Secret>,
    /// How far a signature's timestamp may be from the clock, either way.
    pub tolerance: Duration,
}

impl Verifier {
    /// What most providers' own libraries allow.
    pub const DEFAULT_TOLERANCE: Duration = Duration::from_secs(300);

    /// Checks the event's raw bytes. Returns for how much longer this very request would pass, or
    /// zero if the scheme has no timestamp.
    pub fn verify(&self, event: &Event<'_>, now: Timestamp) -> Result<Duration, Refusal> {
        let signed = self.provider.read(event)?;
        if !self.secrets.iter().any(|secret| secret.verifies(&signed, event.body)) {
            return Err(Refusal::BadSignature);
        }
        let Some(signed_at) = signed.at else {
            return Ok(Duration::ZERO);
        };
        // Timestamps are whole seconds, so one covers the second that it names.
        let valid_until = signed_at + Duration::from_secs(1) + self.tolerance;
        if valid_until <= now {
            Err(Refusal::TooOld(now.since(signed_at)))
        } else if signed_at > now + self.tolerance {
            Err(Refusal::TooNew(signed_at.since(now)))
        } else {
            Ok(valid_until.since(now))
        }
    }
}
