//! Deleting what has outlived its retention.
//!
//! Pruning only frees space. Whether a key or an id has expired is judged when it is read.

use std::sync::Weak;
use std::time::Duration;

use futures_util::future::BoxFuture;
use semel_core::Timestamp;
use semel_core::error::chain;

use crate::sql::{Result, Tx};
use crate::store::Shared;
use crate::{Error, Fault, Store, Urgency, params};

/// Rows per table and pass. A pass takes turns with the batches of new work, and this is more than
/// a batch holds, so pruning keeps up with any rate of accepts.
const ROWS_PER_PASS: usize = 500;
const REST: Duration = Duration::from_secs(1);

/// How long finished work is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// For the ids that webhooks are deduplicated on, and for an entity's state from its last event.
    pub event_ids: Duration,
    /// For finished events with their attempts, and for keys whose outcome was unknown.
    pub history: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let days = |days: u64| Duration::from_secs(days * 86_400);
        Self { event_ids: days(90), history: days(30) }
    }
}

/// Deletes a few rows that are due, and says whether there are more.
pub type Pruner = for<'t> fn(&'t mut Tx, Retention) -> BoxFuture<'t, Result<bool>>;

/// One kind of row that expires.
#[derive(Debug)]
pub struct Expiry {
    /// Selects the keys of the rows that are due. `$1` is the cutoff.
    pub due: &'static str,
    /// The cutoff at a given time.
    pub cutoff: fn(Timestamp, Retention) -> Timestamp,
    /// Each deletes by one of those keys.
    pub deletes: &'static [&'static str],
}

impl Store {
    /// One pass of the pruner, which the store also runs by itself. Returns whether more is due.
    pub async fn prune(&self) -> std::result::Result<bool, Error> {
        let retention = self.retention();
        let mut more = false;
        for pruner in self.0.schemas.iter().flat_map(|schema| schema.pruners) {
            more |= self.write(Urgency::Finishing, move |tx| pruner(tx, retention)).await?;
        }
        Ok(more)
    }
}

pub(crate) async fn kernel(tx: &mut Tx, retention: Retention) -> Result<bool> {
    Ok(expire(tx, retention, crate::ledger::EXPIRIES).await?
        | expire(tx, retention, crate::inbox::EXPIRIES).await?)
}

/// Deletes some of the rows that `expiries` find due, and says whether there are more.
pub async fn expire(tx: &mut Tx, retention: Retention, expiries: &[Expiry]) -> Result<bool> {
    let mut more = false;
    for expiry in expiries {
        let due = format!("{} LIMIT {ROWS_PER_PASS} FOR UPDATE SKIP LOCKED", expiry.due);
        let due = tx.all(&due, params![(expiry.cutoff)(tx.now(), retention)]).await?;
        let keys = due.into_iter().map(|mut row| row.take()).collect::<Result<Vec<Vec<u8>>>>()?;
        for delete in expiry.deletes {
            tx.execute_each(delete, keys.iter().map(|key| params![key.as_slice()]).collect()).await?;
        }
        more |= keys.len() == ROWS_PER_PASS;
    }
    Ok(more)
}

/// Prunes until the store is closed.
pub(crate) async fn run(store: Weak<Shared>) {
    let mut failing = false;
    loop {
        tokio::time::sleep(REST).await;
        while let Some(store) = store.upgrade().map(Store) {
            let result = store.prune().await;
            match &result {
                Err(Error::NotRun(Fault::Closed)) => return,
                Err(error) if !failing => {
                    tracing::warn!(error = chain(error), "pruning failed, and will be tried again")
                }
                _ => {}
            }
            failing = result.is_err();
            if !matches!(result, Ok(true)) {
                break;
            }
        }
        if store.strong_count() == 0 {
            return;
        }
    }
}
