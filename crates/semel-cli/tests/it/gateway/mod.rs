//! The gateway.

use crate::support::{Database, Engine, Mock, Node, Request, on_both_engines};

on_both_engines!(concurrent_copies_run_once);

async fn concurrent_copies_run_once(engine: Engine) {
    let (database, upstream) = (Database::new(engine).await, Mock::answering(201).await);
    let config = format!("[[gateway]]\nlisten = '127.0.0.1:0'\nupstream = '{}'", upstream.url());
    let node = Node::start(&database, &config).await;
    let request = Request::post(&node.gateway("/orders")).key("k").body("{}");
    let answers = futures_util::future::join_all((0..100).map(|_| request.send())).await;
    assert!(answers.iter().all(|answer| answer.expect(201)["run"] == 1));
    assert_eq!(answers.iter().filter(|answer| answer.is_replay()).count(), 99);
    assert_eq!(upstream.runs(), 1);
    assert_eq!(node.read("/v1/idempotency-keys?key=k").await["data"][0]["state"], "completed");
}
