//! Why a call failed.

use crate::Response;

/// A call that failed.
#[derive(Debug, thiserror::Error)]
#[error("{kind}{}", self.doubt())]
pub struct Error {
    pub(crate) kind: Box<ErrorKind>,
    pub(crate) key: Option<String>,
    pub(crate) outcome_unknown: bool,
}

/// How a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request could not be made, so nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The answer is no success, and another try would not change it.
    #[error("{0}")]
    Refused(Response),
    /// The tries or the window ran out.
    #[error("gave up after {tries} {}: {last}", if *tries == 1 { "try" } else { "tries" })]
    GaveUp {
        /// How many there were.
        tries: u32,
        /// How the last one ended.
        last: Failure,
    },
    /// The call succeeded, but its answer does not have the expected form.
    #[error("the call succeeded, but its answer cannot be read: {1}")]
    Unreadable(Response, serde_json::Error),
}

/// How one try failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// There was no connection.
    #[error("could not connect to {server} ({reason})")]
    NotSent {
        /// The scheme, host and port.
        server: String,
        /// The cause.
        reason: String,
    },
    /// The request may have arrived, but no whole answer came.
    #[error("no answer from {server} ({reason})")]
    Lost {
        /// The scheme, host and port.
        server: String,
        /// The cause.
        reason: String,
    },
    /// The answer was one to try again after.
    #[error("{0}")]
    Answered(Box<Response>),
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { kind: Box::new(ErrorKind::Invalid(message.into())), key: None, outcome_unknown: false }
    }

    /// How it failed.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// The idempotency key that a write was tried with.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Whether a write may or may not have taken effect. This covers the tries of this call, and says
    /// nothing about earlier calls with the same key.
    pub fn outcome_unknown(&self) -> bool {
        self.outcome_unknown
    }

    /// The answer to the last try, if it got one.
    pub fn response(&self) -> Option<&Response> {
        match self.kind() {
            ErrorKind::Refused(response) | ErrorKind::Unreadable(response, _) => Some(response),
            ErrorKind::GaveUp { last: Failure::Answered(response), .. } => Some(response),
            _ => None,
        }
    }

    fn doubt(&self) -> String {
        let key = self.key().filter(|_| self.outcome_unknown);
        key.map(|key| format!("; the outcome of the key {key} is unknown")).unwrap_or_default()
    }
}
