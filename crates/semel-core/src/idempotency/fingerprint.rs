//! A request's identity.

use http::{Method, Uri};

use crate::Id;
use crate::digest::{Digest, Salt};

/// What makes two requests the same one. The parts stay apart so that a refusal can name the one
/// that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// The method.
    pub method: String,
    /// The path, as it was sent.
    pub path: String,
    /// A digest of the query string, which may hold secrets.
    pub query: Digest,
    /// A digest of the raw body.
    pub body: Digest,
    /// The workspace that it acts in, where the key's scope does not say.
    pub workspace: Option<Id>,
}

impl Fingerprint {
    /// The identity of a request.
    pub fn new(salt: &Salt, method: &Method, uri: &Uri, body: &[u8]) -> Self {
        Self {
            method: method.as_str().to_owned(),
            path: uri.path().to_owned(),
            query: salt.digest("query", [uri.query().unwrap_or_default().as_bytes()]),
            body: salt.digest("body", [body]),
            workspace: None,
        }
    }

    /// The names of the parts in which `other` differs.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let parts = [
            ("method", self.method == other.method),
            ("path", self.path == other.path),
            ("query string", self.query == other.query),
            ("body", self.body == other.body),
            ("workspace", self.workspace == other.workspace),
        ];
        parts.into_iter().filter(|(_, same)| !same).map(|(name, _)| name).collect()
    }
}
