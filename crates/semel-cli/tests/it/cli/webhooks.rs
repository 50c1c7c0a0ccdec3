//! `semel webhooks` and `semel events`.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::rig::{Ran, Rig};
use crate::support::{Engine, Mock, on_both_engines, reply};

on_both_engines!(an_endpoint_is_created_paused_repaired_and_deleted);

pub const CONFIG: &str = "[webhooks]\nallow_networks = ['127.0.0.0/8']\nretry = ['1ms']\n";

async fn an_endpoint_is_created_paused_repaired_and_deleted(engine: Engine) {
    let status = Arc::new(AtomicU16::new(500));
    let answer = Arc::clone(&status);
    let receiver = Mock::start(move |_| std::future::ready(reply(answer.load(Ordering::SeqCst), ""))).await;
    let rig = Rig::start(engine, CONFIG).await;
    let cli = &rig.cli;
    let created = cli.json(&format!("webhooks create --url {} --events paid,void", receiver.url())).await;
    let id = created["id"].as_str().unwrap();
    assert_eq!(created["events"], json!(["paid", "void"]));
    assert_ne!(cli.json(&format!("webhooks rotate-secret {id}")).await["secret"], created["secret"]);
    assert_eq!(
        cli.json(&format!("webhooks update {id} --description Books --rate-limit 900/s")).await["description"],
        "Books"
    );
    cli.run(&format!("webhooks test {id}")).await.expect(1).says("did not acknowledge");

    cli.json(&format!("webhooks pause {id}")).await;
    let event = cli.id("events publish paid --idempotency-key k").await;
    let status_now = cli.until("status", "/lanes/0/name", id).await;
    assert!(
        status_now["lanes"][0]["due"] == 1 && status_now["paused_endpoints"][0]["id"] == id,
        "{status_now}"
    );
    cli.run("webhooks list --table").await.has_row(&format!("{id} paused {}", receiver.url()));
    cli.json(&format!("webhooks resume {id}")).await;
    let get = format!("events get {event}");
    cli.until(&get, "/deliveries/0/status", "failed").await;
    cli.run("status --table").await.has_row("Failed webhook deliveries 1");
    assert_eq!(
        cli.json(&format!("webhooks attempts {id} --limit 1")).await["data"][0]["response_status_code"],
        500
    );

    status.store(200, Ordering::SeqCst);
    assert_eq!(cli.json(&format!("webhooks replay {id}")).await["count"], 1);
    let delivery = cli.until(&get, "/deliveries/0/status", "delivered").await["deliveries"][0]["id"].take();
    let (delivery, before) = (delivery.as_str().unwrap(), receiver.runs());
    cli.run(&format!("{get} --table")).await.has_row(&format!("{delivery} {id} delivered"));
    cli.json(&format!("events resend {event} {delivery}")).await;
    assert_eq!(receiver.wait_for(before + 1).await[before].header("webhook-id"), Some(&*event));
    cli.json(&format!("webhooks test {id} --event-type void")).await;
    assert_eq!(cli.json("events list --idempotency-key k").await["data"][0]["id"], event);

    cli.run(&format!("webhooks delete {id} --table")).await.expect(0).has_row("Done.");
    cli.run(&format!("webhooks get {id}")).await.expect(3);
}

#[tokio::test]
async fn data_from_standard_input_is_delivered_byte_for_byte() {
    const DATA: &str = r#"{"z": 123456789012345678901234567890, "a": 1.10}"#;
    let (rig, receiver) = (Rig::start(Engine::Sqlite, CONFIG).await, Mock::answering(200).await);
    rig.cli.json(&format!("webhooks create --url {} --events '*'", receiver.url())).await;
    let mut publish = rig.cli.command("events publish paid --data @-").stdin(Stdio::piped()).spawn().unwrap();
    publish.stdin.take().unwrap().write_all(DATA.as_bytes()).await.unwrap();
    Ran::from(publish.wait_with_output().await.unwrap()).expect(0);
    assert!(str::from_utf8(&receiver.wait_for(1).await[0].body).unwrap().contains(DATA));
}
