//! Error codes, and the two forms in which an error goes over the wire.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::headers::REQUEST_ID;

/// Where the variants of [`Code`] are published.
const DOCS: &str = "https://docs.rs/semel-core/latest/semel_core/error/enum.Code.html";

macro_rules! codes {
    ($($(#[$doc:meta])+ $name:ident = $code:literal, $status:literal;)+) => {
        /// Every error that Semel answers with. Codes from `E09` up are Semel's own; the others are
        /// those of Bird's API.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = concat!("`", $code, "`, status ", $status, ".")] $(#[$doc])+ $name,)+
        }

        impl Code {
            /// All codes.
            pub const ALL: &[Self] = &[$(Self::$name),+];

            const fn entry(self) -> (&'static str, &'static str, u16) {
                match self {
                    $(Self::$name => ($code, stringify!($name), $status),)+
                }
            }
        }
    };
}

codes! {
    /// A field or parameter is wrong; `details` names it.
    ValidationError = "E01001", 422;
    /// The request cannot be read, or its `Idempotency-Key` is missing or malformed.
    InvalidRequest = "E01002", 400;
    /// The workspace is over its rate limit. Retry after `Retry-After`.
    RateLimited = "E01003", 429;
    /// The first request with this key is still running. Retry after `Retry-After`.
    RequestInProgress = "E01004", 409;
    /// The key belongs to a different request. Use a new key.
    IdempotencyKeyReuse = "E01005", 409;
    /// The cursor is not one that the list gave out.
    InvalidCursor = "E01012", 422;
    /// Protection is unavailable. This attempt has not run and never will; retry it.
    IdempotencyUnavailable = "E01033", 503;
    /// An earlier request with this key was sent and never answered. An operator must resolve it.
    OutcomeUnknown = "E09001", 409;
    /// The operation finished, but its answer could not be kept.
    ResponseNotRetained = "E09002", 409;
    /// The key was first used with other credentials.
    CredentialChanged = "E09003", 409;
    /// The API key or the caller's scope is missing or wrong.
    Unauthorized = "E09004", 401;
    /// The webhook's signature is missing, wrong or too old.
    InvalidSignature = "E09005", 401;
    /// There is no such route or resource.
    NotFound = "E09006", 404;
    /// The route does not take this method.
    MethodNotAllowed = "E09007", 405;
    /// The body did not arrive in time. Nothing was stored or run.
    RequestTimeout = "E09008", 408;
    /// The resource is not in a state that allows this.
    InvalidState = "E09009", 409;
    /// The body is over the limit. Nothing was stored or run.
    PayloadTooLarge = "E09010", 413;
    /// Semel failed. The request may have taken effect; retry it with the same key.
    InternalError = "E09011", 500;
    /// The commit was not confirmed. The request may have taken effect; retry it with the same key.
    CommitInDoubt = "E09012", 500;
    /// No connection to the upstream could be made. The request was not sent.
    UpstreamUnreachable = "E09013", 502;
    /// The connection to the upstream broke after the request was sent.
    UpstreamBroken = "E09014", 502;
    /// The store or a limit kept the request from being served. Retry it.
    ServiceUnavailable = "E09015", 503;
    /// The upstream has not answered yet. A keyed request keeps running; retry it with the same key.
    UpstreamTimeout = "E09016", 504;
    /// The API key may not do this.
    Forbidden = "E09017", 403;
}

impl Code {
    /// Such as `E01005`.
    pub const fn code(self) -> &'static str {
        self.entry().0
    }

    /// Such as `IdempotencyKeyReuse`.
    pub const fn name(self) -> &'static str {
        self.entry().1
    }

    /// The status that goes with the code.
    pub fn status(self) -> StatusCode {
        StatusCode::from_u16(self.entry().2).expect("the table holds valid statuses")
    }

    /// Bird's SDKs choose their exception class by this.
    fn kind(self) -> &'static str {
        match self.entry().2 {
            401 => "auth_error",
            403 => "permission_error",
            404 => "not_found_error",
            409 => "conflict_error",
            412 => "precondition_error",
            413 => "payload_too_large_error",
            422 => "validation_error",
            429 => "rate_limit_error",
            503 => "service_unavailable_error",
            500.. => "internal_error",
            _ => "bad_request_error",
        }
    }
}

