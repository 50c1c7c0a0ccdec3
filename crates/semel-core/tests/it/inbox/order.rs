//! The marks that attempts leave on an entity.

use std::cmp::Ordering;

use proptest::prelude::*;
use semel_core::Id;
use semel_core::inbox::{EventTime, Marks, Order};

use super::seeded;

proptest! {
    #![proptest_config(seeded())]

    /// The marks have a fixed size, and must say what the whole history would.
    #[test]
    fn an_attempt_is_judged_against_the_newest_other_event_attempted(
        times in prop::array::uniform6(0..4_i64),
        attempts in prop::collection::vec(0..6_usize, 1..20),
    ) {
        let id = |event: usize| Id::from_bytes([event as u8; 16]);
        let mut marks = Marks::first(id(attempts[0]), EventTime(times[attempts[0]]));
        for (step, &event) in attempts.iter().enumerate() {
            let others = attempts[..step].iter().filter(|other| **other != event);
            let expected = match Some(times[event]).cmp(&others.map(|other| times[*other]).max()) {
                Ordering::Greater => Order::Latest,
                Ordering::Equal => Order::Tie,
                Ordering::Less => Order::Stale,
            };
            prop_assert_eq!(marks.attempt(id(event), EventTime(times[event])), expected);
        }
    }
}

#[test]
fn only_a_strictly_newer_event_that_is_done_supersedes() {
    let attempted = Marks::first(Id::MIN, EventTime(2));
    assert!(!attempted.supersedes(EventTime(1)));
    let done = Marks { newest_done: Some(EventTime(2)), ..attempted };
    assert_eq!([1, 2, 3].map(|time| done.supersedes(EventTime(time))), [true, false, false]);
}
