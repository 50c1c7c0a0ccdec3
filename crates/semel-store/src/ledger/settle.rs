//! What the holder of a claim can do with it.

use std::sync::Arc;
use std::time::Duration;

use semel_core::idempotency::{Caller, Cause, Key, KeyDigest, KeyState, Settlement};
use semel_core::{Id, Timestamp, Word};

use super::Terms;
use crate::sql::{Result, Tx};
use crate::{Operation, Store, params};

/// One request's hold on a key.
#[derive(Clone, Debug)]
pub struct Lease {
    pub(super) id: Id,
    pub(super) owner: Arc<str>,
    pub(super) digest: KeyDigest,
    pub(super) terms: Terms,
    history: Duration,
}

impl Lease {
    /// A new lease on `key`, to be claimed. `owner` says whose listing shows it.
    pub fn new(store: &Store, owner: Arc<str>, key: &Key, caller: &Caller, terms: Terms) -> Self {
        let digest = KeyDigest::new(store.vault().salt(), key, &caller.scope);
        Self { id: Id::generate(), owner, digest, terms, history: store.retention().history }
    }

    /// The key and its scope.
    pub fn digest(&self) -> KeyDigest {
        self.digest
    }

    /// The id of the key's record.
    pub fn id(&self) -> Id {
        self.id
    }

    /// Until when a key that ends at `ends_at` without an outcome stays in the listing.
    pub(super) fn listed_until(&self, ends_at: Timestamp) -> Timestamp {
        ends_at + self.history.max(self.terms.window)
    }
}

/// Extends a lease. Yields whether the claim is still running.
#[derive(Debug)]
pub struct Renew(pub Lease);

impl Operation for Renew {
    type Output = bool;

    async fn apply(tx: &mut Tx, batch: &[Self]) -> Result<Vec<bool>> {
        let sql =
            "UPDATE semel.keys SET ends_at = $4, purge_at = $5 WHERE digest = $1 AND id = $2 AND state = $3";
        let rows = batch.iter().map(|Self(lease)| {
            let ends_at = tx.now() + lease.terms.lease;
            params![&lease.digest.0, lease.id, KeyState::Running.word(), ends_at, lease.listed_until(ends_at)]
        });
        tx.execute_each(sql, rows.collect()).await
    }
}

/// Records how a claimed request ended. Yields whether the claim was still there to be settled;
/// it is not once it has been taken over or completed, so settling twice is harmless.
#[derive(Clone, Debug)]
pub struct Settle {
    lease: Lease,
    /// Nothing frees the key.
    state: Option<KeyState>,
    status: Option<u16>,
    cause: Option<Cause>,
    answer: Option<Arc<Vec<u8>>>,
    resource_id: Option<String>,
}

impl Settle {
    /// Seals what is to be kept, so that the writer does not have to.
    pub fn new(store: &Store, lease: Lease, settlement: &Settlement) -> Self {
        let (state, status, cause, answer) = match settlement {
            Settlement::Free => (None, None, None, None),
            Settlement::Completed(answer) => {
                (Some(KeyState::Completed), Some(answer.status), None, Some(answer))
            }
            Settlement::Closed(status, cause) => (Some(KeyState::Completed), *status, Some(*cause), None),
            Settlement::Unknown(status, cause) => (Some(KeyState::Unknown), *status, Some(*cause), None),
        };
        let answer = answer.map(|answer| Arc::new(store.vault().seal(lease.id, answer.encode())));
        Self { lease, state, status: status.map(|status| status.as_u16()), cause, answer, resource_id: None }
    }

    /// Names what the request made or changed.
    #[must_use]
    pub fn with_resource(self, resource_id: Option<String>) -> Self {
        Self { resource_id, ..self }
    }
}

impl Operation for Settle {
    type Output = bool;

    fn weight(&self) -> usize {
        self.answer.as_ref().map_or(0, |answer| answer.len())
    }

    async fn apply(tx: &mut Tx, batch: &[Self]) -> Result<Vec<bool>> {
        let (now, completed) = (tx.now(), KeyState::Completed.word());
        let (mut freed, mut kept) = (Vec::new(), Vec::new());
        for Self { lease, state, status, cause, answer, resource_id } in batch {
            let Some(state) = state else {
                freed.push(params![&lease.digest.0, lease.id, completed]);
                continue;
            };
            let purge_at =
                if *state == KeyState::Unknown { lease.listed_until(now) } else { now + lease.terms.window };
            kept.push(params![
                &lease.digest.0,
                lease.id,
                completed,
                state.word(),
                *status,
                cause.map(Word::word),
                answer.as_ref().map(|answer| answer.as_slice()),
                resource_id.as_ref(),
                now,
                purge_at,
            ]);
        }
        let free = "DELETE FROM semel.keys WHERE digest = $1 AND id = $2 AND state <> $3";
        // A key that an operator has released takes a late answer, but does not turn unknown again.
        let keep = "UPDATE semel.keys
                    SET state = $4, status = $5, cause = $6, answer = $7, resource_id = $8, ends_at = $9, purge_at = $10
                    WHERE digest = $1 AND id = $2 AND state <> $3 AND (state <> 'released' OR $4 <> 'unknown')";
        let mut freed = tx.execute_each(free, freed).await?.into_iter();
        let mut kept = tx.execute_each(keep, kept).await?.into_iter();
        Ok(batch
            .iter()
            .filter_map(|settle| if settle.state.is_some() { kept.next() } else { freed.next() })
            .collect())
    }
}

/// Undoes a claim whose commit was in doubt, and whose request was therefore never sent. Yields
/// false while that commit may still land, in which case it must be tried again.
#[derive(Debug)]
pub struct Abandon(pub Lease);

impl Operation for Abandon {
    type Output = bool;

    async fn apply(tx: &mut Tx, batch: &[Self]) -> Result<Vec<bool>> {
        let mut outputs = Vec::new();
        for Self(lease) in batch {
            // The claim's transaction holds this lock for as long as it is open.
            outputs.push(tx.try_lock(&lease.digest.0).await?);
            tx.execute(
                "DELETE FROM semel.keys WHERE digest = $1 AND id = $2",
                params![&lease.digest.0, lease.id],
            )
            .await?;
        }
        Ok(outputs)
    }
}
