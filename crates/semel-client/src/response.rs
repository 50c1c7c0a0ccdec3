//! What a server answered.

use std::fmt;
use std::ops::Deref;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use semel_core::error::{Code, Detail};
use semel_core::headers::{self, IDEMPOTENCY_REPLAY};
use serde::Deserialize;
use serde_json::Value;

/// An answer as it arrived.
#[derive(Clone)]
#[non_exhaustive]
pub struct Response {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// The idempotency key of the call, if that was a write.
    pub key: Option<String>,
}

/// Headers and bodies can hold secrets, and errors get logged.
impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("error", &self.error())
            .finish_non_exhaustive()
    }
}

impl Response {
    /// Whether it came from the record of an earlier request with the same key.
    pub fn is_replay(&self) -> bool {
        headers::text(&self.headers, IDEMPOTENCY_REPLAY)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The error in the body, in either of Semel's forms.
    pub fn error(&self) -> Option<ApiError> {
        let body: Value = serde_json::from_slice(&self.body).ok()?;
        ApiError::deserialize(body.get("error").unwrap_or(&body)).ok()
    }

    pub(crate) fn has_code(&self, codes: &[Code]) -> bool {
        self.error().is_some_and(|error| codes.iter().any(|code| code.code() == error.code))
    }
}

/// The status, with the error if there is one.
impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.error() {
            Some(error) => write!(f, "{} ({} {})", error.message, self.status.as_u16(), error.code),
            None => write!(f, "the server answered {}", self.status),
        }
    }
}

/// What the server said was wrong.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ApiError {
    /// Such as `E01005`.
    pub code: String,
    /// For people.
    #[serde(alias = "detail")]
    pub message: String,
    /// The fields that are not valid.
    #[serde(default)]
    pub details: Vec<Detail>,
    /// Names the request in the server's log.
    pub request_id: Option<String>,
}

/// A success. It dereferences to its value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply<T> {
    /// The body, parsed.
    pub value: T,
    /// The answer that it was parsed from.
    pub response: Response,
}

impl<T> Deref for Reply<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
