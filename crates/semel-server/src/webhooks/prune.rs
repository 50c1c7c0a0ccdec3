//! Deleting old events and deliveries, and giving up on what has been held for too long.

use std::sync::Arc;

use semel::Retention;
use semel_core::inbox::EventTime;
use semel_store::sql::{Result, Tx};
use semel_store::{Expiry, params, queue};

use super::deliveries::{self, Status};
use super::endpoint::{drop_lanes, endpoint_of, lane_of};

const HELD_PER_LANE: usize = 500;
const LANES_PER_PASS: usize = 8;

const EXPIRIES: &[Expiry] = &[
    Expiry {
        due: "SELECT id FROM semel.deliveries WHERE finished_at <= $1 ORDER BY finished_at",
        cutoff: |now, retention| now - retention.history,
        deletes: &["DELETE FROM semel.deliveries WHERE id = $1", "DELETE FROM semel.attempts WHERE job = $1"],
    },
    // An event goes after its last delivery, and never while it waits to be fanned out.
    Expiry {
        due: "SELECT id FROM semel.events WHERE created_at <= $1
                  AND (SELECT 1 FROM semel.deliveries WHERE event_id = events.id LIMIT 1) IS NULL
                  AND (SELECT 1 FROM semel.jobs WHERE jobs.id = events.id) IS NULL
              ORDER BY created_at",
        cutoff: |now, retention| now - retention.history,
        deletes: &["DELETE FROM semel.events WHERE id = $1", "DELETE FROM semel.attempts WHERE job = $1"],
    },
];

pub(crate) async fn prune_finished(tx: &mut Tx, retention: Retention) -> Result<bool> {
    semel_store::expire(tx, retention, EXPIRIES).await
}

/// The lanes of paused endpoints, and then those whose endpoint has been deleted. An attempt that
/// was on its way at the deletion can still be answered with a 410, and nobody could resume its lane.
async fn paused_lanes(tx: &mut Tx) -> Result<(Vec<Arc<str>>, Vec<Arc<str>>)> {
    let rows = tx.all("SELECT name FROM semel.lanes WHERE paused = 1", params![]).await?;
    let names = rows.into_iter().map(|mut row| row.take()).collect::<Result<Vec<String>>>()?;
    let mut ids: Vec<_> = names.iter().filter_map(|name| endpoint_of(name)).collect();
    ids.sort_unstable();
    let sql = "SELECT id FROM semel.endpoints WHERE id = $1";
    let found = tx.one_each(sql, ids.iter().map(|id| params![*id]).collect()).await?;
    let (mut lanes, mut orphans) = (Vec::new(), Vec::new());
    for (id, endpoint) in ids.into_iter().zip(found) {
        if endpoint.is_some() { &mut lanes } else { &mut orphans }.push(lane_of(id));
    }
    Ok((lanes, orphans))
}

/// Fails the deliveries that a paused endpoint has held for as long as history is kept.
pub(crate) async fn prune_held(tx: &mut Tx, retention: Retention) -> Result<bool> {
    let (lanes, orphans) = paused_lanes(tx).await?;
    if !orphans.is_empty() {
        drop_lanes(tx, &orphans).await?;
        return Ok(true);
    }
    let held =
        queue::held_since(tx, &lanes, EventTime::from(tx.now() - retention.history).0, HELD_PER_LANE).await?;
    let mut more = false;
    for (lane, held) in lanes.iter().zip(held).filter(|(_, held)| !held.is_empty()).take(LANES_PER_PASS) {
        queue::lock_lane(tx, lane).await?;
        // It may have been resumed before the lock was had.
        if queue::lane(tx, lane).await?.paused {
            let ended = queue::cancel(tx, lane, &held).await?;
            deliveries::close(
                tx,
                &ended.into_iter().map(|id| (id, lane, Status::Failed)).collect::<Vec<_>>(),
            )
            .await?;
            more = true;
        }
    }
    Ok(more)
}
