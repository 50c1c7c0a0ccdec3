//! Which failures are tried again, when, and what they say about the outcome.

use std::time::Duration;

use http::StatusCode;
use semel_core::error::Code;
use semel_core::{Timestamp, headers, idempotency};

use crate::{Failure, Response};

/// How a call is retried.
#[derive(Clone, Copy, Debug)]
pub struct Retries {
    /// The most tries, the first included. The default is 5.
    pub tries: u32,
    /// The wait after the first try. It doubles with each try, and a random part of up to half is
    /// taken off. The default is 500 ms.
    pub backoff: Duration,
    /// The cap on one wait. A longer `Retry-After` ends the call. The default is 60 s.
    pub longest_wait: Duration,
    /// The time for one try, up to the end of its answer. The default is 65 s, which outlasts a
    /// gateway's default `timeout`.
    pub timeout: Duration,
    /// The server's idempotency window, after which the key would run again. The default is 3 h.
    pub window: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            tries: 5,
            backoff: Duration::from_millis(500),
            longest_wait: Duration::from_secs(60),
            timeout: Duration::from_secs(65),
            window: Duration::from_secs(3 * 3600),
        }
    }
}

impl Retries {
    /// The wait after `tries` tries, unless the call ends there. `jitter` is from 0 to 1.
    pub(crate) fn wait(
        &self,
        tries: u32,
        last: &Failure,
        elapsed: Duration,
        jitter: f64,
    ) -> Option<Duration> {
        let doubled = self.backoff.saturating_mul(2u32.saturating_pow(tries - 1)).min(self.longest_wait);
        let asked = match last {
            Failure::Answered(response) => headers::retry_after(&response.headers, Timestamp::now()),
            _ => None,
        };
        let wait = (doubled - (doubled / 2).mul_f64(jitter)).max(asked.unwrap_or_default());
        let in_time = wait <= self.longest_wait && elapsed.saturating_add(wait) < self.window;
        (tries < self.tries && in_time).then_some(wait)
    }
}

pub(crate) fn is_retried(response: &Response) -> bool {
    match response.status {
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::CONFLICT => response.has_code(&[Code::RequestInProgress]),
        status => status.is_server_error(),
    }
}

/// Whether the write may have taken effect, or may still, for all that this try shows.
pub(crate) fn may_have_run(failure: &Failure) -> bool {
    match failure {
        Failure::NotSent { .. } => false,
        Failure::Lost { .. } => true,
        Failure::Answered(response) => {
            !matches!(response.status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
                && !response.has_code(&[Code::IdempotencyUnavailable, Code::UpstreamUnreachable])
        }
    }
}

/// Whether the outcome is unknown after a refusal. One that is given before the key is looked at,
/// such as a 401, says nothing about the tries before it.
pub(crate) fn is_in_doubt(refusal: &Response, earlier_may_have_run: bool) -> bool {
    let settles = match refusal.status {
        _ if refusal.is_replay() => true,
        StatusCode::CONFLICT => refusal.has_code(&[Code::IdempotencyKeyReuse, Code::InvalidState]),
        status => idempotency::is_kept(status),
    };
    refusal.has_code(&[Code::OutcomeUnknown]) || (earlier_may_have_run && !settles)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(retries: Retries, jitter: f64) -> Vec<Duration> {
        let lost = Failure::Lost { server: String::new(), reason: String::new() };
        (1..).map_while(|tries| retries.wait(tries, &lost, Duration::ZERO, jitter)).collect()
    }

    #[test]
    fn five_tries_have_four_doubling_waits_that_jitter_shortens() {
        assert_eq!(waits(Retries::default(), 0.0), [500, 1000, 2000, 4000].map(Duration::from_millis));
        assert_eq!(waits(Retries::default(), 1.0), [250, 500, 1000, 2000].map(Duration::from_millis));
    }

    #[test]
    fn many_tries_stay_at_the_longest_wait() {
        let retries = Retries { tries: 100, ..Retries::default() };
        assert_eq!(waits(retries, 0.0).last(), Some(&retries.longest_wait));
    }
}
