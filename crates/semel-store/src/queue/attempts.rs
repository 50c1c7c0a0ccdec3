//! The history of a job's attempts.

use std::time::Duration;

use semel_core::queue::Outcome;
use semel_core::{Id, Timestamp, Word};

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

pub(super) async fn record(tx: &mut Tx, attempts: &[(Id, Attempt)]) -> Result<()> {
    let rows = attempts.iter().map(|(job, Attempt { id, number, counted, started_at, report })| {
        let Report { outcome, duration, status, response, error, .. } = report;
        params![
            *job,
            *id,
            *number,
            *counted,
            *started_at,
            outcome.word(),
            *duration,
            *status,
            response.as_ref(),
            error.as_ref()
        ]
    });
    let into = "semel.attempts (job, id, number, counted, started_at, outcome, duration_us, status, response, error)";
    tx.insert_each(into, rows.collect()).await
}

/// The newest `limit` attempts of a job, oldest first.
pub async fn attempts(tx: &mut Tx, job: Id, limit: usize) -> Result<Vec<Attempt>> {
    let sql = "SELECT id, number, counted, started_at, outcome, duration_us, status, response, error
               FROM semel.attempts WHERE job = $1 ORDER BY id DESC LIMIT $2";
    let read = |mut row: Row| {
        Ok(Attempt {
            id: row.take()?,
            number: row.take()?,
            counted: row.take()?,
            started_at: row.take()?,
            report: Report {
                outcome: row.take_word()?,
                duration: row.take()?,
                status: row.take()?,
                response: row.take()?,
                error: row.take()?,
                retry_after: None,
            },
        })
    };
    tx.all(sql, params![job, limit]).await?.into_iter().rev().map(read).collect()
}
