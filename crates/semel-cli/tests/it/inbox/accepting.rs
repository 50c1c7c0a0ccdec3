//! An event is stored once, and acknowledged only when it is.

use futures_util::future::join_all;
use semel_testkit::{Link, on_postgres};

use super::handler::{Handler, column};
use super::rig::{Rig, source};
use super::sender::Webhook;
use crate::support::{Database, Engine, Node, Request, eventually, on_both_engines};

on_both_engines!(
    a_duplicate_gets_success_and_no_job,
    the_answer_does_not_wait_for_the_handler,
    a_failed_commit_leaves_the_id_free,
    a_burst_of_copies_makes_one_job_for_each_id,
    ids_are_per_source,
    any_authentic_body_is_handed_on_unchanged,
    an_event_without_an_id_is_not_deduplicated,
    the_inbox_can_have_its_own_port,
);
on_postgres!(copies_over_two_nodes_make_one_job, a_store_outage_is_a_503);

async fn a_duplicate_gets_success_and_no_job(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let id = rig.accept(Webhook::plain("e1")).await;
    rig.settled().await;

    let rig = rig.crash().await;
    let again = Webhook::new("e1", "another body").send(&rig.node, "main").await;
    assert!(again.is_replay());
    assert_eq!(again.expect(200)["id"], id);
    assert_eq!((rig.database.rows("jobs").await, rig.handler.runs()), (0, 1));
}

async fn the_answer_does_not_wait_for_the_handler(engine: Engine) {
    let rig = Rig::start(engine, "timeout = '1h'").await;
    rig.handler.hang();
    rig.accept(Webhook::plain("e1")).await;
    rig.handler.wait_for(1).await;
    assert_eq!(rig.list("status=pending").await, ["e1"]);
    rig.handler.answer(200);
    rig.reaches("e1", "done").await;
}

async fn a_failed_commit_leaves_the_id_free(engine: Engine) {
    let (rig, event) = (Rig::start(engine, "").await, Webhook::about("e1", "s1", 1));
    for table in ["inbox_ids", "inbox_payloads", "jobs", "inbox_states"] {
        rig.database.break_table(table, "INSERT").await;
        event.send(&rig.node, "main").await.expect_error(503, "E09015");
        rig.database.repair_table(table).await;
    }
    rig.accept(event).await;
    rig.settled().await;
    assert_eq!((rig.database.rows("inbox_events").await, rig.handler.runs()), (1, 1));
}

/// Sends 100 requests at once, spread over `nodes` and over so many ids.
async fn burst(rig: &Rig, nodes: &[&Node], ids: usize) {
    let send = async |n: usize| {
        let event = Webhook::about(&format!("e{}", n % ids), "s1", n % ids);
        event.send(nodes[n % nodes.len()], "main").await
    };
    let answers = join_all((0..100).map(send)).await;
    assert!(answers.iter().all(|answer| answer.status == 200), "{answers:?}");
    assert_eq!(answers.iter().filter(|answer| !answer.is_replay()).count(), ids);
    rig.settled().await;
    assert_eq!((rig.database.rows("inbox_events").await, rig.handler.runs()), (ids as i64, ids));
}

async fn a_burst_of_copies_makes_one_job_for_each_id(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    burst(&rig, &[&rig.node], 7).await;
}

async fn copies_over_two_nodes_make_one_job() {
    let rig = Rig::start(Engine::Postgres, "").await;
    burst(&rig, &[&rig.node, &rig.second_node().await], 1).await;
}

async fn a_store_outage_is_a_503() {
    let (database, handler) = (Database::new(Engine::Postgres).await, Handler::start().await);
    let (relay, url) = database.relayed().await;
    let node =
        Node::start_with(&url, &source("main", "bird").replace("HANDLER", &handler.url()), |_| {}).await;
    let event = Webhook::plain("e1");
    relay.set(Link::Cut);
    event.send(&node, "main").await.expect_error(503, "E09015");
    relay.set(Link::Up);
    eventually("it is taken", async || (event.send(&node, "main").await.status == 200).then_some(())).await;
    assert_eq!(column(&handler.wait_for(1).await, "webhook-id"), ["e1"]);
}

async fn ids_are_per_source(engine: Engine) {
    let (rig, event) = (Rig::start(engine, &source("other", "bird")).await, Webhook::plain("e1"));
    event.accepted(&rig.node, "main").await;
    event.accepted(&rig.node, "other").await;
    let seen = rig.handler.wait_for(2).await;
    assert_ne!(seen[0].uri, seen[1].uri);
    assert_ne!(seen[0].header("idempotency-key"), seen[1].header("idempotency-key"));
    event.send(&rig.node, "unknown").await.expect_error(404, "E09006");
}

async fn any_authentic_body_is_handed_on_unchanged(engine: Engine) {
    let (rig, large) = (Rig::start(engine, "").await, vec![b'x'; 1 << 20]);
    let bodies: [&[u8]; 7] = [
        b"",
        b"\xff\x00\r\n",
        b"not JSON",
        b"null",
        br#"{"timestamp":1,"data":{}}"#,
        br#"{"timestamp":"soon","data":{"sms_id":"s1"}}"#,
        &large,
    ];
    for (n, body) in bodies.into_iter().enumerate() {
        rig.accept(Webhook::new(&format!("e{n}"), body.to_vec())).await;
        let seen = &rig.handler.wait_for(n + 1).await[n];
        assert!(seen.body == body, "body {n} changed");
        assert_eq!(seen.header("semel-order"), None);
    }
    assert_eq!(rig.read("events/e1").await["body_base64"], "/wANCg==");
}

async fn an_event_without_an_id_is_not_deduplicated(engine: Engine) {
    let rig = Rig::with_config(engine, &source("main", "stripe")).await;
    let event = Webhook::unsigned("{}").signed("stripe");
    let ids = [rig.accept(event.clone()).await, rig.accept(event).await];
    let seen = rig.handler.wait_for(2).await;
    assert_ne!(ids[0], ids[1]);
    assert!(ids.iter().all(|id| column(&seen, "webhook-id").contains(&id.as_str())), "{seen:?}");
}

async fn the_inbox_can_have_its_own_port(engine: Engine) {
    let rig = Rig::start(engine, "[inbox]\nlisten = '127.0.0.1:0'").await;
    let (door, event) = (rig.node.listed("source")[0], Webhook::plain("e1"));
    event.send(&rig.node, "main").await.expect_error(404, "E09006");
    event.request(door).send().await.expect(200);
    assert!(event.request(&format!("{door}/")).send().await.is_replay());
    rig.reaches("e1", "done").await;

    let api = Request::get(&door.replace("/in/main", "/v1/sources"));
    api.bearer(Node::ADMIN_KEY).send().await.expect_error(404, "E09006");
}
