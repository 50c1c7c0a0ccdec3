//! From a host to the addresses that may be connected to.
//!
//! A connection is made only to an address that has just been checked, so a name that changes its
//! answer after it was registered gains nothing.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::dns::Name;
use semel_core::address::{AddressPolicy, Denied};

const PRECHECK_TIMEOUT: Duration = Duration::from_secs(2);

type Lookup = dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync;

/// A way to look names up, and the policy that the answers must pass.
#[derive(Clone)]
pub struct Resolver {
    lookup: Arc<Lookup>,
    policy: Option<Arc<AddressPolicy>>,
    https: bool,
}

/// The system's resolver, with no policy.
impl Default for Resolver {
    fn default() -> Self {
        Self::new(|name| {
            Box::pin(async {
                Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
            })
        })
    }
}

impl Resolver {
    /// A resolver with no policy that asks `lookup`.
    pub fn new(
        lookup: impl Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync + 'static,
    ) -> Self {
        Self { lookup: Arc::new(lookup), policy: None, https: false }
    }

    /// The same, giving only addresses that `policy` allows.
    #[must_use]
    pub fn under(self, policy: Arc<AddressPolicy>) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// The same, for connections to `url`. An address written in the URL is never looked up, so it
    /// is checked here.
    pub(super) fn for_url(&self, url: &Uri) -> Result<Self, Denied> {
        let resolver = Self { https: url.scheme() == Some(&http::uri::Scheme::HTTPS), ..self.clone() };
        resolver.allowed(Vec::from_iter(literal(url)))?;
        Ok(resolver)
    }

    /// Whether `url` could be connected to now, as far as that can be told quickly.
    pub(crate) async fn precheck(&self, url: &Uri) -> Result<(), Denied> {
        let resolver = self.for_url(url)?;
        if literal(url).is_some() {
            return Ok(());
        }
        match tokio::time::timeout(PRECHECK_TIMEOUT, (self.lookup)(url.host().unwrap_or_default().to_owned()))
            .await
        {
            Ok(Ok(found)) => resolver.allowed(found).map(drop),
            _ if resolver.https => Ok(()),
            _ => Err(Denied::NotEncrypted),
        }
    }

    /// Drops the addresses that are denied. It is an error if that leaves none.
    fn allowed(&self, mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, Denied> {
        let mut denied = None;
        if let Some(policy) = &self.policy {
            addresses.retain(|address| {
                policy.check(*address, self.https).map_err(|why| denied = Some(why)).is_ok()
            });
        }
        denied.filter(|_| addresses.is_empty()).map_or(Ok(addresses), Err)
    }
}

fn literal(url: &Uri) -> Option<IpAddr> {
    url.host()?.trim_matches(['[', ']']).parse().ok()
}

impl tower::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = tower::BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move {
            let allowed = resolver.allowed((resolver.lookup)(name.as_str().to_owned()).await?)?;
            Ok(Vec::from_iter(allowed.into_iter().map(|address| SocketAddr::new(address, 0))).into_iter())
        })
    }
}

impl std::fmt::Debug for Resolver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Resolver").field("policy", &self.policy).finish_non_exhaustive()
    }
}
