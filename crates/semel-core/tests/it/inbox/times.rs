//! Event times are instants, however they are written.

use semel_core::inbox::EventTime;

#[test]
fn every_spelling_of_an_instant_is_equal() {
    for text in [
        "2026-01-01T00:00:00.5Z",
        "2026-01-01t00:00:00.500z",
        "2026-01-01 05:30:00.500000+05:30",
        "2025-12-31T16:00:00.500000000-08:00",
        "2026-01-01T01:00:00.500000000999+01:00",
        "1767225600.5",
        "1767225600.500000000000000000000000000000",
        "1.7672256005e9",
        "1767225600500",
        "1767225600500.0",
        "1767225600500000",
        "1767225600500000000",
    ] {
        assert_eq!(EventTime::parse(text), Some(EventTime(1_767_225_600_500_000_000)), "{text}");
    }
}

#[test]
fn nanoseconds_count() {
    for text in ["2026-01-01T00:00:00.000000001Z", "1767225600.000000001", "1767225600000000001"] {
        assert_eq!(EventTime::parse(text), Some(EventTime(1_767_225_600_000_000_001)), "{text}");
    }
}

#[test]
fn what_is_no_instant_or_out_of_range_is_not_read() {
    let huge = "9".repeat(40);
    for text in [
        "",
        ".",
        "é.é",
        "2026-01-01",
        "2026-01-01T00:00:00",
        "9999-01-01T00:00:00Z",
        "1e400",
        "1e-4294967295",
        &huge,
    ] {
        assert_eq!(EventTime::parse(text), None, "{text}");
    }
}
