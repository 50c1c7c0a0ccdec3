//! What becomes of a job after an attempt.

use std::time::Duration;

crate::worded_enum! {
    /// How one attempt ended.
    pub enum Outcome {
        /// The work is done.
        Succeeded = "succeeded",
        /// The work was no longer needed, and the destination was not called.
        Skipped = "skipped",
        /// The destination is up, and did not take this job.
        Failed = "failed",
        /// No connection could be made. This cannot be the job's fault.
        Unreachable = "unreachable",
        /// A timeout, a broken connection, 502, 503 or 504: an outage, or this job's fault.
        Unavailable = "unavailable",
        /// The worker vanished, and its lease ran out.
        Lost = "lost",
        /// The job waited behind an open breaker for its schedule's total time. No call was made.
        Expired = "expired",
    }
}

impl Outcome {
    /// The outcome of an HTTP call that was answered with `status`.
    pub fn of_status(status: http::StatusCode) -> Self {
        match status.as_u16() {
            200..300 => Self::Succeeded,
            502..=504 => Self::Unavailable,
            _ => Self::Failed,
        }
    }

    /// Whether this suggests that the destination is down.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Unreachable | Self::Unavailable)
    }
}

/// What becomes of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is finished.
    Done,
    /// It has no attempts left.
    Dead,
    /// It is tried again after this wait.
    Retry(Duration),
    /// It waits behind the open breaker, and gets the attempt back.
    Hold,
}

/// The waits between attempts. A job has one attempt more than there are waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(Vec<Duration>);

impl Schedule {
    /// A schedule with these waits.
    pub fn new(waits: impl IntoIterator<Item = Duration>) -> Self {
        Self(waits.into_iter().collect())
    }

    /// All waits together.
    pub fn total(&self) -> Duration {
        self.0.iter().fold(Duration::ZERO, |total, wait| total.saturating_add(*wait))
    }

    /// The fate of a job whose attempt number `attempt` (from 1) ended in `outcome`.
    ///
    /// `jitter`, from 0 to 1, lengthens a wait by up to a fifth, so that jobs that failed together
    /// do not come back together.
    pub fn fate(&self, attempt: u32, outcome: Outcome, breaker_open: bool, jitter: f64) -> Fate {
        let wait = self.0.get(attempt.saturating_sub(1) as usize);
        match (outcome, wait) {
            (Outcome::Succeeded | Outcome::Skipped, _) => Fate::Done,
            _ if outcome.is_outage() && breaker_open => Fate::Hold,
            (Outcome::Expired, _) | (_, None) => Fate::Dead,
            // The job has already sat out its lease.
            (Outcome::Lost, Some(_)) => Fate::Retry(Duration::ZERO),
            (_, Some(wait)) => Fate::Retry(wait.saturating_add(wait.mul_f64(jitter / 5.0))),
        }
    }
}
