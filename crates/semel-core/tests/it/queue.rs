//! Properties of lanes, the pool and schedules.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use semel_core::queue::{Admission, Fate, Lane, LanePolicy, Outcome, Pool, Rate, Schedule};
use semel_core::{Id, Timestamp, Word};

const START: Timestamp = Timestamp::from_seconds(1_800_000_000);
const JOB: (i64, Id) = (0, Id::MIN);

fn outcomes() -> impl Strategy<Value = Vec<Outcome>> {
    vec(prop_oneof![select(Outcome::ALL), Just(Outcome::Unreachable), Just(Outcome::Unavailable)], 0..60)
}

fn millis(range: std::ops::Range<u64>) -> impl Strategy<Value = Duration> {
    range.prop_map(Duration::from_millis)
}

fn policy(concurrency: u32, rate: Option<Rate>) -> LanePolicy {
    LanePolicy { concurrency, rate, schedule: Schedule::new([]) }
}

/// Starts all that the lane admits, and returns how many that was.
fn fill(lane: &mut Lane, policy: &LanePolicy, running: u32, now: Timestamp) -> u32 {
    let slots = match lane.admit(policy, running, now) {
        Admission::Run(slots) => slots,
        Admission::Probe(_) => 1,
        Admission::Paused | Admission::Full | Admission::Wait(_) => 0,
    };
    (0..slots).for_each(|_| lane.start(JOB, policy, now));
    slots
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_lane_keeps_its_cap_and_never_stalls(cap in 1..20u32, outcomes in outcomes()) {
        let (mut lane, policy, mut running, mut now) = (Lane::default(), policy(cap, None), 0, START);
        for outcome in outcomes {
            now = now + Duration::from_secs(30);
            running += fill(&mut lane, &policy, running, now);
            prop_assert!((1..=cap).contains(&running));
            lane.record(outcome, &policy, now);
            running -= 1;
        }
    }

    #[test]
    fn five_outages_since_the_last_answer_open_the_breaker(outcomes in outcomes(), paused: bool) {
        let (mut lane, mut outages) = (Lane { paused, ..Lane::default() }, 0);
        for outcome in outcomes {
            lane.record(outcome, &policy(8, None), START);
            let answered = matches!(outcome, Outcome::Succeeded | Outcome::Failed);
            outages = if answered { 0 } else { outages + u32::from(outcome.is_outage()) };
            prop_assert_eq!(lane.breaker.is_some(), outages >= 5 && !paused);
        }
    }

    #[test]
    fn a_rate_is_never_exceeded(count in 1..2000u32, steps in vec(millis(0..200), 1..100)) {
        let rate = Rate::new(count, Duration::from_secs(1)).unwrap();
        let (mut lane, policy, mut now, mut started) = (Lane::default(), policy(100, Some(rate)), START, 0);
        for step in steps {
            started += fill(&mut lane, &policy, 0, now);
            let allowed = (now.since(START) + Duration::from_millis(20)).as_micros() / rate.spacing().as_micros() + 1;
            prop_assert!(u128::from(started) <= allowed);
            now = now + step;
        }
    }

    #[test]
    fn a_wait_ends_within_one_spacing_of_the_current_rate(old in millis(1..1_000_000), new in millis(1..1_000_000)) {
        let mut lane = Lane::default();
        fill(&mut lane, &policy(4, Rate::new(1, old).ok()), 0, START);
        let policy = policy(4, Rate::new(1, new).ok());
        if let Admission::Wait(until) = lane.admit(&policy, 0, START) {
            prop_assert!(until <= START + new);
            prop_assert!(fill(&mut lane, &policy, 0, until) > 0);
        }
    }

    #[test]
    fn slow_lanes_leave_a_slot_for_a_new_one(appetites in vec(1..200usize, 0..1000)) {
        let mut pool = Pool::new(0);
        appetites.iter().for_each(|appetite| pool.take(pool.room(0, false).min(*appetite)));
        prop_assert!(pool.room(0, false) >= 1);
        // A lane that answers quickly gets more, unless hundreds hang.
        prop_assert!(appetites.len() > 500 || pool.room(1, true) > 1);
    }

    #[test]
    fn the_pool_has_a_ceiling(taken in 0..=4096usize, held in 0..3usize, brisk: bool) {
        prop_assert!(taken + Pool::new(taken).room(held, brisk) <= 4096);
    }

    #[test]
    fn a_job_gets_one_attempt_more_than_it_has_waits(waits in vec(millis(1..100_000_000), 0..10), jitter in 0.0..1.0) {
        let schedule = Schedule::new(waits.clone());
        for (attempt, wait) in (1..).zip(&waits) {
            let fate = schedule.fate(attempt, Outcome::Failed, false, jitter);
            prop_assert!(matches!(fate, Fate::Retry(actual) if (*wait..=*wait * 6 / 5).contains(&actual)));
            prop_assert_eq!(schedule.fate(attempt, Outcome::Lost, false, jitter), Fate::Retry(Duration::ZERO));
        }
        let last = waits.len() as u32 + 1;
        for &outcome in Outcome::ALL {
            let done = matches!(outcome, Outcome::Succeeded | Outcome::Skipped);
            let end = if done { Fate::Done } else { Fate::Dead };
            prop_assert_eq!(schedule.fate(last, outcome, false, jitter), end);
            prop_assert_eq!(schedule.fate(last, outcome, true, jitter), if outcome.is_outage() { Fate::Hold } else { end });
        }
    }
}

#[test]
fn probes_back_off_from_one_second_to_thirty() {
    let (mut lane, policy, mut now) = (Lane::default(), policy(8, None), START);
    (0..5).for_each(|_| lane.record(Outcome::Unreachable, &policy, now));
    for seconds in [1, 2, 4, 8, 16].into_iter().chain([30; 40]) {
        let due = now + Duration::from_secs(seconds);
        assert_eq!(lane.admit(&policy, 0, now), Admission::Wait(due));
        now = due;
        assert_eq!(fill(&mut lane, &policy, 0, now), 1);
        lane.record(Outcome::Unreachable, &policy, now);
    }
}
