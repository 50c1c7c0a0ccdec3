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
    /// `3M` is three months to some, and a retention of three minutes would lose what they rely on.
    #[error("`M` could mean minutes or months; write `m` for minutes, or use days, such as \"90d\"")]
    MinutesOrMonths,
    /// `1,500ms` and `1.500ms` are each a thousand times longer in some countries than in others.
    #[error("write the number without a comma or a thousands separator, such as \"1500ms\" or \"1.5s\"")]
    Separator,
}

/// The longest duration. Longer ones are cut to it, so that adding one to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(1000 * 365 * 86_400);

/// Reads `250ms`, `30s`, `1.5h`, `90d` or `1h 30m`, in either letter case, except for a lone `M`.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    if text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M") {
        return Err(InvalidDuration::MinutesOrMonths);
    }
    if has_unclear_separator(text) {
        return Err(InvalidDuration::Separator);
    }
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

/// Whether a number in `text` has a comma, or a point that could be marking its thousands.
pub fn has_unclear_separator(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').any(|number| {
        let groups_thousands =
            |(whole, rest): (&str, &str)| whole.starts_with(|c| c != '0') && rest.len() == 3;
        number.trim_matches(',').contains(',') || number.split_once('.').is_some_and(groups_thousands)
    })
}
