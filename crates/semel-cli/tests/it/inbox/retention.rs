//! What is pruned, and what must outlive its retention.

use std::time::Duration;

use semel_core::Timestamp;
use serde_json::json;

use super::handler::id;
use super::rig::{Rig, source};
use super::sender::{SECRET, Webhook, preset};
use crate::support::{Engine, on_both_engines};

on_both_engines!(an_id_outlives_its_signature, finished_events_are_pruned_and_unfinished_ones_stay);

const NO_RETENTION: &str = "\n[retention]\nevent_ids = '1ms'\nhistory = '1ms'";

async fn an_id_outlives_its_signature(engine: Engine) {
    let rig = Rig::start(engine, NO_RETENTION).await;
    let ahead = Timestamp::now() + Duration::from_secs(290);
    let event = Webhook::plain("e1").signed_by(&*preset("bird"), SECRET, ahead);
    rig.accept(event.clone()).await;
    rig.has_rows("inbox_events", 0).await;
    assert!(event.send(&rig.node, "main").await.is_replay());

    // The id is kept for the lead as well as for the tolerance.
    let kept_from = rig.database.number("SELECT kept_from FROM semel.inbox_ids").await;
    assert!(kept_from >= (ahead + Duration::from_secs(299)).micros());
}

/// GitHub's signatures have no timestamp that would keep an id for longer.
async fn finished_events_are_pruned_and_unfinished_ones_stay(engine: Engine) {
    let (main, strict) = (source("main", "github"), source("strict", "github"));
    let rig =
        Rig::with_config(engine, &format!("{main}retry = ['1h']{strict}retry = []{NO_RETENTION}")).await;
    let event = |id: &str| {
        let body = json!({ "issue": { "id": id, "updated_at": 1 } }).to_string();
        Webhook::unsigned(body).with("x-github-delivery", id).signed("github")
    };
    rig.handler.follow(|seen| Some(if id(seen).starts_with("failing") { 500 } else { 200 }));
    let pending = rig.accept(event("failing")).await;
    let dead = event("failing").accepted(&rig.node, "strict").await;
    rig.attempted(&pending, 1).await;

    // The second wave has the ids of the first, which are new again.
    for _wave in 0..2 {
        for n in 0..20 {
            rig.accept(event(&format!("e{n}"))).await;
        }
        for table in ["inbox_events", "inbox_payloads", "attempts"] {
            rig.has_rows(table, 2).await;
        }
        for table in ["inbox_ids", "inbox_states", "inbox_marks"] {
            rig.has_rows(table, 0).await;
        }
    }
    assert_eq!(rig.node.read(&format!("/v1/sources/strict/events/{dead}")).await["status"], "dead");
    rig.handler.answer(200);
    rig.post(&format!("events/{pending}/retry"), json!({})).await.expect(200);
    assert_eq!(rig.handler.wait_for(43).await[42].body, event("failing").body);
}
