//! The rules for idempotent requests: what a key is, whose it is, and what a retry gets.

mod answer;
mod fingerprint;
mod key;
mod paths;
mod record;
mod scope;

pub use answer::{Answer, Cause, Settlement, is_kept};
pub use fingerprint::Fingerprint;
pub use key::{InvalidKey, Key, KeyDigest, applies_to};
pub use paths::PathRules;
pub use record::{KeyState, OnUnknown, Record, Ruling};
pub use scope::Caller;
