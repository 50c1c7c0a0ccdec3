//! An endpoint's signing secrets.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use semel::{Code, Problem};
use semel_core::inbox::SigningKey;
use semel_core::{Id, Timestamp};
use semel_store::{Fault, Vault};

/// How long a replaced secret goes on signing, so that receivers can switch without a gap.
const OVERLAP: Duration = Duration::from_secs(24 * 3600);
const MOST_LIVE: usize = 5;
/// A key, and the time until which it signs.
const STORED_SIZE: usize = 40;

/// The current secret, and then the replaced ones.
#[derive(Default)]
pub(super) struct Secrets(Vec<([u8; 32], Timestamp)>);

impl Secrets {
    /// Leaves out those whose time is over.
    pub(super) fn unseal(
        vault: &Vault,
        endpoint: Id,
        sealed: Vec<u8>,
        now: Timestamp,
    ) -> Result<Self, Fault> {
        let plain = vault.unseal(endpoint, sealed)?;
        let secrets = plain.as_chunks::<STORED_SIZE>().0.iter().filter_map(|stored| {
            Some((*stored.first_chunk()?, Timestamp::from_micros(i64::from_be_bytes(*stored.last_chunk()?))))
        });
        Ok(Self(secrets.filter(|(_, until)| *until > now).collect()))
    }

    pub(super) fn seal(&self, vault: &Vault, endpoint: Id) -> Vec<u8> {
        vault.seal(
            endpoint,
            self.0
                .iter()
                .flat_map(|(key, until)| [&key[..], &until.micros().to_be_bytes()].concat())
                .collect(),
        )
    }

    /// Makes a new current secret, and returns it as receivers configure it.
    pub(super) fn rotate(&mut self, now: Timestamp) -> Result<String, Problem> {
        if self.0.len() >= MOST_LIVE {
            let message = format!(
                "The endpoint has {MOST_LIVE} live secrets. A replaced secret expires after 24 hours."
            );
            return Err(Problem::new(Code::InvalidState, message));
        }
        if let Some((_, until)) = self.0.first_mut() {
            *until = now + OVERLAP;
        }
        let key = rand::random();
        self.0.insert(0, (key, Timestamp::MAX));
        Ok(format!("whsec_{}", STANDARD.encode(key)))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = SigningKey> {
        self.0.iter().flat_map(|(key, _)| SigningKey::new(key))
    }
}
