//! What a write route wants done.

use std::future::Future;

use futures_util::future::BoxFuture;
use semel::Store;
use semel_store::ledger::{self, Claim, Claimed, Completion};
use semel_store::sql::{self, Tx};
use semel_store::{Error, Operation, Urgency};

use super::{Call, Outcome, Reply};

pub(super) type Work =
    Box<dyn for<'t> FnOnce(&'t mut Tx, &'t Call) -> BoxFuture<'t, sql::Result<Outcome>> + Send>;
type Submit =
    Box<dyn FnOnce(&Store, Option<(Claim, Completion)>) -> BoxFuture<'_, Result<Claimed, Error>> + Send>;

/// No network I/O belongs in either kind.
pub(crate) enum Effect {
    /// For rare writes: any work, in a transaction of its own.
    Work(Work),
    /// For hot ones: rows whose ids and reply are made beforehand, so that they can share a commit.
    Append(Reply, Submit),
}

/// Rows that cannot be refused, and so can be added many at a time.
pub(crate) trait Append: Send + Sync + 'static {
    /// Roughly how many bytes they have.
    fn weight(&self) -> usize;

    fn append(tx: &mut Tx, batch: &[&Self]) -> impl Future<Output = sql::Result<()>> + Send;
}

impl Effect {
    /// If `work` ends in a problem, its writes are undone.
    pub(crate) fn new(
        work: impl for<'t> FnOnce(&'t mut Tx, &'t Call) -> BoxFuture<'t, sql::Result<Outcome>> + Send + 'static,
    ) -> Self {
        Self::Work(Box::new(work))
    }

    pub(crate) fn append(rows: impl Append, reply: Reply) -> Self {
        Self::Append(reply, Box::new(|store, key| Box::pin(store.submit(Keyed { key, rows }, Urgency::New))))
    }
}

/// Rows that are added if their key is won, or if they have none.
struct Keyed<A> {
    key: Option<(Claim, Completion)>,
    rows: A,
}

impl<A: Append> Operation for Keyed<A> {
    type Output = Claimed;

    fn weight(&self) -> usize {
        self.rows.weight()
    }

    async fn apply(tx: &mut Tx, batch: &[Self]) -> sql::Result<Vec<Claimed>> {
        let keys: Vec<_> = batch
            .iter()
            .filter_map(|keyed| keyed.key.as_ref())
            .map(|(claim, done)| (claim, Some(done)))
            .collect();
        let mut claimed = ledger::claim(tx, &keys).await?.into_iter();
        let outputs: Vec<_> = batch
            .iter()
            .filter_map(|keyed| if keyed.key.is_some() { claimed.next() } else { Some(Claimed::Won) })
            .collect();
        let winners = batch.iter().zip(&outputs).filter(|(_, output)| matches!(output, Claimed::Won));
        A::append(tx, &winners.map(|(keyed, _)| &keyed.rows).collect::<Vec<_>>()).await?;
        Ok(outputs)
    }
}
