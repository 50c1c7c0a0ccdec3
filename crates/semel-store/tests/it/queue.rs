//! The life of a job.

use std::collections::HashSet;

use semel_core::error::Code;
use semel_core::queue::Outcome::{Failed, Lost, Succeeded};
use semel_store::queue::{self, Again, Report, Sweep};
use semel_testkit::{Engine, on_both_engines, on_postgres};

use crate::support::jobs::{LANE, LEASE, policy, ranks};
use crate::support::keys::Told;
use crate::support::{DAY, HOUR, Rig};

on_both_engines!(
    a_failing_job_follows_its_schedule_and_dies,
    retry_after_is_a_floor,
    a_restarted_job_has_a_fresh_schedule,
    a_job_that_is_due_is_restarted_too,
    lost_leases_count_as_attempts,
    a_held_job_is_renewed,
    a_lapsed_claim_is_good_until_it_is_taken_over,
    an_entity_runs_one_job_at_a_time_oldest_first,
    a_failing_job_does_not_block_its_entity,
    cancelling_leaves_no_job_parked_for_ever,
    commits_and_sweeps_wake_the_lane,
);
on_postgres!(the_databases_clock_judges_leases);

async fn a_failing_job_follows_its_schedule_and_dies(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (id, mut hand) = (rig.enqueue(None, [1]).await[0], rig.hand(policy(4)));
    for attempt in 1..=3 {
        let jobs = hand.turn().await;
        assert_eq!((jobs.len(), jobs[0].attempt, hand.died), (1, attempt, 0));
        assert!(hand.end(&jobs, Failed).await.is_empty());
        rig.probe.skip(HOUR * 9 / 10);
        assert!(hand.turn().await.is_empty());
        rig.probe.skip(HOUR * 3 / 10);
    }
    assert_eq!((hand.died, rig.database.rows("jobs").await), (1, 0));
    assert_eq!(rig.history(id).await, [(Failed, true); 3]);
}

async fn retry_after_is_a_floor(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(None, [1]).await;
    let mut hand = rig.hand(policy(4));
    let job = hand.turn().await.remove(0);
    hand.report(&job, Report { retry_after: Some(5 * HOUR), ..Report::new(Failed) });
    hand.turn().await;
    rig.probe.skip(4 * HOUR);
    assert!(hand.turn().await.is_empty());
    rig.probe.skip(HOUR);
    assert_eq!(ranks(&hand.turn().await), [1]);
}

async fn a_restarted_job_has_a_fresh_schedule(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (ids, mut hand) = (rig.enqueue(None, [1, 2]).await, rig.hand(policy(4)));
    let jobs = hand.turn().await;
    hand.end(&jobs[..1], Failed).await;
    let restarted = rig.write(|tx| Box::pin(async move { queue::restart(tx, &LANE.into(), &ids).await }));
    assert_eq!(restarted.await, [true, false]);
    let again = hand.turn().await;
    assert_eq!((ranks(&again), again[0].attempt), (vec![1], 1));
}

async fn a_job_that_is_due_is_restarted_too(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (ids, mut hand) = (rig.enqueue(None, [1]).await, rig.hand(policy(4)));
    let jobs = hand.turn().await;
    hand.end(&jobs, Failed).await;
    let restarted = rig.write(|tx| {
        Box::pin(async move {
            queue::hasten(tx, &LANE.into(), &ids).await?;
            queue::restart(tx, &LANE.into(), &ids).await
        })
    });
    assert_eq!(restarted.await, [false]);
    assert_eq!(hand.turn().await[0].attempt, 1);
}

async fn lost_leases_count_as_attempts(engine: Engine) {
    let rig = Rig::new(engine).await;
    let ids = rig.enqueue(Some(1), [1, 2]).await;
    // Each hand is a worker that dies in its first attempt, holding the lane's only slot.
    for attempt in 1..=3 {
        let jobs = rig.hand(policy(1)).turn().await;
        assert_eq!((ranks(&jobs), jobs[0].attempt), (vec![1], attempt));
        assert!(rig.hand(policy(1)).turn().await.is_empty());
        rig.probe.skip(LEASE);
    }
    let mut hand = rig.hand(policy(1));
    assert_eq!((ranks(&hand.turn().await), hand.died), (vec![2], 1));
    assert_eq!(rig.history(ids[0]).await, [(Lost, true); 3]);
}

async fn a_held_job_is_renewed(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(None, [1]).await;
    let (mut holder, mut rival) = (rig.hand(policy(4)), rig.hand(policy(4)));
    assert_eq!(ranks(&holder.turn().await), [1]);
    for _ in 0..6 {
        rig.probe.skip(LEASE / 3);
        assert!(rival.turn().await.is_empty());
        assert!(holder.turn().await.is_empty());
    }
}

