//! Delivery rows: one event's way to one endpoint.

use std::sync::Arc;

use semel_core::inbox::EventTime;
use semel_core::{Id, Timestamp, Word};
use semel_store::params;
use semel_store::queue::{self, NewJob};
use semel_store::sql::{Result, Row, Tx};

use super::endpoint::lane_of;

semel_core::worded_enum! {
    pub(super) enum Status {
        Pending = "pending",
        Delivered = "delivered",
        /// Its attempts ran out, or it was held for longer than history is kept.
        Failed = "failed",
        /// Its endpoint was deleted first.
        Canceled = "canceled",
    }
}

pub(super) struct New {
    pub event: Id,
    pub endpoint: Id,
    pub created_at: Timestamp,
}

pub(super) async fn insert(tx: &mut Tx, mut new: Vec<New>) -> Result<()> {
    // Neighbours then share a lane, and with it pages of the queue's index.
    new.sort_by_key(|new| new.endpoint);
    let (mut rows, mut jobs) = (Vec::new(), Vec::new());
    for to_one_endpoint in new.chunk_by(|a, b| a.endpoint == b.endpoint) {
        let lane = lane_of(to_one_endpoint[0].endpoint);
        for New { event, endpoint, created_at } in to_one_endpoint {
            let id = Id::generate();
            rows.push(params![id, *event, *endpoint, Status::Pending.word(), *created_at]);
            jobs.push(job(id, &lane, *created_at));
        }
    }
    tx.insert_each("semel.deliveries (id, event_id, endpoint_id, status, created_at)", rows).await?;
    queue::enqueue(tx, &jobs).await
}

pub(super) fn job(delivery: Id, lane: &Arc<str>, since: Timestamp) -> NewJob {
    NewJob { id: delivery, lane: Arc::clone(lane), entity: None, rank: EventTime::from(since).0 }
}

#[derive(Clone, Debug)]
pub(super) struct Delivery {
    pub id: Id,
    pub endpoint: Id,
    pub status: Status,
    pub finished_at: Option<Timestamp>,
    /// Whether its endpoint is paused, or nothing if that has been deleted.
    pub endpoint_paused: Option<bool>,
    pub attempts: usize,
}

const SELECT: &str = "SELECT id, endpoint_id, status, finished_at,
                             (SELECT paused FROM semel.endpoints WHERE endpoints.id = endpoint_id),
                             (SELECT count(*) FROM semel.attempts WHERE job = deliveries.id AND target IS NOT NULL)
                      FROM semel.deliveries";

fn read(mut row: Row) -> Result<Delivery> {
    Ok(Delivery {
        id: row.take()?,
        endpoint: row.take()?,
        status: row.take_word()?,
        finished_at: row.take()?,
        endpoint_paused: row.take()?,
        attempts: row.take()?,
    })
}

pub(super) async fn of_event(tx: &mut Tx, event: Id) -> Result<Vec<Delivery>> {
    tx.all(&format!("{SELECT} WHERE event_id = $1 ORDER BY id"), params![event])
        .await?
        .into_iter()
        .map(read)
        .collect()
}

pub(super) async fn find(tx: &mut Tx, event: Id, id: Id) -> Result<Option<Delivery>> {
    tx.one(&format!("{SELECT} WHERE id = $1 AND event_id = $2"), params![id, event])
        .await?
        .map(read)
        .transpose()
}

/// The oldest `limit` of an endpoint's undelivered deliveries that were failing between two times.
pub(super) async fn failed_between(
    tx: &mut Tx,
    endpoint: Id,
    since: Timestamp,
    until: Timestamp,
    limit: usize,
) -> Result<Vec<Id>> {
    let sql =
        "SELECT id FROM semel.deliveries WHERE endpoint_id = $1 AND failed_at >= $2 AND created_at <= $3
               ORDER BY failed_at LIMIT $4";
    let rows = tx.all(sql, params![endpoint, since, until, limit]).await?;
    let mut ids = rows.into_iter().map(|mut row| row.take()).collect::<Result<Vec<Id>>>()?;
    ids.sort_unstable();
    Ok(ids)
}

/// Sends deliveries again now, each on a fresh schedule. Returns those that are already on their
/// way, and have been left alone. The endpoint's lane must be locked.
pub(super) async fn restart(tx: &mut Tx, endpoint: Id, ids: &[Id]) -> Result<Vec<Id>> {
    let (lane, now, pending) = (lane_of(endpoint), tx.now(), Status::Pending.word());
    let each = || ids.iter().map(|id| params![*id, pending]).collect();
    tx.execute_each(
        "UPDATE semel.deliveries SET failed_at = NULL WHERE id = $1",
        ids.iter().map(|id| params![*id]).collect(),
    )
    .await?;
    let reopen = "UPDATE semel.deliveries SET status = $2, finished_at = NULL WHERE id = $1 AND status <> $2";
    let reopened = tx.execute_each(reopen, each()).await?;
    let restarted = queue::restart(tx, &lane, ids).await?;

    let jobs =
        ids.iter().zip(&reopened).filter(|(_, reopened)| **reopened).map(|(id, _)| job(*id, &lane, now));
    queue::enqueue(tx, &jobs.collect::<Vec<_>>()).await?;
    // Whoever asks for this believes that the endpoint is back.
    queue::change_lane(tx, &lane, |lane| lane.breaker.iter_mut().for_each(|breaker| breaker.probe_at = now))
        .await?;
    let untouched =
        ids.iter().zip(reopened.into_iter().zip(restarted)).filter(|(_, changed)| *changed == (false, false));
    Ok(untouched.map(|(id, _)| *id).collect())
}

/// Has a delivery that is on its way sent once more when it ends.
pub(super) async fn resend_afterwards(tx: &mut Tx, id: Id) -> Result<()> {
    tx.execute("UPDATE semel.deliveries SET resends = resends + 1 WHERE id = $1", params![id]).await.map(drop)
}

/// Closes deliveries whose jobs have ended, but for those that are to be sent once more.
pub(super) async fn close(tx: &mut Tx, ended: &[(Id, &Arc<str>, Status)]) -> Result<()> {
    let now = tx.now();
    let close = "UPDATE semel.deliveries SET status = CASE status WHEN 'canceled' THEN status ELSE $2 END, finished_at = $3, failed_at = $4
                 WHERE id = $1 AND resends = 0";
    let rows = ended
        .iter()
        .map(|(id, _, status)| params![*id, status.word(), now, (*status == Status::Failed).then_some(now)]);
    let closed = tx.execute_each(close, rows.collect()).await?;

    let again: Vec<_> = ended
        .iter()
        .zip(closed)
        .filter(|(_, closed)| !closed)
        .map(|((id, lane, _), _)| job(*id, lane, now))
        .collect();
    let count_down = "UPDATE semel.deliveries SET resends = resends - 1, failed_at = NULL WHERE id = $1";
    let there = tx.execute_each(count_down, again.iter().map(|job| params![job.id]).collect()).await?;
    queue::enqueue(
        tx,
        &again.into_iter().zip(there).filter_map(|(job, there)| there.then_some(job)).collect::<Vec<_>>(),
    )
    .await
}
