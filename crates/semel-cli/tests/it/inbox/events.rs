//! Listing, showing, retrying and discarding events.

use futures_util::{StreamExt, stream};
use http::Method;
use serde_json::json;

use super::handler::{column, id};
use super::rig::{Rig, each, source};
use super::sender::Webhook;
use crate::support::{Engine, Request, on_both_engines};

on_both_engines!(
    events_are_listed_by_filter_and_page,
    a_dead_letter_is_retried_on_a_fresh_schedule,
    only_dead_and_waiting_events_can_be_discarded,
    a_filter_retries_and_discards_dead_letters,
    a_large_set_takes_a_cursor,
    a_bad_call_changes_nothing,
);

async fn events_are_listed_by_filter_and_page(engine: Engine) {
    let rig = Rig::start(engine, "retry = []").await;
    rig.handler.follow(|seen| id(seen).parse().ok());
    for (id, entity) in [("200", "a"), ("500", "a"), ("hangs", "b")] {
        rig.accept(Webhook::about(id, entity, 1)).await;
    }
    rig.reaches("200", "done").await;
    let dead = rig.reaches("500", "dead").await;
    let time = dead["received_at"].as_str().unwrap();
    for (query, expected) in [
        ("", &["hangs", "500", "200"][..]),
        ("status=pending", &["hangs"]),
        ("status=done", &["200"]),
        ("status=dead", &["500"]),
        ("entity=a", &["500", "200"]),
        ("event_id=500", &["500"]),
        ("event_id=500&status=done", &[]),
        (&format!("received_after={time}"), &["hangs", "500"]),
        (&format!("received_before={time}"), &["200"]),
    ] {
        assert_eq!(rig.list(query).await, expected, "{query}");
    }
    let cursor = rig.read("events?limit=2").await["next_cursor"].take();
    assert_eq!(rig.list(&format!("starting_after={}", cursor.as_str().unwrap())).await, ["200"]);
}

async fn a_dead_letter_is_retried_on_a_fresh_schedule(engine: Engine) {
    let (rig, event) = (Rig::start(engine, "retry = ['10ms']").await, Webhook::about("e1", "s1", 1));
    rig.handler.follow(|seen| Some(if seen.number <= 3 { 500 } else { 200 }));
    let ours = rig.accept(event.clone()).await;
    let dead = rig.reaches(&ours, "dead").await;
    assert_eq!(
        [&dead["event_id"], &dead["entity"], &dead["body"]],
        ["e1", "s1", str::from_utf8(&event.body).unwrap()]
    );
    assert_eq!(each(&dead["attempts"], "response_body"), ["answered 500"; 2]);
    assert!(event.send(&rig.node, "main").await.is_replay());

    let retry = rig.node.admin(Method::POST, "/v1/sources/main/events/e1/retry").key("k");
    assert_eq!(retry.send().await.expect(200)["status"], "pending");
    assert_eq!(each(&rig.reaches("e1", "done").await["attempts"], "number"), [1, 2, 1, 2]);
    assert!(retry.send().await.is_replay());
    rig.settled().await;
    assert_eq!(column(&rig.handler.seen(), "idempotency-key"), [&ours; 4]);
}

async fn only_dead_and_waiting_events_can_be_discarded(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    rig.handler.hang();
    for time in 1..=3 {
        rig.accept(Webhook::about(&format!("e{time}"), "s1", time)).await;
    }
    rig.handler.wait_for(1).await;
    rig.post("events/e1/discard", json!({})).await.expect_error(409, "E09009");
    assert_eq!(rig.post("events/e2/discard", json!({})).await.expect(200)["status"], "discarded");
    rig.handler.answer(200);
    rig.settled().await;
    assert_eq!(rig.handler.record().taken, ["e1", "e3"]);
    rig.post("events/e1/discard", json!({})).await.expect_error(409, "E09009");

    for id in ["e2", "e3"] {
        rig.post(&format!("events/{id}/retry"), json!({})).await.expect(200);
        rig.settled().await;
    }
    assert_eq!(rig.handler.record().taken, ["e1", "e3", "e2", "e3"]);
}

async fn a_filter_retries_and_discards_dead_letters(engine: Engine) {
    let rig = Rig::start(engine, "retry = []").await;
    rig.handler.follow(|seen| Some(if id(seen) == "good" { 200 } else { 500 }));
    for (id, entity, time) in
        [("a2", "a", 2), ("a1", "a", 1), ("b1", "b", 1), ("b2", "b", 2), ("good", "c", 1)]
    {
        rig.accept(Webhook::about(id, entity, time)).await;
    }
    rig.settled().await;
    rig.handler.answer(200);
    assert_eq!(rig.post("events/b1/discard", json!({})).await.expect(200)["status"], "discarded");
    let discarded = rig.post("events/discard", json!({ "entity": "b" })).await.expect(200);
    assert_eq!(discarded, json!({ "count": 1, "next_cursor": null }));
    assert_eq!(rig.post("events/retry", json!({})).await.expect(200)["count"], 2);
    rig.settled().await;
    assert_eq!(rig.handler.record().taken, ["good", "a1", "a2"]);
    assert_eq!(rig.list("status=discarded").await, ["b2", "b1"]);
}

async fn a_large_set_takes_a_cursor(engine: Engine) {
    // After the first event, the limit keeps all others pending.
    let rig = Rig::start(engine, "rate_limit = '1/h'").await;
    rig.reaches(&rig.accept(Webhook::plain("first")).await, "done").await;
    let accept = async |n| drop(rig.accept(Webhook::plain(&format!("e{n}"))).await);
    stream::iter(0..1001).for_each_concurrent(32, &accept).await;

    for (action, status) in [("events/discard", "pending"), ("events/retry", "discarded")] {
        let first = rig.post(action, json!({ "status": status })).await.expect(200);
        assert_eq!(first["count"], 1000);
        let rest = json!({ "status": status, "starting_after": first["next_cursor"].as_str().unwrap() });
        assert_eq!(rig.post(action, rest).await.expect(200), json!({ "count": 1, "next_cursor": null }));
    }
    assert_eq!(rig.database.rows("jobs").await, 1001);
}

async fn a_bad_call_changes_nothing(engine: Engine) {
    let rig = Rig::start(engine, &format!("retry = []{}", source("other", "bird"))).await;
    rig.handler.answer(500);
    let ours = rig.accept(Webhook::about("e1", "s1", 1)).await;
    rig.settled().await;
    for filter in [json!({ "status": "done" }), json!({ "status": "gone" }), json!({ "entty": "s2" })] {
        rig.post("events/discard", filter).await.expect_error(422, "E01001");
    }
    for (method, path) in [
        (Method::GET, format!("events/{ours}")),
        (Method::GET, "state/s1".into()),
        (Method::POST, format!("events/{ours}/retry")),
        (Method::POST, "events/e1/discard".into()),
    ] {
        let elsewhere = rig.node.admin(method.clone(), &format!("/v1/sources/other/{path}"));
        elsewhere.send().await.expect_error(404, "E09006");
        let anonymous = Request::new(method, &rig.node.url(&format!("/v1/sources/main/{path}")));
        anonymous.send().await.expect_error(401, "E09004");
    }
    assert_eq!((rig.list("status=dead").await, rig.handler.runs()), (vec!["e1".into()], 1));
}
