//! Which answers are kept, and in what form.

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, Response, StatusCode, header};

use crate::headers::{self, IDEMPOTENCY_REPLAY};

/// Whether an answer with this status settles the operation. The others tell the caller to try
/// again, later, elsewhere or with other credentials, so replaying them would trap it.
pub fn is_kept(status: StatusCode) -> bool {
    !status.is_server_error() && !matches!(status.as_u16(), 307 | 308 | 401 | 403 | 408 | 425 | 429)
}

/// A whole HTTP answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// The headers after its body.
    pub trailers: HeaderMap,
}

impl Answer {
    /// The stored form. It leaves out what belongs to one caller or one connection.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.body.len() + 256);
        out.put_u16(self.status.as_u16());
        for fields in [&self.headers, &self.trailers] {
            let mut fields = fields.clone();
            headers::remove_hop_by_hop(&mut fields);
            for name in [header::SET_COOKIE, header::DATE, header::CONTENT_LENGTH, IDEMPOTENCY_REPLAY] {
                fields.remove(name);
            }
            headers::encode(&fields, &mut out);
        }
        out.put_slice(&self.body);
        out
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(stored: &Bytes) -> Option<Self> {
        let mut rest = &stored[..];
        Some(Self {
            status: StatusCode::from_u16(rest.try_get_u16().ok()?).ok()?,
            headers: headers::decode(&mut rest)?,
            trailers: headers::decode(&mut rest)?,
            body: stored.slice_ref(rest),
        })
    }

    /// Marks the answer as coming from the record.
    #[must_use]
    pub fn replayed(mut self) -> Self {
        self.headers.insert(IDEMPOTENCY_REPLAY, header::HeaderValue::from_static("true"));
        self
    }

    /// The answer as a response, without its trailers.
    pub fn into_response(self) -> Response<Bytes> {
        let mut response = Response::new(self.body);
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }
}

impl From<Response<Bytes>> for Answer {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, headers: head.headers, body, trailers: HeaderMap::new() }
    }
}

crate::worded_enum! {
    /// Why a key has no stored answer, or how it came by its state.
    pub enum Cause {
        /// The node stopped, or lost the store, while the request ran.
        LeaseExpired = "lease_expired",
        /// The connection broke between the request and the status line.
        ConnectionLost = "connection_lost",
        /// The service behind the layer failed or panicked.
        HandlerFailed = "handler_failed",
        /// No answer came, not even late.
        NoAnswer = "no_answer",
        /// The answer was one of `unknown_statuses`.
        UpstreamStatus = "upstream_status",
        /// The answer was over the limit.
        ResponseTooLarge = "response_too_large",
        /// The answer broke off after its status line.
        ResponseBroken = "response_broken",
        /// An operator said how it ended.
        Resolved = "resolved",
        /// It was run again, as `on_unknown = "retry"` allows.
        Retried = "retried",
    }
}

/// What the end of a claimed request makes of its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// Nothing happened, so a retry runs.
    Free,
    /// Retries get this answer.
    Completed(Answer),
    /// It happened, but there is no answer to give.
    Closed(Option<StatusCode>, Cause),
    /// It may have happened.
    Unknown(Option<StatusCode>, Cause),
}

impl Settlement {
    /// What a status line settles by itself, if anything. Otherwise the body is needed.
    pub fn of_status(status: StatusCode, unknown_statuses: &[StatusCode]) -> Option<Self> {
        if unknown_statuses.contains(&status) {
            Some(Self::Unknown(Some(status), Cause::UpstreamStatus))
        } else {
            (!is_kept(status)).then_some(Self::Free)
        }
    }
}