crate::worded_enum! {
    /// The shape of error bodies.
    #[derive(Default)]
    pub enum ErrorFormat {
        /// `{"error":{…}}`, as Bird's API has it.
        #[default]
        Bird = "bird",
        /// `application/problem+json`, with 422 for a reused key, as the IETF draft has it.
        Ietf = "ietf",
    }
}

/// One wrong field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detail {
    /// Its path, such as `to[0].email`.
    pub param: String,
    /// What is wrong with it.
    pub message: String,
}

/// A refusal or failure, to be shown to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {}: {message}", code.code(), code.name())]
pub struct Problem {
    /// What kind of problem it is.
    pub code: Code,
    /// The cause and what to do about it, in full sentences.
    pub message: String,
    /// The wrong fields, for a validation error.
    pub details: Vec<Detail>,
    /// Seconds for the `Retry-After` header.
    pub retry_after: Option<u32>,
    /// The status of an answer that could not be kept.
    pub original_status: Option<u16>,
}

impl Problem {
    /// A problem with only a message. Those that pass by themselves get a `Retry-After`.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let passes = code == Code::RequestInProgress || code.status() == StatusCode::SERVICE_UNAVAILABLE;
        Self {
            code,
            message: message.into(),
            details: Vec::new(),
            retry_after: passes.then_some(1),
            original_status: None,
        }
    }

    /// A validation error for one field.
    pub fn invalid(param: impl Into<String>, message: impl Into<String>) -> Self {
        let detail = Detail { param: param.into(), message: message.into() };
        let mut problem = Self::new(Code::ValidationError, format!("{}: {}", detail.param, detail.message));
        problem.details.push(detail);
        problem
    }

    /// The answer to send.
    pub fn to_response(&self, format: ErrorFormat, request_id: &str) -> Response<Bytes> {
        let status = match (format, self.code) {
            (ErrorFormat::Ietf, Code::IdempotencyKeyReuse) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => self.code.status(),
        };
        let doc_url = format!("{DOCS}#variant.{}", self.code.name());
        let mut fields = match format {
            ErrorFormat::Bird => json!({
                "type": self.code.kind(), "name": self.code.name(), "message": self.message, "doc_url": doc_url,
            }),
            ErrorFormat::Ietf => json!({
                "type": doc_url, "title": self.code.name(), "detail": self.message, "status": status.as_u16(),
            }),
        };
        fields["code"] = self.code.code().into();
        fields["request_id"] = request_id.into();
        // Absent, never null: Bird's Python SDK fails on `"details": null`.
        if let Some(first) = self.details.first() {
            fields["param"] = first.param.as_str().into();
            fields["details"] = json!(self.details);
        }
        if let Some(original) = self.original_status {
            fields["original_status"] = original.into();
        }
        let (content_type, body) = match format {
            ErrorFormat::Bird => ("application/json", json!({ "error": fields })),
            ErrorFormat::Ietf => ("application/problem+json", fields),
        };

        let mut response = Response::new(Bytes::from(body.to_string()));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let Ok(request_id) = HeaderValue::from_str(request_id) {
            headers.insert(REQUEST_ID, request_id);
        }
        if let Some(seconds) = self.retry_after {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

/// Shows an error with all of its causes on one line, for a log.
pub fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut parts: Vec<String> = causes.map(ToString::to_string).collect();
    // Some libraries repeat a cause in its wrapper's message.
    parts.dedup_by(|cause, wrapper| wrapper.contains(cause.as_str()));
    parts.join(": ")
}
