//! What is refused is told why, and leaves nothing behind.

use std::time::Duration;

use semel_core::Timestamp;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::rig::Rig;
use super::sender::{OTHER_SECRET, SECRET, Webhook, preset};
use crate::support::{Engine, on_both_engines};

on_both_engines!(
    a_refusal_gives_its_reason,
    a_chunked_body_over_the_limit_is_refused,
    a_stalled_body_is_cut_off
);

async fn a_refusal_gives_its_reason(engine: Engine) {
    let (rig, genuine) = (Rig::start(engine, "").await, Webhook::new("e1", &b"\xff\x00"[..]));
    let (now, hour) = (Timestamp::now(), Duration::from_secs(3600));
    let signed = |secret, at| genuine.clone().signed_by(&*preset("bird"), secret, at);
    let with = |name, value: &str| genuine.clone().with(name, value);
    let signature = genuine.headers["webhook-signature"].to_str().unwrap();
    let cases = [
        (Webhook::unsigned("{}"), "webhook-signature header is missing"),
        (with("webhook-signature", ""), "webhook-signature header is missing"),
        (with("webhook-id", ""), "webhook-id header is missing"),
        (with("webhook-signature", "v1"), "webhook-signature header is malformed"),
        (with("webhook-timestamp", &"9".repeat(30)), "webhook-timestamp header is malformed"),
        (with("webhook-timestamp", &i64::MAX.to_string()), "does not match"),
        (with("webhook-signature", &signature[..23]), "does not match"),
        (Webhook { body: b"\xfe\x00"[..].into(), ..genuine.clone() }, "does not match"),
        (signed(OTHER_SECRET, now), "does not match"),
        (signed(SECRET, now - hour), "too old"),
        (signed(SECRET, now + hour), "too new"),
    ];
    for (webhook, reason) in cases {
        let message = webhook.send(&rig.node, "main").await.expect_error(401, "E09005");
        assert!(message.contains(reason), "{message}");
        rig.node.wait_for_log(&message).await;
    }
    let log = rig.node.log();
    assert!(!log.contains(&SECRET[6..]) && !log.contains(&signature[3..]), "{log}");
    assert_eq!(rig.database.rows("inbox_events").await, 0);

    let wrong = signed(OTHER_SECRET, now).headers["webhook-signature"].to_str().unwrap().to_owned();
    rig.accept(with("webhook-signature", &format!("{wrong} {signature}"))).await;
}

/// Sends the headers of `webhook` and its body as one chunk, and never the last chunk. Gives what
/// comes back until the node closes the connection.
async fn send_unfinished(rig: &Rig, webhook: &Webhook) -> String {
    let mut request = "POST /in/main HTTP/1.1\r\nhost: semel\r\ntransfer-encoding: chunked\r\n".to_owned();
    request.extend(
        webhook.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap())),
    );
    request += &format!("\r\n{:x}\r\n{}\r\n", webhook.body.len(), str::from_utf8(&webhook.body).unwrap());
    let mut stream = TcpStream::connect(rig.node.url("").trim_start_matches("http://")).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

async fn a_chunked_body_over_the_limit_is_refused(engine: Engine) {
    let rig = Rig::start(engine, "[limits]\ninbound_event = '1KiB'\nbody_timeout = '3s'").await;
    let large = Webhook::new("e1", "x".repeat(1025));
    let answer = send_unfinished(&rig, &large).await;
    assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
    large.send(&rig.node, "main").await.expect_error(413, "E09010");
    rig.accept(Webhook::new("e1", "x".repeat(1024))).await;
}

async fn a_stalled_body_is_cut_off(engine: Engine) {
    let (rig, event) = (Rig::start(engine, "[limits]\nbody_timeout = '1s'").await, Webhook::plain("e1"));
    let answer = send_unfinished(&rig, &event).await;
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    rig.accept(event).await;
}
