//! A store on a database of its own, with a clock that the test moves.

pub mod jobs;
pub mod keys;

use std::sync::Arc;
use std::time::Duration;

use semel_store::sql::{Result, Tx};
use semel_store::{
    Location, MasterKey, Migration, Operation, Options, Probe, Schema, Store, Urgency, params,
};
use semel_testkit::{Database, Engine};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// A table for writes that mean nothing to the kernel.
pub const NOTES: Schema = Schema {
    part: "notes",
    migrations: &[Migration {
        script: "CREATE TABLE notes (number BIGINT PRIMARY KEY CHECK (number >= 0), body BYTEA)",
        postgres_only: "",
    }],
    pruners: &[],
};

/// Inserts a note, and fails if its number is negative. Yields the time of its transaction.
pub struct Note(pub i64);

impl Operation for Note {
    type Output = semel_core::Timestamp;

    async fn apply(tx: &mut Tx, batch: &[Self]) -> Result<Vec<Self::Output>> {
        tx.insert_each("semel.notes (number)", batch.iter().map(|note| params![note.0]).collect()).await?;
        Ok(vec![tx.now(); batch.len()])
    }
}

pub fn location(database: &Database) -> Location {
    database
        .url()
        .map_or_else(|| Location::Sqlite(database.folder().into()), |url| Location::Postgres(url.into()))
}

pub fn options() -> Options {
    Options { master_key: Some(MasterKey::new([7; 32])), schema: Some(NOTES), ..Options::default() }
}

#[derive(Clone)]
pub struct Rig {
    pub store: Store,
    pub probe: Arc<Probe>,
    pub database: Arc<Database>,
}

impl Rig {
    pub async fn new(engine: Engine) -> Self {
        let database = Arc::new(Database::new(engine).await);
        Self::open(&location(&database), database, Arc::default()).await
    }

    async fn open(location: &Location, database: Arc<Database>, probe: Arc<Probe>) -> Self {
        let options = Options { probe: Some(Arc::clone(&probe)), ..options() };
        Self { store: Store::open(location, options).await.unwrap(), probe, database }
    }

    /// Another store on the same database and clock.
    pub async fn second_node(&self) -> Self {
        self.node_at(&location(&self.database)).await
    }

    pub async fn node_at(&self, location: &Location) -> Self {
        Self::open(location, Arc::clone(&self.database), Arc::clone(&self.probe)).await
    }

    pub async fn restart(self) -> Self {
        self.store.close().await;
        self.second_node().await
    }

    /// Never shed, so that a busy machine cannot fail the test.
    pub async fn run<O: Operation>(&self, operation: O) -> O::Output {
        self.store.submit(operation, Urgency::Finishing).await.unwrap()
    }

    pub async fn write<T: Send + 'static>(
        &self,
        work: impl for<'t> FnOnce(&'t mut Tx) -> futures_util::future::BoxFuture<'t, Result<T>> + Send + 'static,
    ) -> T {
        self.store.write(Urgency::Finishing, work).await.unwrap()
    }

    /// Submits `operations` while every committer is busy, so that they share a batch.
    pub async fn together<O: Operation>(
        &self,
        operations: impl IntoIterator<Item = O>,
    ) -> Vec<std::result::Result<O::Output, semel_store::Error>> {
        let jam = self.jam().await;
        let submit = |operation| tokio::task::unconstrained(self.store.submit(operation, Urgency::Finishing));
        let mut all = Box::pin(futures_util::future::join_all(operations.into_iter().map(submit)));
        assert!(futures_util::FutureExt::now_or_never(&mut all).is_none());
        jam.release().await;
        all.await
    }

    /// Keeps every committer of shared batches busy.
    pub async fn jam(&self) -> Jam {
        let (open, gate) = watch::channel(false);
        let mut holders = Vec::new();
        for _ in 0..if self.database.url().is_some() { 2 } else { 1 } {
            let (hold, entered) = Stall::new(gate.clone());
            let rig = self.clone();
            holders.push(tokio::spawn(async move { rig.run(hold).await }));
            entered.await.unwrap();
        }
        Jam { open, holders }
    }
}

pub struct Jam {
    open: watch::Sender<bool>,
    holders: Vec<JoinHandle<()>>,
}

impl Jam {
    pub async fn release(self) {
        self.open.send_replace(true);
        futures_util::future::try_join_all(self.holders).await.unwrap();
    }
}

/// Keeps its transaction open until a gate opens. A batch applies it after any [`Note`], since
/// operations go in the order of their types' names.
pub struct Stall {
    entered: parking_lot::Mutex<Option<oneshot::Sender<()>>>,
    gate: watch::Receiver<bool>,
}

impl Stall {
    /// Comes with the signal that it is being applied.
    pub fn new(gate: watch::Receiver<bool>) -> (Self, oneshot::Receiver<()>) {
        let (entered, signal) = oneshot::channel();
        (Self { entered: Some(entered).into(), gate }, signal)
    }
}

impl Operation for Stall {
    type Output = ();

    async fn apply(_: &mut Tx, batch: &[Self]) -> Result<Vec<()>> {
        for stall in batch {
            let entered = stall.entered.lock().take();
            entered.map(|entered| entered.send(()));
            drop(stall.gate.clone().wait_for(|open| *open).await);
        }
        Ok(vec![(); batch.len()])
    }
}
