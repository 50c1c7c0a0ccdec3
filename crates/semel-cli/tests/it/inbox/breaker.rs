//! A handler that is down costs its events no attempts.

use std::net::Ipv4Addr;

use serde_json::Value;
use tokio::net::TcpSocket;

use super::handler::{Handler, column};
use super::rig::{Rig, each, source};
use super::sender::Webhook;
use crate::support::{Engine, eventually, on_both_engines};

on_both_engines!(
    probes_are_free_and_the_backlog_goes_oldest_first,
    a_bad_event_cannot_hold_the_breaker_open,
    waiting_for_the_whole_schedule_is_death,
    a_handlers_own_errors_do_not_open_it,
);

async fn breaker(rig: &Rig) -> Value {
    rig.node.read("/v1/sources").await["data"][0]["breaker"].take()
}

async fn opens(rig: &Rig) {
    eventually("the breaker is open", async || breaker(rig).await.is_object().then_some(())).await;
}

async fn probes_are_free_and_the_backlog_goes_oldest_first(engine: Engine) {
    // Bound and not listening: it refuses connections, and nobody else can take the port.
    let down = TcpSocket::new_v4().unwrap();
    down.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = down.local_addr().unwrap();
    let config = source("main", "bird").replace("HANDLER", &format!("http://{address}"));
    let rig = Rig::with_config(engine, &(config + "concurrency = 1\nretry = ['1h']")).await;
    let ids = rig.accept_many(8).await;
    opens(&rig).await;

    // The probe was this event's last attempt, if it had counted.
    let probed = rig.attempted(&ids[0], 2).await;
    assert_eq!(each(&probed["attempts"], "counted")[..2], [true, false]);
    assert_eq!(probed["status"], "pending");

    drop(down);
    let handler = Handler::start_at(address).await;
    rig.settled().await;
    assert_eq!(handler.record().taken, ids);
    assert_eq!(column(&handler.seen(), "semel-attempt"), ["2", "2", "2", "2", "2", "1", "1", "1"]);
    assert_eq!(breaker(&rig).await, Value::Null);
}

async fn a_bad_event_cannot_hold_the_breaker_open(engine: Engine) {
    let rig = Rig::start(engine, "retry = ['1ms', '1ms', '1ms', '1ms', '1h', '1h', '1h', '1h']").await;
    rig.handler.single_out("bad", Some(503));
    rig.accept(Webhook::plain("bad")).await;
    opens(&rig).await;
    let ids = rig.accept_many(3).await;
    for id in &ids {
        assert_eq!(each(&rig.reaches(id, "done").await["attempts"], "number"), [1]);
    }
    assert_eq!(rig.list("status=pending").await, ["bad"]);
}

async fn waiting_for_the_whole_schedule_is_death(engine: Engine) {
    let rig = Rig::start(engine, "concurrency = 1\nretry = ['1ms', '1ms', '1ms', '1ms', '1500ms']").await;
    rig.handler.answer(503);
    let ids = rig.accept_many(8).await;
    for id in &ids {
        assert_eq!(each(&rig.reaches(id, "dead").await["attempts"], "outcome").last().unwrap(), "expired");
    }
    rig.node.wait_for_log("dead letters").await;
}

async fn a_handlers_own_errors_do_not_open_it(engine: Engine) {
    let rig = Rig::start(engine, "retry = ['1h']").await;
    rig.handler.answer(500);
    for id in rig.accept_many(8).await {
        assert_eq!(each(&rig.attempted(&id, 1).await["attempts"], "counted"), [true]);
    }
    assert_eq!(breaker(&rig).await, Value::Null);
}
