//! One try. It follows no redirects, uses no proxy, and never sends a request twice.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::client::origin;
use crate::{Failure, Response};

/// Shorter than the time after which common servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_millis(750);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Pool<C> = Client<C, Full<Bytes>>;

/// Each pool is made on first use, since reading the root certificates takes longer than a call.
#[derive(Default)]
pub(crate) struct Transport {
    plain: OnceLock<Pool<HttpConnector>>,
    secure: OnceLock<Result<Pool<HttpsConnector<HttpConnector>>, String>>,
}

impl Transport {
    /// Gives any answer that arrives whole within `limit`, whatever its status.
    pub(crate) async fn send(&self, request: Request<Bytes>, limit: Duration) -> Result<Response, Failure> {
        if request.uri().scheme_str() != Some("https") {
            return exchange(self.plain.get_or_init(|| pool(tcp())), request, limit).await;
        }
        match self.secure.get_or_init(|| tls().map(pool).map_err(|error| error.to_string())) {
            Ok(pool) => exchange(pool, request, limit).await,
            Err(error) => Err(Failure::NotSent {
                server: origin(request.uri()),
                reason: format!("{error}; install root certificates or set SSL_CERT_FILE"),
            }),
        }
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

fn tls() -> Result<HttpsConnector<HttpConnector>, Box<dyn std::error::Error>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok((tcp(), tls.with_native_roots()?.with_no_client_auth()).into())
}

fn pool<C: Connect + Clone>(connector: C) -> Pool<C> {
    Client::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_timer(TokioTimer::new())
        .build(connector)
}

async fn exchange<C>(pool: &Pool<C>, request: Request<Bytes>, limit: Duration) -> Result<Response, Failure>
where
    C: Connect + Clone + Send + Sync + 'static,
{
    let server = origin(request.uri());
    let lost = |reason| Failure::Lost { server: server.clone(), reason };
    let answer = async {
        let answer = pool.request(request.map(Full::new)).await.map_err(|error| match error.is_connect() {
            true => Failure::NotSent { server: server.clone(), reason: root_cause(&error) },
            false => lost(root_cause(&error)),
        });
        let (head, body) = answer?.into_parts();
        let body = body.collect().await.map_err(|error| lost(root_cause(&error)))?.to_bytes();
        Ok(Response { status: head.status, headers: head.headers, body, key: None })
    };
    tokio::time::timeout(limit, answer).await.unwrap_or_else(|_| Err(lost(format!("waited {limit:.1?}"))))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
