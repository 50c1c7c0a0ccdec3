//! A tower layer that runs each keyed request at most once.
//!
//! The wrapped service keeps its effects in a database that the layer cannot see, so the promise is
//! *never twice*, provided that the service's own 5xx means "no effect". The key is claimed, on disk,
//! before the service is called, and the answer is on disk before the caller sees it. If the service
//! fails, panics or never answers, the outcome is *unknown*, and retries are refused until someone
//! resolves the key.
//!
//! A keyed request runs in a task of its own, so a caller that hangs up cancels nothing. Its body
//! and its answer are buffered. Everything else streams through.
//!
//! On PostgreSQL, `IdempotencyLayer::transactional` commits the key with the handler's own writes,
//! and so has no unknown outcome.

mod builder;
mod run;
mod scope;
mod service;
#[cfg(feature = "postgres")]
mod transactional;

use std::sync::Arc;

pub use builder::Builder;
pub use run::{unavailable, unconfirmed};
pub use service::Idempotency;

use self::run::Door;
use crate::Store;

/// Wraps a service in [`Idempotency`].
#[derive(Clone, Debug)]
pub struct IdempotencyLayer(Arc<Door>);

impl IdempotencyLayer {
    /// A layer with the default settings.
    pub fn new(store: Store) -> Self {
        Self::builder(store).build()
    }

    /// Starts from the default settings.
    pub fn builder(store: Store) -> Builder {
        Builder::new(store)
    }

    /// Starts a layer whose handlers extract a [`Tx`](crate::Tx): the transaction in which their
    /// writes, the key and the answer commit together.
    ///
    /// | The handler's answer | Its writes | The key |
    /// |---|---|---|
    /// | 2xx, or a 3xx that is kept | Committed | Kept |
    /// | A 4xx that is kept | Rolled back | Kept |
    /// | 5xx, 307, 308, 401, 403, 408, 425, 429, a panic or a crash | Rolled back | Free |
    ///
    /// A request without a key has the same transaction, from when it is extracted. No key is ever
    /// unknown, so `lease`, `on_unknown` and `unknown_statuses` have no use here.
    #[cfg(feature = "postgres")]
    pub fn transactional(store: crate::PgStore) -> Builder {
        Builder { transactional: Some(store.clone()), ..Builder::new(store.into()) }
    }

    /// Waits until every keyed request has ended and been recorded. A process that exits before then
    /// leaves their keys unknown.
    pub async fn drained(&self) {
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

impl<S> tower::Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency { inner, door: Arc::clone(&self.0) }
    }
}

/// A response extension by which a proxy says that the response is its own, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoAnswer {
    /// No byte of the request was sent, so the key is freed.
    NotSent,
    /// The request may have been received, so the outcome is unknown.
    Lost,
}

/// A request extension by which Semel's own API says whose key it is, in place of a scope.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct KeyOwner {
    /// Whose listing shows the key.
    pub name: Arc<str>,
    /// The key's scope.
    pub caller: semel_core::idempotency::Caller,
    /// Part of the request's identity, for an owner whose keys span workspaces.
    pub workspace: Option<semel_core::Id>,
}
