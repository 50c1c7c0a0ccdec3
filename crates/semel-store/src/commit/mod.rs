//! Group commit.
//!
//! A committer takes whatever waits, applies it in one transaction, commits once and answers
//! everyone. There is no timer: batches grow by themselves while the previous one is synced.
//!
//! Each operation has a ticket, which settles the race between a caller who gives up and a committer
//! who is about to commit. If the caller gets there first, the operation is never committed, even if
//! that means rolling its batch back, so "not run" is always true. If the committer does, the caller
//! is told that the outcome is in doubt.

mod batch;
mod committer;
mod queue;

use std::future::Future;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub(crate) use self::committer::TRANSACTION_TIMEOUT;
pub(crate) use self::queue::{PATIENCE, Queues};
use crate::Fault;
use crate::sql::{Result, Tx};

/// A write that can be applied many at a time.
pub trait Operation: Sized + Send + Sync + 'static {
    /// What each one yields.
    type Output: Send + 'static;

    /// Whether it shares a transaction with others.
    const SHARING: Sharing = Sharing::Always;

    /// Roughly how many bytes it writes. This keeps batches short.
    fn weight(&self) -> usize {
        0
    }

    /// Applies `batch`, and returns an output for each operation in it. The same operation can be
    /// applied again after a rollback. No network I/O belongs here.
    fn apply(tx: &mut Tx, batch: &[Self]) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;
}

/// Whether an operation shares a transaction with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// It does.
    Always,
    /// Only where there is a single writer. Elsewhere it may wait for another node's lock, which
    /// must not hold up a batch.
    WithSingleWriter,
    /// It has a transaction to itself.
    Never,
}

/// What may happen to an operation when the store is slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It starts something, so it is refused under overload and withdrawn if it waits too long.
    New,
    /// It renews or finishes something that has been accepted, so it waits for as long as it takes.
    Finishing,
}

/// Work on a transaction, which [`Store::write`](crate::Store::write) and
/// [`Store::read`](crate::Store::read) take.
pub(crate) type Work<T> = Box<dyn for<'t> FnOnce(&'t mut Tx) -> BoxFuture<'t, Result<T>> + Send>;

/// A write that is too rare to be worth batching.
pub(crate) struct Once<T>(pub Mutex<Option<Work<T>>>);

impl<T: Send + 'static> Operation for Once<T> {
    type Output = T;

    /// Being alone, it is never rolled back for another's sake and so never applied twice.
    const SHARING: Sharing = Sharing::Never;

    async fn apply(tx: &mut Tx, batch: &[Self]) -> Result<Vec<T>> {
        let work = batch[0].0.lock().take().ok_or(Fault::Panicked)?;
        Ok(vec![work(tx).await?])
    }
}
