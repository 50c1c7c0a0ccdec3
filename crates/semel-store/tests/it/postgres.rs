//! What makes queues on PostgreSQL slow. The work is counted in index entries and rows, not in time.

use std::collections::BTreeSet;
use std::sync::Arc;

use semel_core::queue::{Outcome, Pool};
use semel_store::inbox::InboxJobs;
use semel_store::queue::{LaneRequest, Sweep, Turn};
use semel_store::sql::{Result, Tx};
use semel_store::sqlx::{self, Connection, PgConnection};
use semel_store::{Operation, params};
use semel_testkit::{Engine, eventually, on_postgres};

use crate::support::Rig;
use crate::support::jobs::{LANE, LEASE, policy};

on_postgres!(
    future_jobs_are_not_read_to_find_a_due_one,
    an_old_snapshot_loses_no_job_and_slows_only_while_held
);

/// Far fewer than the jobs in either test.
const FEW: i64 = 100;

async fn entries_read(tx: &mut Tx) -> Result<i64> {
    let sql = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int8 FROM pg_class
               WHERE relnamespace = 'semel'::regnamespace AND relname LIKE 'jobs%'";
    tx.one(sql, params![]).await?.unwrap().take()
}

/// Sweeps and takes a turn. Gives the jobs started, and the entries of the queue that were read.
async fn pick_up(rig: &Rig) -> (usize, i64) {
    let (reports, held) = Default::default();
    let lane = LaneRequest { name: LANE.into(), policy: Arc::new(policy(4)), reports, held, brisk: true };
    let turn = Turn::<InboxJobs>::new([lane].into(), LEASE, Some(Pool::new(0)));
    rig.write(|tx| {
        Box::pin(async {
            let before = entries_read(tx).await?;
            Sweep::apply(tx, &[Sweep]).await?;
            let started = Turn::apply(tx, &[turn]).await?[0][0].started.len();
            Ok((started, entries_read(tx).await? - before))
        })
    })
    .await
}

async fn future_jobs_are_not_read_to_find_a_due_one() {
    let rig = Rig::new(Engine::Postgres).await;
    // Plans are made while the table is empty, as in a new installation.
    assert_eq!(pick_up(&rig).await.0, 0);
    let tomorrow = "(extract(epoch FROM now() + interval '1 day') * 1000000)::int8";
    let insert = format!(
        "INSERT INTO semel.jobs (id, lane, rank, state, wake_at, due_since)
         SELECT int8send(0) || int8send(n), '{LANE}', 0, 'scheduled', {tomorrow} + n, 0 FROM generate_series(1, 500000) AS n"
    );
    rig.database.execute(&insert).await;
    rig.enqueue(None, [1]).await;
    let (started, read) = pick_up(&rig).await;
    assert!(started == 1 && (1..FEW).contains(&read), "started {started}, read {read}");
}

async fn an_old_snapshot_loses_no_job_and_slows_only_while_held() {
    let rig = Rig::new(Engine::Postgres).await;
    let mut reader = PgConnection::connect(rig.database.url().unwrap()).await.unwrap();
    sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").execute(&mut reader).await.unwrap();

    let mut waiting = BTreeSet::from_iter(rig.enqueue(None, 0..3000).await);
    let mut hand = rig.hand(policy(500));
    let mut started = hand.turn().await;
    while !started.is_empty() {
        assert!(started.iter().all(|job| waiting.remove(&job.id)));
        started = hand.end(&started, Outcome::Succeeded).await;
    }
    assert_eq!((waiting.len(), rig.database.rows("jobs").await), (0, 0));
    assert!(pick_up(&rig).await.1 > FEW, "the snapshot should keep dead entries in the way");

    reader.close().await.unwrap();
    eventually("dead entries are skipped", async || (pick_up(&rig).await.1 < FEW).then_some(())).await;
}
