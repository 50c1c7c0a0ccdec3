//! The bytes that a job sends: read with its claim if they are few, and otherwise when it runs.

use std::time::Duration;

use bytes::Bytes;
use semel::Store;
use semel::buffer::Buffers;
use semel::patience::Patience;
use semel::worker::Report;
use semel_core::Id;
use semel_core::error::chain;
use semel_core::queue::Outcome;
use semel_store::sql::{self, Row};
use semel_store::{Fault, params};

/// A store that is briefly away is not the destination's fault, and should not cost the job an attempt.
const STORE_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct StoredBody {
    size: usize,
    inline: Option<Vec<u8>>,
}

impl StoredBody {
    /// A larger body is not read with the claim, so that a turn stays small.
    pub(crate) const INLINE: usize = 64 << 10;

    /// Takes two columns: the body's length, and the body unless it is over [`INLINE`](Self::INLINE).
    pub(crate) fn take(row: &mut Row) -> sql::Result<Self> {
        Ok(Self { size: row.take()?, inline: row.take()? })
    }

    /// The bytes. Large ones wait for room in `buffers`, and are then read by running `query` on `id`.
    pub(crate) async fn load(
        self,
        store: &Store,
        buffers: &Buffers,
        query: &'static str,
        id: Id,
    ) -> Result<Bytes, Report> {
        if let Some(bytes) = self.inline {
            return Ok(bytes.into());
        }
        let mut charge = buffers.charge();
        charge.add(self.size).await;
        let mut patience = Patience::lasting(STORE_WAIT);
        loop {
            let row = store.read(move |tx| Box::pin(tx.one(query, params![id]))).await;
            match row.and_then(|row| row.ok_or(Fault::Damaged("body"))?.take::<Vec<u8>>()) {
                Ok(bytes) => return Ok(charge.attach(bytes)),
                Err(Fault::TimedOut | Fault::Database(_)) if patience.pause().await => {}
                Err(fault) => return Err(unreadable(&fault)),
            }
        }
    }
}

/// The report of an attempt that could not read what it was to send.
pub(crate) fn unreadable(fault: &Fault) -> Report {
    Report::error(Outcome::Failed, format!("could not read from the store: {}", chain(fault)))
}
