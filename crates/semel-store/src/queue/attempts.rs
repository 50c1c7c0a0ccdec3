//! The history of a job's attempts.

use std::time::Duration;

use semel_core::queue::Outcome;
use semel_core::{Id, Timestamp, Word};

use super::Job;
use crate::params;
use crate::sql::{Result, Row, Tx};

/// What a worker has to say of an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// How it ended.
    pub outcome: Outcome,
    /// How long it took.
    pub duration: Duration,
    /// The destination's status code.
    pub status: Option<u16>,
    /// The start of the destination's answer.
    pub response: Option<String>,
    /// What went wrong, if there was no answer.
    pub error: Option<String>,
    /// The least time before the next attempt, if the destination asked for one.
    pub retry_after: Option<Duration>,
    /// What was called. Attempts that name it can be listed by lane.
    pub target: Option<String>,
    /// Pauses the lane. The job is held, and gets the attempt back.
    pub pause: bool,
    /// For [`Subjects::attempted`](super::Subjects::attempted). It is not stored.
    pub note: Vec<u8>,
}

impl Report {
    /// A report that has only an outcome.
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            duration: Duration::ZERO,
            status: None,
            response: None,
            error: None,
            retry_after: None,
            target: None,
            pause: false,
            note: Vec::new(),
        }
    }

    /// A report of an attempt that got no answer.
    pub fn error(outcome: Outcome, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::new(outcome) }
    }
}

/// One recorded attempt.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Its id.
    pub id: Id,
    /// Its place in the job's schedule, from 1.
    pub number: u32,
    /// Whether it used up one of the job's attempts. A failure behind an open breaker does not.
    pub counted: bool,
    /// When it began.
    pub started_at: Timestamp,
    /// How it went.
    pub report: Report,
}

const COLUMNS: &str =
    "job, id, number, counted, started_at, outcome, duration_us, status, response, error, target";

pub(super) async fn record(tx: &mut Tx, attempts: &[(Job, Attempt)]) -> Result<()> {
    let rows = attempts.iter().map(|(job, Attempt { id, number, counted, started_at, report })| {
        let Report { outcome, duration, status, response, error, target, .. } = report;
        let lane = target.as_ref().map(|_| &*job.lane);
        params![
            job.id,
            *id,
            *number,
            *counted,
            *started_at,
            outcome.word(),
            *duration,
            *status,
            response.as_ref(),
            error.as_ref(),
            target.as_ref(),
            lane
        ]
    });
    tx.insert_each(&format!("semel.attempts ({COLUMNS}, lane)"), rows.collect()).await
}

/// The newest `limit` attempts of a job, oldest first.
pub async fn attempts(tx: &mut Tx, job: Id, limit: usize) -> Result<Vec<Attempt>> {
    let sql = format!("SELECT {COLUMNS} FROM semel.attempts WHERE job = $1 ORDER BY id DESC LIMIT $2");
    tx.all(&sql, params![job, limit]).await?.into_iter().rev().map(|row| Ok(read(row)?.1)).collect()
}

/// The newest `limit` calls that a lane began strictly between two times, newest first, each with
/// its job's id.
pub async fn calls(
    tx: &mut Tx,
    lane: &str,
    after: Timestamp,
    before: Timestamp,
    limit: usize,
) -> Result<Vec<(Id, Attempt)>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM semel.attempts WHERE lane = $1 AND started_at > $2 AND started_at < $3
         ORDER BY started_at DESC LIMIT $4"
    );
    tx.all(&sql, params![lane, after, before, limit]).await?.into_iter().map(read).collect()
}

fn read(mut row: Row) -> Result<(Id, Attempt)> {
    let (job, id, number, counted, started_at) =
        (row.take()?, row.take()?, row.take()?, row.take()?, row.take()?);
    let outcome = row.take_word()?;
    let report = Report {
        duration: row.take()?,
        status: row.take()?,
        response: row.take()?,
        error: row.take()?,
        target: row.take()?,
        ..Report::new(outcome)
    };
    Ok((job, Attempt { id, number, counted, started_at, report }))
}
