//! The `Idempotency-Key` header.

use http::{HeaderMap, Method};

use crate::digest::{Digest, Salt};
use crate::error::{Code, Problem};
use crate::headers::IDEMPOTENCY_KEY;

const MAX_CHARACTERS: usize = 255;

/// Whether keys apply to requests with this method. Reads ignore the header.
pub fn applies_to(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH | Method::DELETE)
}

/// A caller's name for one operation: 1 to 255 characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(String);

/// Why a key is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidKey {
    /// Nothing, or only spaces.
    #[error("is empty")]
    Empty,
    /// Over 255 characters.
    #[error("is longer than {MAX_CHARACTERS} characters")]
    TooLong,
    /// Not UTF-8, or with control characters.
    #[error("is not printable UTF-8 text")]
    NotText,
    /// The request has several keys.
    #[error("was sent twice, with different values")]
    Conflicting,
}

impl From<InvalidKey> for Problem {
    fn from(invalid: InvalidKey) -> Self {
        Self::new(Code::InvalidRequest, format!("The Idempotency-Key {invalid}."))
    }
}

impl Key {
    /// Reads a key, bare or quoted as a structured field: `k` and `"k"` are one key.
    pub fn parse(text: &str) -> Result<Self, InvalidKey> {
        let text = text.trim();
        let quoted = text.starts_with('"').then(|| sfv::Parser::new(text).parse::<sfv::Item>().ok());
        let quoted = quoted.flatten().filter(|item| item.params.is_empty());
        let key =
            quoted.as_ref().and_then(|item| item.bare_item.as_string()).map_or(text, |key| key.as_str());
        if key.trim().is_empty() {
            Err(InvalidKey::Empty)
        } else if key.chars().nth(MAX_CHARACTERS).is_some() {
            Err(InvalidKey::TooLong)
        } else if key.chars().any(char::is_control) {
            Err(InvalidKey::NotText)
        } else {
            Ok(Self(key.to_owned()))
        }
    }

    /// The request's key, if it has one.
    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, InvalidKey> {
        let mut found = None;
        for value in headers.get_all(IDEMPOTENCY_KEY) {
            let text = std::str::from_utf8(value.as_bytes()).map_err(|_| InvalidKey::NotText)?;
            let key = Self::parse(text)?;
            if found.as_ref().is_some_and(|first| *first != key) {
                return Err(InvalidKey::Conflicting);
            }
            found = Some(key);
        }
        Ok(found)
    }

    /// The key as the caller chose it, without quotes.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a UUID of version 4 or 7, which two callers cannot both pick by accident.
    pub fn is_random(&self) -> bool {
        uuid::Uuid::try_parse(&self.0).is_ok_and(|uuid| {
            uuid.get_variant() == uuid::Variant::RFC4122 && matches!(uuid.get_version_num(), 4 | 7)
        })
    }
}

/// Names a key within a scope. It starts with a digest of the key alone, so that one index also
/// finds a key whose scope is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyDigest(pub [u8; 24]);

impl KeyDigest {
    /// The digest of `key` in `scope`.
    pub fn new(salt: &Salt, key: &Key, scope: &Digest) -> Self {
        Self::of_key(salt, key, salt.digest("scoped key", [key.0.as_bytes(), scope]))
    }

    /// The lowest and highest digests that `key` can have in any scope.
    pub fn range(salt: &Salt, key: &Key) -> (Self, Self) {
        (Self::of_key(salt, key, [0; 16]), Self::of_key(salt, key, [0xff; 16]))
    }

    fn of_key(salt: &Salt, key: &Key, tail: Digest) -> Self {
        let mut digest = [0; 24];
        digest[..8].copy_from_slice(&salt.digest("key", [key.0.as_bytes()])[..8]);
        digest[8..].copy_from_slice(&tail);
        Self(digest)
    }
}
