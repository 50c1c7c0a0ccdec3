//! Finding the work that no commit on this node has announced.

use std::time::Duration;

use semel_core::Timestamp;

use super::jobs;
use crate::sql::{Result, Tx};
use crate::{Operation, Sharing, params};

const TIMERS_PER_SWEEP: usize = 1000;

/// Fires due timers, and wakes every lane that could start a job or has a lapsed lease.
#[derive(Debug)]
pub struct Sweep;

/// What a [`Sweep`] found.
#[derive(Clone, Copy, Debug)]
pub struct Swept {
    /// How long until the next timer.
    pub next_timer: Option<Duration>,
}

/// The recursion hops from one lane's ready jobs to the next lane's, however many each has.
const LANES_WITH_WORK: &str = "
    WITH RECURSIVE ready (lane) AS (
        SELECT min(lane) FROM semel.jobs WHERE state = 'ready'
        UNION ALL
        SELECT (SELECT min(jobs.lane) FROM semel.jobs WHERE state = 'ready' AND jobs.lane > ready.lane)
        FROM ready WHERE lane IS NOT NULL
    )
    SELECT lane FROM ready WHERE lane IS NOT NULL
        AND (SELECT 1 FROM semel.lanes WHERE name = lane AND (paused = 1 OR probe_at > $1)) IS NULL
    UNION ALL
    SELECT lane FROM semel.jobs WHERE state = 'running' AND wake_at <= $1";

impl Operation for Sweep {
    type Output = Swept;

    const SHARING: Sharing = Sharing::WithSingleWriter;

    async fn apply(tx: &mut Tx, batch: &[Self]) -> Result<Vec<Swept>> {
        let now = tx.now();
        let due = "SELECT id FROM semel.jobs WHERE state = 'scheduled' AND wake_at <= $1
                   ORDER BY wake_at LIMIT $2 FOR UPDATE SKIP LOCKED";
        let due = tx.all(due, params![now, TIMERS_PER_SWEEP]).await?;
        jobs::set_state(tx, due.into_iter().map(|mut row| row.take()).collect::<Result<_>>()?, "ready")
            .await?;

        for mut row in tx.all(LANES_WITH_WORK, params![now]).await? {
            tx.wake(&row.take::<String>()?.into());
        }
        let next = "SELECT wake_at FROM semel.jobs WHERE state = 'scheduled' ORDER BY wake_at LIMIT 1";
        let next = tx.one(next, params![]).await?.map(|mut row| row.take::<Timestamp>()).transpose()?;
        Ok(vec![Swept { next_timer: next.map(|next| next.since(now)) }; batch.len()])
    }
}
