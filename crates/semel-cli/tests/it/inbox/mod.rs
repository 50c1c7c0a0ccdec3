//! The inbox.

use semel_core::inbox::providers::{Provider, StandardWebhooks};

use crate::support::{Database, Engine, Mock, Node, Request, eventually, on_both_engines};

on_both_engines!(concurrent_copies_make_one_job);

async fn concurrent_copies_make_one_job(engine: Engine) {
    let (database, handler) = (Database::new(engine).await, Mock::answering(200).await);
    let config = format!(
        "[[source]]\nname = 'b'\nprovider = 'bird'\nsecrets = ['whsec_c2VjcmV0']\nforward = '{}'",
        handler.url()
    );
    let node = Node::start(&database, &config).await;
    let body = r#"{"timestamp":"2027-01-01T00:00:00Z","data":{"sms_id":"s"}}"#;
    let mut headers = http::HeaderMap::from_iter([(semel_core::headers::WEBHOOK_ID, "e1".parse().unwrap())]);
    let key = StandardWebhooks.secret("whsec_c2VjcmV0").unwrap().into_signing_key().unwrap();
    StandardWebhooks.sign(&mut headers, body.as_bytes(), &key, semel_core::Timestamp::now());
    let request =
        headers.iter().fold(Request::post(&node.url("/in/b")).body(body), |request, (name, value)| {
            request.header(name.as_str(), value)
        });
    let answers = futures_util::future::join_all((0..100).map(|_| request.send())).await;
    assert!(answers.iter().all(|answer| answer.status == 200), "{answers:?}");
    assert_eq!(handler.wait_for(1).await[0].header("semel-order"), Some("latest"));
    eventually("it is done", async || {
        (node.read("/v1/sources/b/events/e1").await["status"] == "done").then_some(())
    })
    .await;
    assert_eq!(node.read("/v1/sources/b/state/s").await["state"]["data"]["sms_id"], "s");
    assert_eq!(database.rows("inbox_events").await, 1);
}
