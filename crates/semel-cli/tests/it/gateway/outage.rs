//! The gateway while its store fails.

use semel_testkit::{Link, on_postgres};

use super::rig::{
    IN_PROGRESS, Rig, UNAVAILABLE, assert_ran, assert_replays, config, order, record, record_once,
    steered_upstream,
};
use crate::support::{Answer, Database, Engine, Mock, Node, Request, eventually, on_both_engines};

on_both_engines!(
    a_claim_that_fails_is_not_sent,
    a_completion_is_retried_in_the_background,
    a_release_is_retried_in_the_background,
);
on_postgres!(a_cut_connection_is_an_outage, a_silent_server_is_an_outage, a_claim_in_doubt_is_undone);

/// Asserts that a keyed request is refused, and that requests that need no protection pass.
async fn assert_outage(node: &Node, upstream: &Mock) {
    let refusal = order(node, "k").send().await;
    refusal.expect_error(503, UNAVAILABLE);
    assert_eq!((refusal.header("retry-after"), upstream.runs()), (Some("1"), 0));
    assert_ran(&Request::get(&node.gateway("/orders")).key("k").send().await, 1);
    assert_ran(&Request::post(&node.gateway("/orders")).send().await, 2);
}

/// Retries as a client would, for as long as it is told to.
async fn retry(node: &Node) -> Answer {
    let look = async || Some(order(node, "k").send().await).filter(|it| it.header("retry-after").is_none());
    eventually("the store is back", look).await
}

async fn a_claim_that_fails_is_not_sent(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    rig.database.break_table("keys", "INSERT").await;
    assert_outage(&rig.node, &rig.upstream).await;
    rig.database.repair_table("keys").await;
    assert_ran(&rig.order("k").send().await, 3);
}

#[test]
fn a_locked_sqlite_file_is_an_outage() {
    semel_testkit::run(async {
        let rig = Rig::start(Engine::Sqlite, "").await;
        let other_process = rig.database.sqlite();
        other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
        assert_outage(&rig.node, &rig.upstream).await;
        drop(other_process);
        assert_ran(&retry(&rig.node).await, 3);
    });
}

async fn assert_outage_while(link: Link) {
    let (database, (upstream, _)) = (Database::new(Engine::Postgres).await, steered_upstream().await);
    let (relay, url) = database.relayed().await;
    let node = Node::start_with(&url, &config(&upstream.url(), ""), |_| {}).await;
    relay.set(link);
    assert_outage(&node, &upstream).await;
    relay.set(Link::Up);
    assert_ran(&retry(&node).await, 3);
}

async fn a_cut_connection_is_an_outage() {
    assert_outage_while(Link::Cut).await;
}

async fn a_silent_server_is_an_outage() {
    assert_outage_while(Link::Stalled).await;
}

async fn a_claim_in_doubt_is_undone() {
    // A claim that stayed would hold the key for longer than the test waits.
    let rig = Rig::start(Engine::Postgres, "[idempotency]\nlease = '1h'").await;
    let hold_commits = "
        CREATE TABLE public.go (n int);
        CREATE TABLE public.committed (n int);
        CREATE FUNCTION public.hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM public.go) LOOP PERFORM pg_sleep(0.02); END LOOP;
            INSERT INTO public.committed VALUES (1);
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON semel.keys INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION public.hold()";
    rig.database.execute(hold_commits).await;
    assert_outage(&rig.node, &rig.upstream).await;

    rig.database.execute("INSERT INTO public.go VALUES (1)").await;
    let landed =
        async || (rig.database.number("SELECT count(*) FROM public.committed").await == 1).then_some(());
    eventually("the claim in doubt is committed", landed).await;
    assert_ran(&retry(&rig.node).await, 3);
}

async fn a_completion_is_retried_in_the_background(engine: Engine) {
    let rig = Rig::start(engine, "[idempotency]\nwait = '10ms'").await;
    rig.database.break_table("keys", "UPDATE").await;
    // An answer that is not on disk is not passed on, and 503 would say that nothing ran.
    rig.order("k").send().await.expect_error(500, "E09012");
    rig.order("k").send().await.expect_error(409, IN_PROGRESS);
    rig.database.repair_table("keys").await;
    record_once(&rig.node, "k", "completed").await;
    assert_replays(&rig.order("k").send().await, 1);
}

async fn a_release_is_retried_in_the_background(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    rig.database.break_table("keys", "DELETE").await;
    assert_eq!(rig.order("k").header("x-status", "500").send().await.expect(500)["run"], 1);
    assert_eq!(record(&rig.node, "k").await["state"], "running");
    rig.database.repair_table("keys").await;
    assert_ran(&retry(&rig.node).await, 2);
}
