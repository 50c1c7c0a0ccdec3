//! Sizes, times and memory.

use super::rig::{Rig, UNAVAILABLE, assert_ran};
use super::wire::Wire;
use crate::support::{Engine, Request, eventually, on_both_engines};

on_both_engines!(
    a_keyed_body_over_the_limit_is_refused,
    a_body_that_stalls_or_breaks_claims_nothing,
    stalled_headers_are_cut_off,
    full_buffers_refuse_large_bodies_only,
);

async fn start_order(rig: &Rig, rest: &str) -> Wire {
    let head = "POST /orders HTTP/1.1\r\nhost: 127.0.0.1\r\nidempotency-key: k\r\n";
    Wire::open(&rig.node, &format!("{head}{rest}")).await
}

async fn a_keyed_body_over_the_limit_is_refused(engine: Engine) {
    let rig = Rig::start(engine, "[limits]\nkeyed_request = '1000B'").await;
    // Neither sends all that it announces, so neither refusal can have waited for the end.
    start_order(&rig, "content-length: 1001\r\nexpect: 100-continue\r\n\r\n").await.expect(413).await;
    let chunk = format!("transfer-encoding: chunked\r\n\r\n3e9\r\n{}\r\n", "x".repeat(1001));
    start_order(&rig, &chunk).await.expect(413).await;
    assert_eq!(rig.database.rows("keys").await, 0);

    assert_ran(&rig.order("k").body("x".repeat(1000)).send().await, 1);
    assert_ran(&Request::post(&rig.node.gateway("/upload")).body("x".repeat(100_000)).send().await, 2);
}

async fn a_body_that_stalls_or_breaks_claims_nothing(engine: Engine) {
    let rig = Rig::start(engine, "[limits]\nbody_timeout = '1s'").await;
    drop(start_order(&rig, "content-length: 2\r\n\r\n{").await);
    start_order(&rig, "transfer-encoding: chunked\r\n\r\n1\r\n{\r\nnonsense\r\n").await.expect(400).await;
    start_order(&rig, "content-length: 2\r\n\r\n{").await.expect(408).await;
    assert_eq!((rig.upstream.runs(), rig.database.rows("keys").await), (0, 0));
}

async fn stalled_headers_are_cut_off(engine: Engine) {
    let rig = Rig::start(engine, "[limits]\nheader_timeout = '200ms'").await;
    start_order(&rig, "").await.expect_close().await;
}

async fn full_buffers_refuse_large_bodies_only(engine: Engine) {
    // Large bodies share three quarters of the budget: room for one of these and not for two.
    let limits = "[limits]\nkeyed_request = '100KB'\nstored_response = '1KB'\nbuffered_bytes = '240KB'";
    let rig = Rig::start(engine, limits).await;
    let body = "x".repeat(100_000);
    let large = rig.order("large").header("x-status", "500").body(body.clone());
    let almost_whole = format!("content-length: 100000\r\n\r\n{}", &body[1..]);
    // The two race for the room, so the stalled one is sent until it has won.
    let stalled = eventually("a stalled body fills the buffers", async || {
        let stalled = start_order(&rig, &almost_whole).await;
        let refusal = large.try_send().await.ok().filter(|answer| answer.status == 503)?;
        refusal.expect_error(503, UNAVAILABLE);
        Some(stalled)
    })
    .await;
    assert_eq!(rig.order("small").send().await.status, 201);

    drop(stalled);
    let passes = async || large.try_send().await.ok().filter(|answer| answer.status == 500);
    eventually("the room is given back", passes).await;
}
