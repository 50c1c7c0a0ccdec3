//! When an event happened, by its sender's account.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::Timestamp;

/// Nanoseconds since the Unix epoch, the finest precision that any provider sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct EventTime(pub i64);

impl EventTime {
    /// Reads RFC 3339 with any offset, or Unix time with or without a fraction.
    ///
    /// The size of a Unix time gives its unit away: 10^11 seconds is the year 5138, and 10^11
    /// milliseconds is 1973. A time without an offset is not an instant, and so is not read.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let Ok(number) = text.parse::<Decimal>().or_else(|_| Decimal::from_scientific(text)) else {
            return Self::parse_rfc3339(text);
        };
        let nanos_per_unit = match number.abs().to_u64()? {
            0..100_000_000_000 => 1_000_000_000,
            100_000_000_000..100_000_000_000_000 => 1_000_000,
            100_000_000_000_000..100_000_000_000_000_000 => 1_000,
            _ => 1,
        };
        number.checked_mul(Decimal::from(nanos_per_unit))?.to_i64().map(Self)
    }

    /// RFC 3339 allows a fraction of any length, and jiff reads nine digits at most.
    fn parse_rfc3339(text: &str) -> Option<Self> {
        let mut text = text.to_owned();
        if let Some(start) = text.find('.').map(|dot| dot + 1) {
            let digits = text[start..].bytes().take_while(u8::is_ascii_digit).count();
            text.drain(start + digits.min(9)..start + digits);
        }
        text.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok().map(Self)
    }
}

impl From<Timestamp> for EventTime {
    fn from(time: Timestamp) -> Self {
        Self(time.micros().saturating_mul(1000))
    }
}

impl From<EventTime> for Timestamp {
    fn from(time: EventTime) -> Self {
        Self::from_micros(time.0.div_euclid(1000))
    }
}
