//! Rate limits.

use std::str::FromStr;
use std::time::Duration;

use crate::duration;

/// So many starts per period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    period: Duration,
}

/// Text that is not a rate.
#[derive(Debug, thiserror::Error)]
#[error("expected a count above zero per second, or a count and a period such as \"600/m\" or \"5/10s\"")]
pub struct InvalidRate;

impl Rate {
    /// `count` starts in each `period`.
    pub fn new(count: u32, period: Duration) -> Result<Self, InvalidRate> {
        (count > 0).then_some(Self { count, period }).ok_or(InvalidRate)
    }

    /// The time between two starts.
    pub fn spacing(self) -> Duration {
        (self.period / self.count).max(Duration::from_micros(1))
    }

    /// The period that the count is for.
    pub fn period(self) -> Duration {
        self.period
    }
}

impl FromStr for Rate {
    type Err = InvalidRate;

    fn from_str(text: &str) -> Result<Self, InvalidRate> {
        let (count, period) = text.split_once('/').unwrap_or((text, "s"));
        let period = duration::parse(period).or_else(|_| duration::parse(&format!("1{period}")));
        Self::new(count.trim().parse().map_err(|_| InvalidRate)?, period.map_err(|_| InvalidRate)?)
    }
}
