//! The layer's settings.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use semel_core::idempotency::PathRules;
use semel_store::ledger::Terms;

use super::IdempotencyLayer;
use super::run::Door;
use super::scope::Scope;
use crate::buffer::Limits;
use crate::{ErrorFormat, OnUnknown, Store};

/// The settings of an [`IdempotencyLayer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) store: Store,
    pub(super) name: Arc<str>,
    pub(super) terms: Terms,
    pub(super) wait: Duration,
    pub(super) timeout: Duration,
    pub(super) unknown_statuses: Vec<StatusCode>,
    pub(super) paths: PathRules,
    pub(super) errors: ErrorFormat,
    pub(super) limits: Limits,
    pub(super) scope: Scope,
    #[cfg(feature = "postgres")]
    pub(super) transactional: Option<crate::PgStore>,
}

impl Builder {
    /// The default of [`wait`](Self::wait).
    pub const DEFAULT_WAIT: Duration = Duration::from_secs(5);

    pub(super) fn new(store: Store) -> Self {
        Self {
            store,
            name: "layer".into(),
            terms: Terms::default(),
            wait: Self::DEFAULT_WAIT,
            timeout: Duration::from_secs(60),
            unknown_statuses: vec![StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT],
            paths: PathRules::default(),
            errors: ErrorFormat::default(),
            limits: Limits::default(),
            scope: Scope::Presumed,
            #[cfg(feature = "postgres")]
            transactional: None,
        }
    }

    /// Keeps this layer's keys apart from those of others on the same store. A new name starts with
    /// no keys.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// How long a key is bound after its request has ended: 3 hours by default.
    pub fn window(mut self, window: Duration) -> Self {
        self.terms.window = window;
        self
    }

    /// How long after a crash a running key turns unknown: 30 seconds by default.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.terms.lease = lease;
        self
    }

    /// What a retry of an unknown key does. By default it is refused.
    pub fn on_unknown(mut self, on_unknown: OnUnknown) -> Self {
        self.terms.on_unknown = on_unknown;
        self
    }

    /// How long a duplicate waits for the running original: 5 seconds by default.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// When the caller of a keyed request gets a 504: after 60 seconds by default. The request keeps
    /// running for up to 15 minutes, and a late answer is recorded.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The statuses that leave the outcome unknown: 502 and 504 by default.
    pub fn unknown_statuses(self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        Self { unknown_statuses: statuses.into_iter().collect(), ..self }
    }

    /// Refuses writes without a key on paths that match `pattern`, such as `/payments/*`.
    pub fn require_key(mut self, pattern: &str) -> Self {
        self.paths.require(pattern);
        self
    }

    /// Ignores keys on paths that match `pattern`.
    pub fn exclude(mut self, pattern: &str) -> Self {
        self.paths.exclude(pattern);
        self
    }

    /// The shape of the layer's own errors.
    pub fn errors(self, errors: ErrorFormat) -> Self {
        Self { errors, ..self }
    }

    /// How much is buffered.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Says whose key a request has, such as a workspace id that an outer layer has authenticated.
    ///
    /// The scope is trusted: whoever has it can read its stored answers, also with a refreshed token.
    /// A keyed request for which `scope` gives nothing is refused with 401.
    pub fn scope<T: AsRef<[u8]>>(self, scope: impl Fn(&Parts) -> Option<T> + Send + Sync + 'static) -> Self {
        self.async_scope(move |request| {
            std::future::ready(Ok(scope(request).map(|scope| scope.as_ref().to_vec())))
        })
    }

    /// Like [`scope`](Self::scope), for one that has to be asked for. An `Err` is sent to the caller
    /// as it is, and the request does not run.
    pub fn async_scope<F>(self, scope: impl Fn(&Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Vec<u8>>, Response<Bytes>>> + Send + 'static,
    {
        Self { scope: Scope::Trusted(Arc::new(move |request| Box::pin(scope(request)))), ..self }
    }

    /// The layer.
    pub fn build(self) -> IdempotencyLayer {
        IdempotencyLayer(Arc::new(Door::new(self)))
    }
}
