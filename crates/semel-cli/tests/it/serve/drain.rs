//! Stopping while a keyed request runs.

use rustix::process::Signal;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::gateway_to;
use crate::support::{Answer, Database, Engine, Mock, Node, Request, eventually, on_both_engines, reply};

on_both_engines!(
    a_running_request_is_answered_and_recorded,
    a_request_whose_caller_left_is_recorded,
    what_outlasts_the_drain_turns_unknown,
);

/// A node with one keyed request that the upstream has yet to answer.
struct Busy {
    node: Node,
    caller: JoinHandle<Option<Answer>>,
    may_answer: watch::Sender<bool>,
    upstream: Mock,
    database: Database,
}

fn payment(node: &Node) -> Request {
    Request::post(&node.gateway("/pay")).key("k")
}

impl Busy {
    async fn start(engine: Engine, settings: &str) -> Self {
        let (may_answer, gate) = watch::channel(false);
        let upstream = Mock::start(move |_| {
            let mut gate = gate.clone();
            async move {
                let _test_over = gate.wait_for(|open| *open).await.is_err();
                reply(201, "{}")
            }
        })
        .await;
        let database = Database::new(engine).await;
        let node = Node::start(&database, &format!("{settings}\n{}", gateway_to(&upstream))).await;
        let request = payment(&node);
        let caller = tokio::spawn(async move { request.try_send().await.ok() });
        upstream.wait_for(1).await;
        Self { node, caller, may_answer, upstream, database }
    }

    async fn begin_drain(&self, signal: Signal) {
        self.node.signal(signal);
        let ready = Request::get(&self.node.url("/readyz"));
        eventually("it is not ready", async || (ready.send().await.status == 503).then_some(())).await;
    }

    /// What a retry gets from the next process, once the key is no longer running.
    async fn retry_after_restart(&mut self) -> Answer {
        assert_eq!(self.node.exited().await.code(), Some(0));
        let next = Node::start(&self.database, &gateway_to(&self.upstream)).await;
        let answer = eventually("the key has settled", async || {
            Some(payment(&next).send().await).filter(|answer| answer.json()["error"]["code"] != "E01004")
        })
        .await;
        assert_eq!(self.upstream.runs(), 1);
        answer
    }
}

async fn a_running_request_is_answered_and_recorded(engine: Engine) {
    let mut busy = Busy::start(engine, "drain = '1h'").await;
    busy.begin_drain(Signal::TERM).await;
    assert_eq!(Request::get(&busy.node.url("/healthz")).send().await.status, 200);
    busy.may_answer.send_replace(true);
    (&mut busy.caller).await.unwrap().unwrap().expect(201);
    assert!(busy.retry_after_restart().await.is_replay());
}

async fn a_request_whose_caller_left_is_recorded(engine: Engine) {
    let mut busy = Busy::start(engine, "drain = '1h'").await;
    busy.caller.abort();
    busy.begin_drain(Signal::INT).await;
    busy.may_answer.send_replace(true);
    assert!(busy.retry_after_restart().await.is_replay());
}

async fn what_outlasts_the_drain_turns_unknown(engine: Engine) {
    let mut busy = Busy::start(engine, "drain = '50ms'\nidempotency.lease = '1s'").await;
    busy.node.signal(Signal::TERM);
    busy.node.wait_for_log("`drain` is over").await;
    busy.retry_after_restart().await.expect_error(409, "E09001");
}

#[tokio::test]
async fn a_second_signal_stops_at_once() {
    let mut busy = Busy::start(Engine::Sqlite, "drain = '1h'\nidempotency.lease = '1s'").await;
    busy.begin_drain(Signal::TERM).await;
    busy.node.signal(Signal::TERM);
    busy.node.wait_for_log("stopped at once").await;
    busy.retry_after_restart().await.expect_error(409, "E09001");
}

#[tokio::test]
async fn sighup_drops_no_request() {
    let busy = Busy::start(Engine::Sqlite, "").await;
    busy.node.signal(Signal::HUP);
    busy.node.wait_for_log("SIGHUP").await;
    busy.may_answer.send_replace(true);
    busy.caller.await.unwrap().unwrap().expect(201);
    assert!(payment(&busy.node).send().await.is_replay());
}
