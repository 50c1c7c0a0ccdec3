//! A lane's cap, rate, breaker and pause.

use std::collections::BTreeSet;

use semel_core::queue::Outcome::{Expired, Succeeded, Unavailable, Unreachable};
use semel_core::queue::{LanePolicy, Outcome, Rate};
use semel_store::queue::{self, Again, Report};
use semel_testkit::{Engine, on_both_engines, on_postgres};

use crate::support::jobs::{Hand, LANE, policy, ranks};
use crate::support::{DAY, HOUR, Rig, SECOND};

on_both_engines!(
    the_window_grows_to_the_cap,
    a_rate_spaces_starts_and_a_new_one_holds_at_once,
    probes_rotate_cost_nothing_and_release_the_backlog,
    jobs_die_after_their_whole_schedule_behind_the_breaker,
    a_report_can_pause_the_lane,
    time_spent_paused_is_not_time_behind_the_breaker,
);
on_postgres!(the_cap_and_the_entity_hold_across_nodes);

async fn the_window_grows_to_the_cap(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(None, 0..50).await;
    let mut hand = rig.hand(policy(10));
    let mut running = hand.turn().await;
    for window in [4, 8, 10, 10] {
        assert_eq!((running.len(), hand.again), (window, Again::WhenLaneFrees));
        running = hand.end(&running, Succeeded).await;
    }
}

async fn a_rate_spaces_starts_and_a_new_one_holds_at_once(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(None, 1..=4).await;
    let mut hand = rig.hand(LanePolicy { rate: Rate::new(1, DAY).ok(), ..policy(4) });
    assert_eq!(ranks(&hand.turn().await), [1]);
    assert!(matches!(hand.again, Again::After(wait) if wait > DAY - SECOND && wait <= DAY));
    rig.probe.skip(23 * HOUR);
    assert!(hand.turn().await.is_empty());
    rig.probe.skip(10 * DAY);
    assert_eq!(ranks(&hand.turn().await), [2], "idle time is not saved up");

    hand.policy.rate = Rate::new(1, HOUR).ok();
    rig.probe.skip(HOUR);
    assert_eq!(ranks(&hand.turn().await), [3]);
}

/// Fails five jobs, ranked 1 to 5, which opens the breaker.
async fn outage(rig: &Rig, outcome: Outcome) -> (Hand, Vec<semel_core::Id>) {
    let (ids, mut hand) = (rig.enqueue(None, 1..=5).await, rig.hand(policy(8)));
    let four = hand.turn().await;
    let fifth = hand.end(&four, outcome).await;
    assert!(hand.end(&fifth, outcome).await.is_empty());
    assert!(is_open(rig).await);
    (hand, ids)
}

async fn is_open(rig: &Rig) -> bool {
    rig.write(|tx| Box::pin(queue::lane(tx, LANE))).await.breaker.is_some()
}

/// Waits out the pause between probes, and ends the next one in `outcome`. Returns its rank.
async fn probe_with(rig: &Rig, hand: &mut Hand, outcome: Outcome) -> i64 {
    rig.probe.skip(30 * SECOND);
    let mut probe = hand.turn().await;
    if probe.is_empty() && hand.again == Again::Now {
        probe = hand.turn().await;
    }
    assert_eq!(probe.len(), 1);
    // The next turn brings the report.
    hand.report(&probe[0], Report::new(outcome));
    probe[0].rank
}

async fn probes_rotate_cost_nothing_and_release_the_backlog(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (mut hand, ids) = outage(&rig, Unavailable).await;
    rig.enqueue(None, [6]).await;
    for rank in [1, 2, 3, 4, 5, 6, 1] {
        assert_eq!(probe_with(&rig, &mut hand, Unavailable).await, rank);
    }
    assert_eq!(probe_with(&rig, &mut hand, Succeeded).await, 2);

    let backlog = hand.turn().await;
    assert_eq!(ranks(&backlog), [1, 3, 4, 5, 6], "their timers were an hour away");
    assert_eq!(backlog[0].attempt, 2);
    assert_eq!(rig.history(ids[0]).await, [(Unavailable, true), (Unavailable, false), (Unavailable, false)]);
}

async fn jobs_die_after_their_whole_schedule_behind_the_breaker(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (mut hand, ids) = outage(&rig, Unreachable).await;
    rig.probe.skip(HOUR);
    rig.enqueue(None, [6]).await;
    probe_with(&rig, &mut hand, Unreachable).await;
    hand.turn().await;
    assert_eq!(hand.died, 0);

    rig.probe.skip(HOUR);
    let probe = hand.turn().await;
    hand.end(&probe, Unreachable).await;
    assert_eq!(hand.died, 5, "the sixth job has waited for only half of its schedule");
    assert_eq!(rig.history(ids[4]).await, [(Unreachable, true), (Expired, false)]);
}

async fn a_report_can_pause_the_lane(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(None, [1, 2]).await;
    let mut hand = rig.hand(policy(1));
    let job = hand.turn().await.remove(0);
    hand.report(&job, Report { pause: true, ..Report::new(Outcome::Failed) });
    assert!(hand.turn().await.is_empty());
    rig.probe.skip(10 * DAY);
    assert!(hand.turn().await.is_empty());

    rig.set_paused(false).await;
    let resumed = hand.turn().await;
    assert_eq!((ranks(&resumed), resumed[0].attempt), (vec![1], 1));
}

async fn time_spent_paused_is_not_time_behind_the_breaker(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (mut hand, _) = outage(&rig, Unreachable).await;
    rig.probe.skip(30 * SECOND);
    let in_flight = hand.turn().await;
    rig.set_paused(true).await;
    hand.end(&in_flight, Unreachable).await;
    assert!(!is_open(&rig).await);

    rig.probe.skip(10 * DAY);
    rig.set_paused(false).await;
    let resumed = hand.turn().await;
    hand.end(&resumed[1..], Unreachable).await;
    assert_eq!((hand.died, rig.database.rows("jobs").await), (0, 5));
}

async fn the_cap_and_the_entity_hold_across_nodes() {
    let rig = Rig::new(Engine::Postgres).await;
    for entity in 0..6 {
        rig.enqueue(Some(entity), (0..5).map(|rank| i64::from(entity) * 10 + rank)).await;
    }
    let (mut a, mut b) = (rig.hand(policy(3)), rig.second_node().await.hand(policy(3)));
    let (mut on_a, mut on_b, mut started) = (Vec::new(), Vec::new(), Vec::new());
    while started.len() < 30 {
        (on_a, on_b) = tokio::join!(a.end(&on_a, Succeeded), b.end(&on_b, Succeeded));
        let running = [ranks(&on_a), ranks(&on_b)].concat();
        let entities: BTreeSet<_> = running.iter().map(|rank| rank / 10).collect();
        assert!(running.len() <= 3 && entities.len() == running.len(), "{running:?}");
        started.extend(running);
    }
    // The sort is stable, so this also shows each entity's order.
    started.sort_by_key(|rank| rank / 10);
    assert_eq!(started, Vec::from_iter((0..60).filter(|rank| rank % 10 < 5)));
}
