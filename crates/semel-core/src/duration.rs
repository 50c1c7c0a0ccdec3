//! Durations as people write them in settings.

use std::time::Duration;

/// Why a text is not a usable duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    /// No number, or no known unit.
    #[error("expected a number and a unit (ms, s, m, h or d), such as \"30s\"")]
    Unreadable,
    /// Zero would be read as "no deadline" by some and as "at once" by others.
    #[error("must be above zero")]
    NotPositive,
}

/// The longest duration. Longer ones are cut to it, so that adding one to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(1000 * 365 * 86_400);

/// Reads `250ms`, `30s`, `1.5h`, `90d` or `1h 30m`, in either letter case.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    let text = text.trim().to_ascii_lowercase();
    let signed = jiff::fmt::friendly::SpanParser::new()
        .parse_span(&text)
        .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| InvalidDuration::Unreadable)?;
    match Duration::try_from(signed) {
        Ok(duration) if !duration.is_zero() => Ok(duration.clamp(Duration::from_micros(1), LONGEST)),
        _ => Err(InvalidDuration::NotPositive),
    }
}
