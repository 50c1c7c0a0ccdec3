//! Degraded and paused endpoints, and the events that they hold.

use serde_json::json;

use super::rig::Rig;
use crate::support::{Engine, Mock, on_both_engines};

on_both_engines!(
    a_failure_degrades_and_a_success_restores,
    gone_pauses_at_once_and_failure_after_a_time,
    held_events_fail_when_history_ends,
    a_gone_answer_for_a_deleted_endpoint_holds_nothing,
);

async fn a_failure_degrades_and_a_success_restores(engine: Engine) {
    let rig = Rig::start(engine, "retry = []").await;
    let endpoint = rig.endpoint("a").await;
    rig.receiver.answer(400);
    rig.delivery_is(&rig.publish("a").await, "failed", 1).await;
    assert_eq!(
        rig.api.patch(&endpoint.path, json!({ "status": "active" })).await.expect(200)["status"],
        "degraded"
    );
    rig.receiver.answer(204);
    rig.delivery_is(&rig.publish("a").await, "delivered", 1).await;
    assert_eq!(rig.api.read(&endpoint.path).await["status"], "active");
}

async fn gone_pauses_at_once_and_failure_after_a_time(engine: Engine) {
    let rig = Rig::start(engine, "retry = '200ms'\npause_after = '100ms'").await;
    let watcher = Mock::answering(200).await;
    rig.endpoint_at(&watcher.url(), "endpoint.paused").await;
    for (index, (status, reason, attempts)) in [(410, "gone", 1), (500, "failing", 2)].into_iter().enumerate()
    {
        let endpoint = rig.endpoint(reason).await;
        rig.receiver.answer(status);
        let first = rig.publish(reason).await;
        rig.endpoint_turns(&endpoint, "paused").await;
        let notice = watcher.wait_for(index + 1).await[index].json();
        assert_eq!(notice["data"]["reason"], reason);
        assert!(endpoint.path.ends_with(notice["data"]["endpoint_id"].as_str().unwrap()));

        let later = rig.publish(reason).await;
        rig.delivery_is(&first, "held", attempts).await;
        rig.delivery_is(&later, "held", 0).await;
        rig.receiver.answer(200);
        rig.set_status(&endpoint, "active").await;
        rig.delivery_is(&first, "delivered", attempts + 1).await;
        rig.delivery_is(&later, "delivered", 1).await;
    }
    assert_eq!(rig.api.column("/v1/events?type=endpoint.paused", "id").await.len(), 2);
}

async fn held_events_fail_when_history_ends(engine: Engine) {
    let rig = Rig::start(engine, "[retention]\nhistory = '100ms'").await;
    let endpoint = rig.endpoint("a").await;
    rig.set_status(&endpoint, "paused").await;
    rig.publish("a").await;
    for table in ["jobs", "deliveries", "events"] {
        rig.has_rows(table, 0).await;
    }
    assert_eq!(rig.receiver.runs(), 0);
}

async fn a_gone_answer_for_a_deleted_endpoint_holds_nothing(engine: Engine) {
    let rig = Rig::start(engine, "concurrency = 1").await;
    let endpoint = rig.endpoint("a").await;
    rig.receiver.hang();
    rig.publish("a").await;
    rig.publish("a").await;
    rig.receiver.wait_for(1).await;
    rig.api.delete(&endpoint.path).await.expect(204);
    rig.receiver.answer(410);
    rig.has_rows("jobs", 0).await;
    assert_eq!(rig.receiver.runs(), 1);
}
