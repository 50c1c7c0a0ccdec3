//! The HTTP client. It follows no redirects, uses no proxy, and never sends a request twice.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use http::{Request, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::{Service, ServiceExt};

use super::Resolver;

/// Common servers close an idle connection after 2 s or more. A request that crossed such a close
/// would look as if it had been sent and lost.
const IDLE_TIMEOUT: Duration = Duration::from_millis(750);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How a [`Client`] connects.
#[derive(Clone, Debug, Default)]
pub struct ClientSettings {
    /// Whether it needs the system's root certificates. A host that has none can still use `http`.
    pub https: bool,
    /// Speak HTTP/2 from the start, and connect here whatever a request's URL says. That lets the
    /// URL carry the caller's host name, which HTTP/2 has in place of `Host`.
    pub http2_to: Option<Uri>,
    /// Says which addresses it may connect to.
    pub resolver: Resolver,
}

/// A pool of connections. Clones share it.
#[derive(Debug)]
pub struct Client<B>(legacy::Client<Connector, B>);

impl<B> Clone for Client<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B> Client<B>
where
    B: http_body::Body<Data: Send, Error: Into<tower::BoxError>> + Send + Unpin + 'static,
{
    /// A client with no connections yet.
    pub fn new(settings: ClientSettings) -> anyhow::Result<Self> {
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ));
        let tls = tls.with_safe_default_protocol_versions()?;
        let tls = match settings.https {
            true => tls
                .with_native_roots()
                .context("https needs root certificates; install them or set SSL_CERT_FILE")?,
            false => tls.with_root_certificates(rustls::RootCertStore::empty()),
        };
        let mut tls = tls.with_no_client_auth();
        if settings.http2_to.is_some() {
            tls.alpn_protocols = vec![b"h2".to_vec()];
        }
        // hyper moves a request to another connection only if none of it has been written.
        let mut client = legacy::Client::builder(TokioExecutor::new());
        client
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_timer(TokioTimer::new())
            .http2_only(settings.http2_to.is_some());
        Ok(Self(client.build(Connector { tls: Arc::new(tls), settings: Arc::new(settings) })))
    }

    /// Sends `request`. If the error `is_connect`, no byte of it was sent.
    pub fn send(&self, request: Request<B>) -> ResponseFuture {
        self.0.request(request)
    }
}

#[derive(Clone, Debug)]
struct Connector {
    tls: Arc<rustls::ClientConfig>,
    settings: Arc<ClientSettings>,
}

impl Service<Uri> for Connector {
    type Response = <HttpsConnector<HttpConnector> as Service<Uri>>::Response;
    type Error = tower::BoxError;
    type Future = futures_util::future::BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    /// The time limit covers the name lookup and the TLS handshake too.
    fn call(&mut self, target: Uri) -> Self::Future {
        let Self { tls, settings } = self.clone();
        Box::pin(async move {
            let target = settings.http2_to.clone().unwrap_or(target);
            let mut tcp = HttpConnector::new_with_resolver(settings.resolver.for_url(&target)?);
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            tcp.set_keepalive(Some(Duration::from_secs(30)));
            tokio::time::timeout(CONNECT_TIMEOUT, HttpsConnector::from((tcp, tls)).oneshot(target)).await?
        })
    }
}
