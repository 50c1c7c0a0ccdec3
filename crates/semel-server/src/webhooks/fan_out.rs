//! Storing events, and giving each a delivery for every endpoint that wants it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use semel::worker::{Handler, Job, Report, Subjects};
use semel_core::inbox::EventTime;
use semel_core::queue::{LanePolicy, Outcome, Schedule};
use semel_core::{Id, Timestamp};
use semel_store::params;
use semel_store::queue::{self, Ended, NewJob};
use semel_store::sql::{Result, Tx};

use super::deliveries;
use crate::api::Append;

/// `semel.publish()` uses this name too.
static LANE: LazyLock<Arc<str>> = LazyLock::new(|| "fan-out".into());
/// An event with more subscribers is fanned out by a job, so that accepting stays quick.
const FANNED_OUT_AT_ONCE: usize = 8;

/// An event that is about to be stored.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub id: Id,
    workspace: Id,
    kind: String,
    occurred_at: String,
    pub(super) body: Vec<u8>,
}

impl Event {
    /// `data` is JSON text, and is sent exactly as it is. `occurred_at` is RFC 3339.
    pub(crate) fn new(workspace: Id, kind: &str, occurred_at: String, data: &str) -> Self {
        let body = format!(
            r#"{{"type":{},"timestamp":"{occurred_at}","data":{data}}}"#,
            serde_json::Value::from(kind)
        );
        Self { id: Id::generate(), workspace, kind: kind.to_owned(), occurred_at, body: body.into_bytes() }
    }
}

impl Append for Event {
    fn weight(&self) -> usize {
        self.body.len()
    }

    async fn append(tx: &mut Tx, batch: &[&Self]) -> Result<()> {
        publish(tx, batch).await
    }
}

/// Stores events, with their deliveries or the job that will make them.
pub(crate) async fn publish(tx: &mut Tx, events: &[&Event]) -> Result<()> {
    let now = tx.now();
    let rows = events.iter().map(|event| {
        params![event.id, event.workspace, &event.kind, &event.occurred_at, now, event.body.as_slice()]
    });
    tx.insert_each("semel.events (id, workspace_id, type, occurred_at, created_at, body)", rows.collect())
        .await?;

    let events: Vec<_> =
        events.iter().map(|event| (event.id, event.workspace, event.kind.as_str(), now)).collect();
    let too_wide = fan_out(tx, &events, FANNED_OUT_AT_ONCE).await?;
    let job = |id| NewJob { id, lane: Arc::clone(&LANE), entity: None, rank: EventTime::from(now).0 };
    queue::enqueue(tx, &too_wide.into_iter().map(job).collect::<Vec<_>>()).await
}

/// Makes the deliveries of each event (id, workspace, type and age) that has at most `widest`
/// subscribers. Returns the other events' ids.
async fn fan_out(tx: &mut Tx, events: &[(Id, Id, &str, Timestamp)], widest: usize) -> Result<Vec<Id>> {
    let topics: BTreeSet<_> =
        events.iter().flat_map(|(_, workspace, kind, _)| [(*workspace, *kind), (*workspace, "*")]).collect();
    let sql = "SELECT endpoint_id FROM semel.subscriptions WHERE workspace_id = $1 AND type = $2 LIMIT $3";
    let rows = tx
        .all_each(
            sql,
            topics
                .iter()
                .map(|(workspace, kind)| params![*workspace, *kind, widest.saturating_add(1)])
                .collect(),
        )
        .await?;
    let mut subscribers = BTreeMap::new();
    for (topic, rows) in topics.into_iter().zip(rows) {
        subscribers.insert(topic, rows.into_iter().map(|mut row| row.take()).collect::<Result<Vec<Id>>>()?);
    }

    let (mut new, mut too_wide) = (Vec::new(), Vec::new());
    for &(event, workspace, kind, created_at) in events {
        let endpoints = subscribers[&(workspace, kind)].iter().chain(&subscribers[&(workspace, "*")]);
        if endpoints.clone().count() > widest {
            too_wide.push(event);
        } else {
            new.extend(endpoints.map(|&endpoint| deliveries::New { event, endpoint, created_at }));
        }
    }
    deliveries::insert(tx, new).await?;
    Ok(too_wide)
}

/// The job that fans out wide events, and those that `semel.publish()` has stored.
///
/// The work is all in the store, so it is done in the commit that ends the job: exactly once.
#[derive(Debug)]
pub(crate) struct FanOut;

impl Handler for FanOut {
    type Subjects = Self;

    fn policy(&self, lane: &str) -> Option<Arc<LanePolicy>> {
        (lane == &**LANE)
            .then(|| Arc::new(LanePolicy { concurrency: 16, rate: None, schedule: Schedule::new([]) }))
    }

    async fn attempt(&self, _: &Job, (): ()) -> Report {
        Report::new(Outcome::Succeeded)
    }
}

impl Subjects for FanOut {
    type Payload = ();

    async fn start(_: &mut Tx, jobs: &[Job]) -> Result<Vec<()>> {
        Ok(vec![(); jobs.len()])
    }

    /// Also for a job that is dead, which can only mean that its node crashed.
    async fn finish(tx: &mut Tx, ended: &[Ended]) -> Result<()> {
        let sql = "SELECT id, workspace_id, type, created_at FROM semel.events WHERE id = $1";
        let rows = tx.one_each(sql, ended.iter().map(|ended| params![ended.job.id]).collect()).await?;
        let events = rows
            .into_iter()
            .flatten()
            .map(|mut row| Ok((row.take()?, row.take()?, row.take()?, row.take()?)));
        let events: Vec<(Id, Id, String, Timestamp)> = events.collect::<Result<_>>()?;
        let events: Vec<_> = events
            .iter()
            .map(|(id, workspace, kind, created_at)| (*id, *workspace, kind.as_str(), *created_at))
            .collect();
        fan_out(tx, &events, usize::MAX).await.map(drop)
    }
}
