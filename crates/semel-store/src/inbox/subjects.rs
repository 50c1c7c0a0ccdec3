//! Inbox events as the subjects of jobs.

use bytes::Bytes;
use http::HeaderMap;
use semel_core::inbox::{EventStatus, EventTime, Marks, Order};
use semel_core::{Id, Word};

use super::events::{self, Payload};
use crate::queue::{Ended, Ending, Job, Subjects};
use crate::sql::{Result, Row, Tx};
use crate::{Fault, Store, params};

/// A larger body is not read with the claim, so that a turn stays small.
const INLINE_BODY: usize = 64 << 10;

/// The jobs that hand inbox events to a handler.
#[derive(Debug)]
pub struct InboxJobs;

/// An event that is about to be handled.
#[derive(Debug)]
pub struct Delivery {
    /// Our id for it.
    pub id: Id,
    /// The provider's id for it.
    pub event_id: Option<String>,
    /// Where it stands among its entity's events, if it has an entity and a time.
    pub order: Option<Order>,
    /// Whether a strictly newer event of its entity is done.
    pub superseded: bool,
    /// The size of its body.
    pub size: usize,
    inline: Option<(Vec<u8>, Vec<u8>)>,
}

impl Delivery {
    /// Its headers and body, which are read now if the body is large.
    pub async fn payload(&mut self, store: &Store) -> Result<(HeaderMap, Bytes)> {
        let (id, reader) = (self.id, store.clone());
        let payload = match self.inline.take() {
            Some((headers, body)) => Some(Payload::open(store.vault(), id, headers, body)?),
            None => {
                store
                    .read(move |tx| Box::pin(async move { events::payload(tx, reader.vault(), id).await }))
                    .await?
            }
        };
        payload.map(|payload| (payload.headers, payload.body)).ok_or(Fault::Damaged("event"))
    }
}

impl Subjects for InboxJobs {
    type Payload = Delivery;

    async fn start(tx: &mut Tx, jobs: &[Job]) -> Result<Vec<Delivery>> {
        let sql = "SELECT event_id, size, headers, CASE WHEN size <= $2 THEN body END
                   FROM semel.inbox_events, semel.inbox_payloads
                   WHERE inbox_events.id = $1 AND inbox_payloads.id = $1";
        let rows = tx.one_each(sql, jobs.iter().map(|job| params![job.id, INLINE_BODY]).collect()).await?;
        let mut standings = mark_attempts(tx, jobs).await?.into_iter();
        let read = |(job, row): (&Job, Option<Row>)| {
            let (order, superseded) = job.entity.and_then(|_| standings.next()).unzip();
            let mut delivery = Delivery {
                id: job.id,
                event_id: None,
                order,
                superseded: superseded == Some(true),
                size: 0,
                inline: None,
            };
            // A job whose event has gone fails by itself when it runs, and not the whole turn here.
            if let Some(mut row) = row {
                (delivery.event_id, delivery.size) = (row.take()?, row.take()?);
                delivery.inline = Option::zip(row.take()?, row.take()?);
            }
            Ok(delivery)
        };
        jobs.iter().zip(rows).map(read).collect()
    }

    async fn finish(tx: &mut Tx, ended: &[Ended]) -> Result<()> {
        let statuses = ended.iter().map(|Ended { job, ending }| {
            (job.id, if *ending == Ending::Done { EventStatus::Done } else { EventStatus::Dead })
        });
        set_statuses(tx, statuses.collect()).await?;

        let done = ended.iter().filter(|ended| ended.ending == Ending::Done);
        let done = done.filter_map(|Ended { job, .. }| Some(params![job.entity.as_ref()?, job.rank]));
        let sql = "UPDATE semel.inbox_marks SET newest_done = $2 WHERE digest = $1 AND (newest_done IS NULL OR newest_done < $2)";
        tx.execute_each(sql, done.collect()).await.map(drop)
    }
}

pub(super) async fn set_statuses(tx: &mut Tx, statuses: Vec<(Id, EventStatus)>) -> Result<()> {
    let now = tx.now();
    let rows = statuses.into_iter().map(|(id, status)| {
        params![
            id,
            status.word(),
            matches!(status, EventStatus::Done | EventStatus::Discarded).then_some(now)
        ]
    });
    let sql = "UPDATE semel.inbox_events SET status = $2, finished_at = $3 WHERE id = $1";
    tx.execute_each(sql, rows.collect()).await.map(drop)
}

/// The order of each job that has an entity, and whether it is superseded. This commits with the
/// claim, so an attempt that a crash cuts short still counts. An ordered job's rank is its time.
async fn mark_attempts(tx: &mut Tx, jobs: &[Job]) -> Result<Vec<(Order, bool)>> {
    let ordered: Vec<_> =
        jobs.iter().filter_map(|job| Some((job.id, job.entity.as_ref()?, EventTime(job.rank)))).collect();
    let sql = "SELECT newest, sole_holder, newest_done FROM semel.inbox_marks WHERE digest = $1";
    let stored = tx.one_each(sql, ordered.iter().map(|(_, entity, _)| params![*entity]).collect()).await?;

    let (mut standings, mut rows) = (Vec::new(), Vec::new());
    for ((id, entity, time), row) in ordered.into_iter().zip(stored) {
        let mut marks = match row {
            Some(mut row) => {
                Marks { newest: row.take()?, sole_holder: row.take()?, newest_done: row.take()? }
            }
            None => Marks::first(id, time),
        };
        standings.push((marks.attempt(id, time), marks.supersedes(time)));
        rows.push(params![entity, tx.now(), marks.newest, marks.sole_holder]);
    }
    let update = "ON CONFLICT (digest) DO UPDATE
                  SET attempted_at = excluded.attempted_at, newest = excluded.newest, sole_holder = excluded.sole_holder";
    tx.upsert_each("semel.inbox_marks (digest, attempted_at, newest, sole_holder)", update, rows).await?;
    Ok(standings)
}
