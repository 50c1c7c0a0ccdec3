//! What an operator can do to events.

use std::sync::Arc;

use semel_core::Id;
use semel_core::inbox::EventStatus;

use super::accept::rank;
use super::subjects::set_statuses;
use super::{EventInfo, lane_of};
use crate::params;
use crate::queue::{self, NewJob};
use crate::sql::{Result, Tx};

/// Hands `events` to the handler again: at once if they are pending, and otherwise on a fresh
/// schedule. Returns how many there still were.
pub async fn retry(tx: &mut Tx, source: &str, events: &[EventInfo]) -> Result<usize> {
    let lane = lane_of(source);
    let (pending, finished): (Vec<_>, Vec<_>) =
        lock(tx, &lane, events).await?.into_iter().partition(|(_, status)| *status == EventStatus::Pending);
    let jobs = finished.iter().map(|(event, _)| NewJob {
        id: event.id,
        lane: Arc::clone(&lane),
        entity: event.entity_digest,
        rank: rank(event.event_time, event.received_at),
    });
    queue::enqueue(tx, &jobs.collect::<Vec<_>>()).await?;
    set_statuses(tx, finished.iter().map(|(event, _)| (event.id, EventStatus::Pending)).collect()).await?;
    queue::hasten(tx, &lane, &pending.iter().map(|(event, _)| event.id).collect::<Vec<_>>()).await?;
    Ok(pending.len() + finished.len())
}

/// Gives up on those of `events` that are dead, or pending and not in flight. Returns how many.
pub async fn discard(tx: &mut Tx, source: &str, events: &[EventInfo]) -> Result<usize> {
    let lane = lane_of(source);
    let events = lock(tx, &lane, events).await?;
    let with_status = |wanted| -> Vec<Id> {
        events.iter().filter(|(_, status)| *status == wanted).map(|(event, _)| event.id).collect()
    };
    let mut discarded = with_status(EventStatus::Dead);
    discarded.extend(queue::cancel(tx, &lane, &with_status(EventStatus::Pending)).await?);
    set_statuses(tx, discarded.iter().map(|id| (*id, EventStatus::Discarded)).collect()).await?;
    Ok(discarded.len())
}

/// Keeps workers and the pruner away from `events`, and gives each one's status as it is now.
async fn lock<'e>(
    tx: &mut Tx,
    lane: &str,
    events: &'e [EventInfo],
) -> Result<Vec<(&'e EventInfo, EventStatus)>> {
    queue::lock_lane(tx, lane).await?;
    let sql = "SELECT status FROM semel.inbox_events WHERE id = $1 FOR UPDATE";
    let rows = tx.one_each(sql, events.iter().map(|event| params![event.id]).collect()).await?;
    let found = events.iter().zip(rows).filter_map(|(event, row)| Some((event, row?)));
    found.map(|(event, mut row)| Ok((event, row.take_word()?))).collect()
}
