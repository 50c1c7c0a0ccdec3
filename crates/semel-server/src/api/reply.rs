//! What a route answers.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use semel::{Code, ErrorFormat, Problem};
use semel_core::headers;
use serde::Serialize;

/// A route's answer, either way.
pub(crate) type Outcome = Result<Reply, Problem>;

/// A success.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    status: StatusCode,
    body: Option<Bytes>,
    pub(super) resource_id: Option<String>,
}

impl Reply {
    /// 200 with a JSON body.
    pub(crate) fn ok(body: &impl Serialize) -> Self {
        Self::json(StatusCode::OK, body)
    }

    /// 201 with a JSON body.
    pub(crate) fn created(body: &impl Serialize) -> Self {
        Self::json(StatusCode::CREATED, body)
    }

    pub(crate) fn no_content() -> Self {
        Self { status: StatusCode::NO_CONTENT, body: None, resource_id: None }
    }

    pub(crate) fn json(status: StatusCode, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("wire types have only strings for keys");
        Self { status, body: Some(body.into()), resource_id: None }
    }

    /// Names what was made or changed, so that it can be found by its key.
    pub(crate) fn about(self, resource_id: impl Into<String>) -> Self {
        Self { resource_id: Some(resource_id.into()), ..self }
    }
}

pub(super) fn render(outcome: Outcome, request_id: &str) -> Response<Bytes> {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(problem) => return problem.to_response(ErrorFormat::Bird, request_id),
    };
    let mut response = Response::new(reply.body.clone().unwrap_or_default());
    *response.status_mut() = reply.status;
    if reply.body.is_some() {
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    response
}

/// Also the answer for what the caller may not know of.
pub(crate) fn not_found(what: &str) -> Problem {
    Problem::new(Code::NotFound, format!("There is no such {what}."))
}

/// The answer to a request that no route takes.
pub(crate) fn refuse(problem: &Problem, request: &http::HeaderMap) -> axum::response::Response {
    problem.to_response(ErrorFormat::Bird, &headers::request_id(request)).map(axum::body::Body::from)
}

/// The answer when a read fails.
pub(crate) fn store_unavailable(fault: &semel_store::Fault) -> Problem {
    tracing::warn!(error = semel_core::error::chain(fault), "could not read from the store");
    Problem::new(Code::ServiceUnavailable, "The store is unavailable. Nothing was run; retry.")
}

/// `?` for the inner result of work on a transaction, where the outer one says whether the store
/// failed and the inner one whether the request is refused.
macro_rules! refuse_unless {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(problem) => return Ok(Err(problem)),
        }
    };
}
pub(crate) use refuse_unless;
