//! Asking again, at growing intervals.

use std::future::Future;
use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The pauses between tries at something that another request or node, or a failing store, holds up.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    since: Instant,
    limit: Duration,
    pause: Duration,
}

impl Patience {
    /// Patience that ends `limit` from now.
    pub fn lasting(limit: Duration) -> Self {
        Self { since: Instant::now(), limit, pause: FIRST_PAUSE }
    }

    /// Patience that does not end.
    pub fn endless() -> Self {
        Self::lasting(Duration::MAX)
    }

    /// Waits until the next try is due. Returns false if there is to be none.
    pub async fn pause(&mut self) -> bool {
        self.pause_until(std::future::pending()).await
    }

    /// Like [`pause`](Self::pause), but `news` cuts the wait short.
    pub async fn pause_until(&mut self, news: impl Future<Output = ()>) -> bool {
        let left = self.limit.saturating_sub(self.since.elapsed());
        if left.is_zero() {
            return false;
        }
        let _timed_out = tokio::time::timeout(self.pause.min(left), news).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        true
    }
}