async fn a_lapsed_claim_is_good_until_it_is_taken_over(engine: Engine) {
    let rig = Rig::new(engine).await;
    let ids = rig.enqueue(None, [1, 2]).await;
    let (mut slow, mut rival) = (rig.hand(policy(4)), rig.hand(policy(4)));
    let jobs = slow.turn().await;
    rig.probe.skip(LEASE);
    slow.end(&jobs[..1], Succeeded).await;
    assert_eq!(rig.history(ids[0]).await, [(Succeeded, true)]);

    rig.probe.skip(LEASE);
    let taken = rival.turn().await;
    slow.end(&jobs[1..], Failed).await;
    // A report comes twice after a turn whose commit was in doubt.
    rival.end(&taken, Succeeded).await;
    rival.end(&taken, Succeeded).await;
    assert_eq!(rig.history(ids[1]).await, [(Lost, true), (Succeeded, true)]);
}

async fn an_entity_runs_one_job_at_a_time_oldest_first(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(Some(1), (10..310).rev()).await;
    rig.enqueue(Some(2), [1000]).await;
    let mut hand = rig.hand(policy(4));
    let mut running = hand.turn().await;
    while hand.again == Again::Now {
        running.extend(hand.turn().await);
    }
    assert_eq!(ranks(&running), [10, 1000], "one entity's backlog does not hold up another");

    rig.enqueue(Some(1), [5]).await;
    assert!(hand.turn().await.is_empty());
    for next in [5, 11, 12, 13] {
        running = hand.end(&running, Succeeded).await;
        assert_eq!(ranks(&running), [next]);
    }
}

async fn a_failing_job_does_not_block_its_entity(engine: Engine) {
    let rig = Rig::new(engine).await;
    rig.enqueue(Some(1), [1, 2, 3]).await;
    let mut hand = rig.hand(policy(4));
    let first = hand.turn().await;
    let second = hand.end(&first, Failed).await;
    assert_eq!(ranks(&second), [2]);

    for _ in 0..2 {
        rig.probe.skip(HOUR);
        assert!(hand.turn().await.is_empty(), "the retry waits for the job in flight");
    }
    assert_eq!(ranks(&hand.end(&second, Succeeded).await), [1]);
}

async fn cancelling_leaves_no_job_parked_for_ever(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (ids, mut hand) = (rig.enqueue(Some(1), [1, 2, 3]).await, rig.hand(policy(4)));
    let cancel = async |id| {
        let cancelled = rig.write(move |tx| {
            Box::pin(async move {
                queue::lock_lane(tx, LANE).await?;
                queue::cancel(tx, &LANE.into(), &[id]).await
            })
        });
        cancelled.await == [id]
    };
    let running = hand.turn().await;
    assert!(!cancel(ids[0]).await, "it is in flight");

    // The pause leaves the second job ready, with the third parked behind it.
    rig.set_paused(true).await;
    hand.end(&running, Succeeded).await;
    assert!(cancel(ids[1]).await);
    rig.set_paused(false).await;
    assert_eq!(ranks(&hand.turn().await), [3]);
}

async fn commits_and_sweeps_wake_the_lane(engine: Engine) {
    let rig = Rig::new(engine).await;
    let (wakeups, lane) = (rig.store.subscribe(), HashSet::from([LANE.into()]));
    let sweep_wakes = async || {
        wakeups.take();
        rig.run(Sweep).await;
        wakeups.take() == lane
    };
    rig.enqueue(None, [1]).await;
    wakeups.changed().await;
    assert_eq!(wakeups.take(), lane);
    assert!(sweep_wakes().await, "a job is ready");

    let mut hand = rig.hand(policy(4));
    let jobs = hand.turn().await;
    assert!(!sweep_wakes().await, "it runs");
    rig.probe.skip(LEASE);
    assert!(sweep_wakes().await, "its lease has lapsed");

    hand.end(&jobs, Failed).await;
    assert!(!sweep_wakes().await, "it waits for its timer");
    assert!(rig.run(Sweep).await.next_timer.is_some_and(|wait| wait > HOUR / 2));
    rig.probe.skip(DAY);
    assert!(sweep_wakes().await, "its timer has fired");
    rig.set_paused(true).await;
    assert!(!sweep_wakes().await, "the lane is paused");
}

async fn the_databases_clock_judges_leases() {
    let first = Rig::new(Engine::Postgres).await;
    // Gives this database a clock of its own, in place of the machine's.
    let set_clock = async |offset: &str| {
        let sql = format!(
            "CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
             AS $$ SELECT pg_catalog.clock_timestamp() + interval '{offset}' $$;
             DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database()); END $$"
        );
        first.database.execute(&sql).await;
    };
    set_clock("-20 minutes").await;
    let rig = first.second_node().await;
    rig.enqueue(None, [1]).await;
    rig.begin("k").await;
    assert_eq!(ranks(&rig.hand(policy(4)).turn().await), [1]);
    assert!(rig.hand(policy(4)).turn().await.is_empty());
    assert_eq!(rig.retry("k").await, Told::Busy);

    set_clock("-10 minutes").await;
    assert_eq!(ranks(&rig.hand(policy(4)).turn().await), [1]);
    assert_eq!(rig.retry("k").await, Told::Refused(Code::OutcomeUnknown));
}
