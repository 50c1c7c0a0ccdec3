//! One destination's share of the queue: its window, its rate and its breaker.
//!
//! A lane starts with a small window, which grows with each answer up to the concurrency cap. Five
//! outages in a row open the breaker. From then on one waiting job at a time goes out as a probe,
//! and any answer that is not an outage closes the breaker again.

use std::time::Duration;

use super::{Outcome, Rate, Schedule};
use crate::{Id, Timestamp};

const FIRST_WINDOW: u32 = 4;
const OUTAGES_TO_OPEN: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How far a rate-limited lane may catch up, since a turn never comes exactly on time.
const RATE_SLACK: Duration = Duration::from_millis(20);

/// A lane's settings.
#[derive(Clone, Debug)]
pub struct LanePolicy {
    /// The most jobs in flight, over all nodes.
    pub concurrency: u32,
    /// The most starts per period, over all nodes.
    pub rate: Option<Rate>,
    /// The waits between a job's attempts.
    pub schedule: Schedule,
}

/// An open breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breaker {
    /// When it opened.
    pub opened_at: Timestamp,
    /// When the next probe may go.
    pub probe_at: Timestamp,
    /// How many probes have gone.
    pub probes: u32,
    /// The rank and id of the last job probed with. The next probe takes the job after it.
    pub cursor: Option<(i64, Id)>,
}

/// A lane's stored state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    /// How many jobs may be in flight, unless the cap is lower.
    pub window: u32,
    /// Outages since the last answer.
    pub outages: u32,
    /// The last start under a rate limit. The next is counted from it, so a new rate holds at once.
    pub last_start: Timestamp,
    /// The breaker, while it is open.
    pub breaker: Option<Breaker>,
    /// Whether its jobs are held until someone resumes it. A paused lane has no open breaker, so
    /// that what is held for a pause does not die of the wait.
    pub paused: bool,
    /// A rate limit of its own, which goes before the policy's.
    pub rate: Option<Rate>,
}

/// What a lane may do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Start up to this many jobs.
    Run(u32),
    /// Start one job, the first after this rank and id, to see whether the destination is back.
    Probe(Option<(i64, Id)>),
    /// Nothing until it is resumed.
    Paused,
    /// Nothing until a job ends.
    Full,
    /// Nothing until this time.
    Wait(Timestamp),
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            window: FIRST_WINDOW,
            outages: 0,
            last_start: Timestamp::default(),
            breaker: None,
            paused: false,
            rate: None,
        }
    }
}

impl Lane {
    /// Learns from the end of an attempt.
    pub fn record(&mut self, outcome: Outcome, policy: &LanePolicy, now: Timestamp) {
        match outcome {
            Outcome::Skipped | Outcome::Lost | Outcome::Expired => {}
            Outcome::Succeeded | Outcome::Failed => {
                self.outages = 0;
                self.breaker = None;
                self.window = self.window.saturating_add(1).min(policy.concurrency).max(FIRST_WINDOW);
            }
            Outcome::Unreachable | Outcome::Unavailable => {
                self.outages = self.outages.saturating_add(1);
                self.window = (self.window / 2).max(FIRST_WINDOW);
                match &mut self.breaker {
                    // No job was to blame, so the oldest goes first when the destination is back.
                    Some(breaker) if outcome == Outcome::Unreachable => breaker.cursor = None,
                    None if self.outages >= OUTAGES_TO_OPEN && !self.paused => {
                        let probe_at = now + FIRST_PAUSE;
                        self.breaker = Some(Breaker { opened_at: now, probe_at, probes: 0, cursor: None });
                    }
                    _ => {}
                }
            }
        }
    }

    /// What the lane may do while `running` of its jobs are in flight.
    pub fn admit(&self, policy: &LanePolicy, running: u32, now: Timestamp) -> Admission {
        let rate = self.rate.or(policy.rate);
        let rate_allows_at = rate.map_or(now, |rate| self.next_start(rate, now));
        let allowed_at = self.breaker.map_or(now, |breaker| breaker.probe_at).max(rate_allows_at);
        // A probe is not held back by the window: the jobs that fill it may hang for a long time.
        let limit =
            if self.breaker.is_some() { policy.concurrency } else { self.window.min(policy.concurrency) };
        let free = limit.saturating_sub(running);
        if self.paused {
            Admission::Paused
        } else if allowed_at > now {
            Admission::Wait(allowed_at)
        } else if free == 0 {
            Admission::Full
        } else if let Some(breaker) = self.breaker {
            Admission::Probe(breaker.cursor)
        } else if let Some(rate) = rate {
            let missed = now.since(rate_allows_at).as_nanos() / rate.spacing().as_nanos();
            Admission::Run(u32::try_from(missed + 1).map_or(free, |due| due.min(free)))
        } else {
            Admission::Run(free)
        }
    }

    /// Notes that the job with this rank and id has started.
    pub fn start(&mut self, job: (i64, Id), policy: &LanePolicy, now: Timestamp) {
        if let Some(rate) = self.rate.or(policy.rate) {
            self.last_start = self.next_start(rate, now);
        }
        if let Some(breaker) = &mut self.breaker {
            breaker.probes = breaker.probes.saturating_add(1);
            breaker.probe_at =
                now + FIRST_PAUSE.saturating_mul(2u32.saturating_pow(breaker.probes)).min(LONGEST_PAUSE);
            breaker.cursor = Some(job);
        }
    }

    /// Jobs that have been due since this time or longer have waited behind the breaker for their
    /// schedule's total time.
    pub fn gives_up_on(&self, policy: &LanePolicy, now: Timestamp) -> Option<Timestamp> {
        let cutoff = now - policy.schedule.total();
        self.breaker.filter(|breaker| breaker.opened_at <= cutoff).map(|_| cutoff)
    }

    fn next_start(&self, rate: Rate, now: Timestamp) -> Timestamp {
        (self.last_start + rate.spacing()).max(now - RATE_SLACK)
    }
}
