//! A node in front of an upstream that each request can steer.

use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::{Answer, Database, Engine, Mock, Node, Request, eventually, reply};

pub const IN_PROGRESS: &str = "E01004";
pub const REUSE: &str = "E01005";
pub const UNAVAILABLE: &str = "E01033";
pub const UNKNOWN: &str = "E09001";
pub const NOT_RETAINED: &str = "E09002";
pub const CREDENTIAL_CHANGED: &str = "E09003";

/// A file with one gateway. `settings` continues its table, and may go on with other tables.
pub fn config(upstream: &str, settings: &str) -> String {
    format!("[[gateway]]\nlisten = '127.0.0.1:0'\nupstream = '{upstream}'\n{settings}")
}

/// A keyed POST.
pub fn order(node: &Node, key: &str) -> Request {
    Request::post(&node.gateway("/orders")).key(key).body("{}")
}

/// The upstream answers 201 and `{"run": N}`. These request headers change that, and since headers
/// are no part of a request's identity, a retry may leave them out:
///
/// - `x-status`: answer with this status.
/// - `x-hold`: answer only after [`release`](Self::release).
/// - `x-size`: answer with this many bytes. With `x-chunked`, do not announce them.
/// - `x-answer-NAME`: answer with the header `NAME`.
pub struct Rig {
    pub node: Node,
    pub upstream: Mock,
    pub database: Database,
    pub config: String,
    pub released: CancellationToken,
}

impl Rig {
    pub async fn start(engine: Engine, settings: &str) -> Self {
        let (upstream, released) = steered_upstream().await;
        let config = config(&upstream.url(), settings);
        let database = Database::new(engine).await;
        Self { node: Node::start(&database, &config).await, upstream, database, config, released }
    }

    /// For an upstream at `url` that the test serves itself.
    pub async fn in_front_of(engine: Engine, url: &str, settings: &str) -> (Node, Database) {
        let database = Database::new(engine).await;
        (Node::start(&database, &config(url, settings)).await, database)
    }

    pub async fn another_node(&self) -> Node {
        Node::start(&self.database, &self.config).await
    }

    pub async fn crash_and_restart(self) -> Self {
        self.node.kill().await;
        Self { node: Node::start(&self.database, &self.config).await, ..self }
    }

    pub fn order(&self, key: &str) -> Request {
        order(&self.node, key)
    }

    /// Sends `request` in the background, and returns once the upstream holds it.
    pub async fn hold(&self, request: Request) -> tokio::task::JoinHandle<Option<Answer>> {
        let count = self.upstream.runs() + 1;
        let sending = tokio::spawn(async move { request.header("x-hold", "1").try_send().await.ok() });
        self.upstream.wait_for(count).await;
        sending
    }

    pub fn release(&self) {
        self.released.cancel();
    }

    /// Leaves `key` unknown, and gives the path that resolves it.
    pub async fn make_unknown(&self, key: &str) -> String {
        assert_eq!(self.order(key).header("x-status", "502").send().await.status, 502);
        resolve_path(&record(&self.node, key).await)
    }

    pub async fn resolve(&self, path: &str, body: Value) -> Answer {
        self.node.admin(Method::POST, path).json(&body).send().await
    }
}

pub async fn steered_upstream() -> (Mock, CancellationToken) {
    let released = CancellationToken::new();
    let gate = released.clone();
    let upstream = Mock::start(move |seen| {
        let gate = gate.clone();
        async move {
            if seen.header("x-hold").is_some() {
                gate.cancelled().await;
            }
            let body = Bytes::from(match seen.header("x-size") {
                Some(size) => "x".repeat(size.parse().unwrap()),
                None => json!({ "run": seen.number }).to_string(),
            });
            let body = match seen.header("x-chunked") {
                Some(_) => axum::body::Body::from_stream(futures_util::stream::iter(
                    body.chunks(500).map(|chunk| std::io::Result::Ok(chunk.to_vec())).collect::<Vec<_>>(),
                )),
                None => body.into(),
            };
            let mut response = reply(seen.header("x-status").map_or(201, |text| text.parse().unwrap()), body);
            for (name, value) in &seen.headers {
                if let Some(name) = name.as_str().strip_prefix("x-answer-") {
                    response.headers_mut().append(name.parse::<http::HeaderName>().unwrap(), value.clone());
                }
            }
            response
        }
    });
    (upstream.await, released)
}

/// The newest record of `key`, or null.
pub async fn record(node: &Node, key: &str) -> Value {
    node.read(&format!("/v1/idempotency-keys?key={key}")).await["data"][0].clone()
}

pub async fn record_once(node: &Node, key: &str, state: &str) -> Value {
    let look = async || Some(record(node, key).await).filter(|record| record["state"] == state);
    eventually(&format!("the key is {state}"), look).await
}

pub fn resolve_path(record: &Value) -> String {
    format!("/v1/idempotency-keys/{}/resolve", record["id"].as_str().unwrap())
}

/// Asserts that `answer` comes straight from the upstream's run number `run`.
#[track_caller]
pub fn assert_ran(answer: &Answer, run: usize) {
    assert_eq!((answer.expect(201), answer.is_replay()), (json!({ "run": run }), false));
}

/// Asserts that `answer` is a replay of the upstream's run number `run`.
#[track_caller]
pub fn assert_replays(answer: &Answer, run: usize) {
    assert_eq!((answer.expect(201), answer.is_replay()), (json!({ "run": run }), true));
}
