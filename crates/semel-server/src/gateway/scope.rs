//! The two configured ways to learn whose key a request has.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use semel::layer::Builder;
use semel::{Code, ErrorFormat, Problem};
use semel_core::error::chain;
use semel_core::headers::{self, IDEMPOTENCY_KEY};

use super::proxy::prepare_headers;
use crate::config::{self, Scope};
use crate::net::{Client, ClientSettings};

/// A refusal is promised within 3 s.
const AUTH_TIMEOUT: Duration = Duration::from_millis(2500);
const LARGEST_AUTH_ANSWER: usize = 64 << 10;

pub(super) fn configure(layer: Builder, gateway: &config::Gateway) -> anyhow::Result<Builder> {
    Ok(match gateway.scope.clone() {
        None => layer,
        Some(Scope::TrustedHeader(name)) => layer.scope(move |request| sole_value(&request.headers, &name)),
        Some(Scope::ForwardAuth(url, header)) => {
            let client = Client::new(ClientSettings { https: url.is_https(), ..ClientSettings::default() })?;
            let auth = Arc::new(ForwardAuth { client, url: url.0, header, errors: gateway.errors });
            layer.async_scope(move |request| Arc::clone(&auth).identify(request.clone()))
        }
    })
}

/// Of two values, one may be the client's own, so neither is trusted.
fn sole_value(headers: &HeaderMap, name: &HeaderName) -> Option<Vec<u8>> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none()).map(|value| value.as_bytes().to_vec())
}

struct ForwardAuth {
    client: Client<Empty<Bytes>>,
    url: Uri,
    header: HeaderName,
    errors: ErrorFormat,
}

impl ForwardAuth {
    /// A refusal by the app goes to the caller as it is.
    async fn identify(self: Arc<Self>, request: Parts) -> Result<Option<Vec<u8>>, Response<Bytes>> {
        let request_id = headers::request_id(&request.headers);
        let answer = tokio::time::timeout(AUTH_TIMEOUT, self.ask(request))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let cause = match answer {
            Ok(answer) if answer.status().is_success() => {
                return Ok(sole_value(answer.headers(), &self.header));
            }
            Ok(answer) if answer.status().is_server_error() => format!("status {}", answer.status()),
            Ok(refusal) => return Err(refusal),
            Err(error) => chain(&*error),
        };
        tracing::warn!(cause, "forward_auth failed");
        let message = "The `forward_auth` service is unavailable, so this attempt was not run. Retry it.";
        Err(Problem::new(Code::IdempotencyUnavailable, message).to_response(self.errors, &request_id))
    }

    /// A GET with the caller's headers, but for those about the body and the resource. The app would
    /// hold a condition against its own route, and answer 304 or 412.
    async fn ask(&self, mut head: Parts) -> Result<Response<Bytes>, tower::BoxError> {
        prepare_headers(&mut head);
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        head.headers.insert("x-forwarded-method", HeaderValue::from_str(head.method.as_str())?);
        head.headers.insert("x-forwarded-uri", HeaderValue::from_bytes(target.as_bytes())?);
        for name in [
            header::HOST,
            header::CONTENT_LENGTH,
            header::CONTENT_TYPE,
            header::CONTENT_ENCODING,
            header::EXPECT,
            header::IF_MATCH,
            header::IF_NONE_MATCH,
            header::IF_MODIFIED_SINCE,
            header::IF_UNMODIFIED_SINCE,
            header::IF_RANGE,
            header::RANGE,
            IDEMPOTENCY_KEY,
        ] {
            head.headers.remove(name);
        }
        let mut request = Request::new(Empty::new());
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::GET, self.url.clone(), head.headers);

        let (mut head, body) = self.client.send(request).await?.into_parts();
        headers::remove_hop_by_hop(&mut head.headers);
        head.headers.remove(header::CONTENT_LENGTH);
        head.version = http::Version::HTTP_11;
        let body = Limited::new(body, LARGEST_AUTH_ANSWER).collect().await;
        Ok(Response::from_parts(head, body.map(|body| body.to_bytes()).unwrap_or_default()))
    }
}
