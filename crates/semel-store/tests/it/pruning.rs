//! What is deleted, and what must stay.

use futures_util::future::join_all;
use semel_core::queue::Outcome;
use semel_store::inbox::Accepted;
use semel_testkit::{Engine, eventually, on_both_engines};

use crate::support::jobs::policy;
use crate::support::keys::{Told, answer};
use crate::support::{DAY, HOUR, Rig};

on_both_engines!(
    tables_level_off_under_steady_load,
    pending_and_dead_events_outlive_every_retention,
    the_store_prunes_a_backlog_by_itself,
);

/// Counts after a pass. The store's own pruner may have locked the rows that the pass skipped.
async fn pruned_to(rig: &Rig, expected: &[(&str, i64)]) {
    rig.store.prune().await.unwrap();
    for (table, rows) in expected {
        let level = async || (rig.database.rows(table).await == *rows).then_some(());
        eventually(&format!("{table} has {rows} rows"), level).await;
    }
}

async fn tables_level_off_under_steady_load(engine: Engine) {
    let rig = Rig::new(engine).await;
    let mut hand = rig.hand(policy(1));
    for round in 1..=8 {
        rig.probe.skip(20 * DAY);
        rig.complete(&rig.begin(&format!("key {round}")).await, "done").await;
        rig.accept(&format!("event {round}")).await;
        let jobs = hand.turn().await;
        hand.end(&jobs, Outcome::Succeeded).await;
        rig.store.prune().await.unwrap();
    }
    // Keys stay for 3 hours, history for 30 days and ids for 90.
    let levels = [
        ("keys", 1),
        ("jobs", 0),
        ("inbox_events", 2),
        ("inbox_payloads", 2),
        ("attempts", 2),
        ("inbox_ids", 5),
    ];
    pruned_to(&rig, &levels).await;
    assert!(matches!(rig.accept("event 4").await, Accepted::Duplicate(_)));
    assert!(matches!(rig.accept("event 3").await, Accepted::New(_)));
}

async fn pending_and_dead_events_outlive_every_retention(engine: Engine) {
    let rig = Rig::new(engine).await;
    let mut hand = rig.hand(policy(1));
    rig.accept("dead").await;
    for attempt in 1..=4 {
        if attempt == 4 {
            rig.accept("pending").await;
        }
        let jobs = hand.turn().await;
        hand.end(&jobs, Outcome::Failed).await;
        rig.probe.skip(2 * HOUR);
    }
    assert_eq!(hand.died, 1);

    rig.probe.skip(1000 * DAY);
    pruned_to(&rig, &[("inbox_ids", 0), ("inbox_events", 2), ("inbox_payloads", 2), ("attempts", 4)]).await;
    assert_eq!(hand.turn().await[0].attempt, 2);
}

async fn the_store_prunes_a_backlog_by_itself(engine: Engine) {
    let rig = Rig::new(engine).await;
    join_all((0..1200).map(async |key| rig.begin(&key.to_string()).await)).await;
    rig.probe.skip(30 * DAY);
    rig.complete(&rig.begin("fresh").await, "done").await;
    rig.probe.skip(HOUR);
    eventually("one key is left", async || (rig.database.rows("keys").await == 1).then_some(())).await;
    assert_eq!(rig.retry("fresh").await, Told::Replay(answer("done")));
}
