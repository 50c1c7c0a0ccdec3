//! Salted digests of structured input.
//!
//! Digests are stored, so the recipe here is part of the data format.

use sha2::{Digest as _, Sha256};

/// The first 128 bits of a SHA-256.
pub type Digest = [u8; 16];

/// A database's secret salt. It keeps a stolen database from confirming guesses at passwords or
/// card numbers, and keeps callers from aiming at one spot of an index.
#[derive(Clone)]
pub struct Salt([u8; 32]);

impl Salt {
    /// Wraps 32 random bytes.
    pub const fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// Digests `fields` for one `purpose`. Each is length-prefixed, so no two inputs run together.
    pub fn digest<'a>(&self, purpose: &'a str, fields: impl IntoIterator<Item = &'a [u8]>) -> Digest {
        let mut hasher = Sha256::new_with_prefix(self.0);
        for field in [purpose.as_bytes()].into_iter().chain(fields) {
            hasher.update((field.len() as u64).to_le_bytes());
            hasher.update(field);
        }
        let mut digest = [0; 16];
        digest.copy_from_slice(&hasher.finalize()[..16]);
        digest
    }
}

impl std::fmt::Debug for Salt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Salt(..)")
    }
}
