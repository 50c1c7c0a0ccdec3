//! What the handler is sent, and how often.

use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use http::StatusCode;

use super::handler::{column, id};
use super::rig::{Rig, each, source};
use super::sender::{SECRET, Webhook, preset, verifies};
use crate::support::{Engine, Mock, on_both_engines};

on_both_engines!(
    the_providers_headers_pass_and_ours_cannot_be_forged,
    an_id_that_no_header_can_hold_gives_way_to_ours,
    a_failure_is_retried_on_the_schedule_under_the_same_ids,
    retry_after_outweighs_the_schedule,
    a_handler_that_does_not_answer_times_out,
);

async fn the_providers_headers_pass_and_ours_cannot_be_forged(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let forged = ["semel-order", "semel-attempt", "idempotency-key", "host", "x-hop"];
    let event = forged.into_iter().fold(Webhook::plain("e1"), |event, name| event.with(name, "forged"));
    let event =
        event.with("connection", "x-hop").with("x-topic", "orders").with("authorization", "Basic abc");
    let ours = rig.accept(event).await;

    let seen = &rig.handler.wait_for(1).await[0];
    assert_eq!(seen.method, "POST");
    let host = rig.handler.address.to_string();
    assert_eq!(forged.map(|name| seen.header(name)), [None, Some("1"), Some(&*ours), Some(&*host), None]);
    assert_eq!((seen.header("x-topic"), seen.header("authorization")), (Some("orders"), Some("Basic abc")));
    let shown = &rig.read("events/e1").await["headers"];
    assert_eq!([&shown["x-topic"], &shown["authorization"]], ["orders", "[hidden]"]);
}

async fn an_id_that_no_header_can_hold_gives_way_to_ours(engine: Engine) {
    let rig = Rig::with_config(engine, &source("main", "stripe")).await;
    for (n, odd) in ["a\r\nb", "a\0", "a\u{fffd}\0", &"x".repeat(20_000)].into_iter().enumerate() {
        let body = serde_json::json!({ "id": odd, "created": 1, "data": { "object": { "id": odd } } });
        let event = Webhook::unsigned(body.to_string()).signed("stripe");
        let ours = rig.accept(event.clone()).await;
        assert!(event.send(&rig.node, "main").await.is_replay());
        assert_eq!(id(&rig.handler.wait_for(n + 1).await[n]), ours, "id {n}");
    }
}

async fn a_failure_is_retried_on_the_schedule_under_the_same_ids(engine: Engine) {
    let rig = Rig::start(engine, "retry = ['100ms', '200ms', '300ms']").await;
    rig.handler.follow(|seen| [500, 400, 302, 204].get(seen.number - 1).copied());
    let began = Instant::now();
    let ours = rig.accept(Webhook::plain("e1")).await;
    let event = rig.reaches("e1", "done").await;
    assert!(began.elapsed() >= Duration::from_millis(600));

    assert_eq!(each(&event["attempts"], "response_status_code"), [500, 400, 302, 204]);
    let seen = rig.handler.seen();
    assert_eq!(column(&seen, "semel-attempt"), ["1", "2", "3", "4"]);
    assert_eq!(column(&seen, "webhook-id"), ["e1"; 4]);
    assert_eq!(column(&seen, "idempotency-key"), [&ours; 4]);
    assert!(seen.iter().all(|seen| verifies(preset("bird"), SECRET, seen)));
}

async fn retry_after_outweighs_the_schedule(engine: Engine) {
    let handler =
        Mock::start(async |_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()).await;
    let config = source("main", "bird").replace("HANDLER", &handler.url()) + "retry = ['1ms']";
    let (rig, began) = (Rig::with_config(engine, &config).await, Instant::now());
    rig.accept(Webhook::plain("e1")).await;
    handler.wait_for(2).await;
    assert!(began.elapsed() >= Duration::from_secs(1));
}

async fn a_handler_that_does_not_answer_times_out(engine: Engine) {
    let rig = Rig::start(engine, "timeout = '200ms'\nretry = []").await;
    rig.handler.hang();
    rig.accept(Webhook::plain("e1")).await;
    assert_eq!(each(&rig.reaches("e1", "dead").await["attempts"], "error"), ["no answer within 200ms"]);
}
