//! `Inbox` as an axum route, and `InboxWorker`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::Request;
use semel::inbox::{Encoding, Event, Hmac, IdSource, InvalidSource, Order, Preset, Source};
use semel::{BoxError, Inbox, InboxWorker, Location, PgStore, Store, Tx};
use semel_core::Timestamp;
use semel_store::Probe;
use semel_testkit::{Database, Engine, Link, eventually, on_both_engines, on_postgres};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{self, assert_refusal, note, notes, send};

on_both_engines!(
    an_event_is_verified_and_handled_once,
    step_keys_outlast_failures_and_a_dead_letter_can_be_retried,
    a_handler_that_hangs_is_cancelled,
    stale_events_are_marked_or_skipped,
);
on_postgres!(
    only_a_successful_attempt_commits,
    a_worker_that_was_taken_over_commits_nothing,
    work_that_has_committed_is_not_repeated,
    an_entity_goes_in_order_at_any_isolation_level,
);

const SOON: Duration = Duration::from_millis(1);
/// Only a skip of the clock ends it.
const LEASE: Duration = Duration::from_secs(3000);

fn source() -> Source {
    let hmac = Hmac {
        header: "x-signature".parse().unwrap(),
        prefix: "".parse().unwrap(),
        encoding: Encoding::Hex,
        id: Some(IdSource::Body("/id".parse().unwrap())),
    };
    Source::custom("shop", hmac, ["secret"]).unwrap().order_by(["/order"], "/at").unwrap()
}

/// Posts the event about order 7 that happened at `second`.
async fn post(store: impl Into<Store>, second: u32) -> String {
    let body = format!(r#"{{"id":"e{second}","order":7,"at":"2027-01-01T00:00:{second:02}Z"}}"#);
    let (source, mut request) = (source(), Request::post("/").body(body.clone().into()).unwrap());
    let key = source.verifier().secrets[0].clone().into_signing_key().unwrap();
    source.verifier().provider.sign(request.headers_mut(), body.as_bytes(), &key, Timestamp::now());
    send(Router::new().route("/", Inbox::new(store.into()).route(source)), request).await
}

async fn plain_store(engine: Engine) -> (Store, Database) {
    let database = Database::new(engine).await;
    let location = database
        .url()
        .map_or(Location::Sqlite(database.folder().into()), |url| Location::Postgres(url.into()));
    (Store::open(&location, support::options(&Arc::default())).await.unwrap(), database)
}

/// A running handler, which returns what it is sent.
type Call = (Event, oneshot::Sender<Result<(), BoxError>>);

/// A worker whose handler the test steers. Dropping it is a crash.
struct Puppet {
    calls: mpsc::UnboundedReceiver<Call>,
    _running: AbortOnDropHandle<()>,
}

async fn obey(calls: mpsc::UnboundedSender<Call>, event: Event) -> Result<(), BoxError> {
    let (answer, answered) = oneshot::channel();
    calls.send((event, answer)).unwrap();
    answered.await.unwrap()
}

impl Puppet {
    fn start(worker: impl FnOnce(mpsc::UnboundedSender<Call>) -> InboxWorker) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let running = tokio::spawn(worker(sender).lease(LEASE).run(std::future::pending()));
        Self { calls, _running: AbortOnDropHandle::new(running) }
    }

    fn plain(store: &Store, configure: impl FnOnce(InboxWorker) -> InboxWorker) -> Self {
        Self::start(|calls| {
            configure(InboxWorker::new(store.clone(), "shop", async move |event| obey(calls, event).await))
        })
    }

    /// Each attempt writes a note of its own first.
    fn transactional(store: &PgStore, retries: usize) -> Self {
        Self::start(|calls| {
            let handler = async move |event: Event, mut tx: Tx| {
                note(&mut tx, &format!("{} {}", event.event_id.as_ref().unwrap(), event.attempt)).await;
                obey(calls, event).await
            };
            InboxWorker::transactional(store.clone(), "shop", handler).retry(vec![SOON; retries])
        })
    }

    async fn next(&mut self) -> Call {
        self.calls.recv().await.unwrap()
    }

    async fn answer(&mut self, result: Result<(), BoxError>) -> Event {
        let (event, answer) = self.next().await;
        answer.send(result).unwrap();
        event
    }
}

async fn until(database: &Database, rows: &str, count: i64) {
    let sql = format!("SELECT count(*) FROM {rows}");
    eventually(rows, async || (database.number(&sql).await == count).then_some(())).await;
}

const DONE: &str = "semel.inbox_events WHERE status = 'done'";

#[test]
fn a_source_that_cannot_verify_is_refused() {
    assert!(matches!(Source::preset("s", Preset::Stripe, [""; 0]), Err(InvalidSource::NoSecret)));
    assert!(matches!(Source::preset("s", Preset::Svix, ["whsec_"]), Err(InvalidSource::Secret(_))));
    assert!(matches!(Source::preset("s", Preset::Hmac, ["secret"]), Err(InvalidSource::NeedsSettings)));
    assert!(matches!(source().order_by(["no slash"], "/at"), Err(InvalidSource::Pointer(_))));
    assert!(matches!(source().order_by([], "/at"), Err(InvalidSource::NoEntity)));
}

async fn an_event_is_verified_and_handled_once(engine: Engine) {
    let (store, database) = plain_store(engine).await;
    let app = Router::new().route("/", Inbox::new(store.clone()).route(source()));
    assert_refusal(&send(app, Request::post("/").body("{}".into()).unwrap()).await, "401", "E09005");
    let first = post(store.clone(), 1).await;
    assert_eq!(post(store.clone(), 1).await, format!("{first} again"));

    let mut worker = Puppet::plain(&store, |worker| worker);
    let event = worker.answer(Ok(())).await;
    assert_eq!(first, format!(r#"200 {{"id":"{}"}}"#, event.id()));
    assert_eq!(event.json::<serde_json::Value>().unwrap()["order"], 7);
    until(&database, DONE, 1).await;
    assert_eq!(database.rows("jobs").await, 0);
}

async fn step_keys_outlast_failures_and_a_dead_letter_can_be_retried(engine: Engine) {
    let (store, database) = plain_store(engine).await;
    let mut worker = Puppet::plain(&store, |worker| worker.retry([SOON]));
    post(store.clone(), 1).await;
    let first = worker.answer(Err("a NUL \0 from the event".into())).await;
    // Without its answer, the handler panics.
    let second = worker.next().await.0;
    until(&database, "semel.inbox_events WHERE status = 'dead'", 1).await;
    assert_eq!(Inbox::new(store.clone()).retry_dead("shop").await.unwrap(), 1);
    let third = worker.answer(Ok(())).await;
    assert_eq!([first.attempt, second.attempt, third.attempt], [1, 2, 1]);
    assert_eq!([second.key("refund"), third.key("refund")], [first.key("refund"), first.key("refund")]);
    assert_ne!(first.key("refund"), first.key("receipt"));
    post(store, 2).await;
    assert_ne!(worker.answer(Ok(())).await.key("refund"), first.key("refund"));
}

async fn a_handler_that_hangs_is_cancelled(engine: Engine) {
    let (store, _database) = plain_store(engine).await;
    let mut worker = Puppet::plain(&store, |worker| worker.retry([SOON]).timeout(SOON));
    post(store, 1).await;
    let (_, answer) = worker.next().await;
    assert_eq!(worker.next().await.0.attempt, 2);
    assert!(answer.is_closed());
}

async fn stale_events_are_marked_or_skipped(engine: Engine) {
    let (store, database) = plain_store(engine).await;
    let mut worker = Puppet::plain(&store, |worker| worker);
    for (second, order) in [(5, Order::Latest), (4, Order::Stale)] {
        post(store.clone(), second).await;
        assert_eq!(worker.answer(Ok(())).await.order, Some(order));
    }
    until(&database, DONE, 2).await;
    drop(worker);
    let mut worker = Puppet::plain(&store, InboxWorker::skip_stale);
    for second in [3, 6] {
        post(store.clone(), second).await;
    }
    assert_eq!(worker.answer(Ok(())).await.event_id.unwrap(), "e6");
}

async fn only_a_successful_attempt_commits() {
    let database = support::database().await;
    let store = support::open(database.url().unwrap(), 1, &Arc::default()).await;
    let mut worker = Puppet::transactional(&store, 2);
    post(store, 1).await;
    worker.answer(Err("not yet".into())).await;
    drop(worker.next().await);
    worker.answer(Ok(())).await;
    until(&database, DONE, 1).await;
    until(&database, "notes WHERE note = 'e1 3'", 1).await;
    assert_eq!((notes(&database).await, database.rows("attempts").await), (1, 3));
}

async fn a_worker_that_was_taken_over_commits_nothing() {
    let (database, clock) = (support::database().await, Arc::<Probe>::default());
    let store = support::open(database.url().unwrap(), 2, &Arc::default()).await;
    let mut slow = Puppet::transactional(&store, 1);
    post(store.clone(), 1).await;
    let (_, late) = slow.next().await;

    clock.skip(LEASE * 2);
    let mut successor = Puppet::transactional(&support::open(database.url().unwrap(), 2, &clock).await, 1);
    let (event, answer) = successor.next().await;
    assert_eq!(event.attempt, 2);
    late.send(Ok(())).unwrap();
    eventually("the late transaction ends", async || {
        (store.pool().num_idle() == store.pool().size() as usize).then_some(())
    })
    .await;
    assert_eq!(notes(&database).await, 0);
    answer.send(Ok(())).unwrap();
    until(&database, DONE, 1).await;
    until(&database, "notes WHERE note = 'e1 2'", 1).await;
    assert_eq!(notes(&database).await, 1);
}

/// The worker cannot confirm its commit, and then either reports a failure or crashes.
async fn work_that_has_committed_is_not_repeated() {
    for crashes in [false, true] {
        let (database, clock) = (support::database().await, Arc::<Probe>::default());
        let (relay, url) = database.relayed().await;
        let store = support::open(&url, 2, &Arc::default()).await;
        let mut worker = Puppet::transactional(&store, 1);
        // The commit's check of the note waits for this transaction, which has the same note.
        let direct = support::open(database.url().unwrap(), 2, &clock).await;
        let rival = direct.pool().begin_with("BEGIN; INSERT INTO notes VALUES ('e1 1')").await.unwrap();
        post(store, 1).await;
        worker.answer(Ok(())).await;
        let committing = "pg_stat_activity WHERE datname = current_database() AND query = 'COMMIT' AND wait_event_type = 'Lock'";
        until(&database, committing, 1).await;
        relay.set(Link::Cut);
        rival.rollback().await.unwrap();
        until(&database, "notes", 1).await;
        if crashes {
            clock.skip(LEASE * 2);
            worker = Puppet::transactional(&direct, 1);
        } else {
            relay.set(Link::Up);
        }
        until(&database, DONE, 1).await;
        assert!(worker.calls.is_empty());
        assert_eq!(
            database.number("SELECT count(*) FROM semel.attempts WHERE outcome = 'succeeded'").await,
            1
        );
        assert_eq!((notes(&database).await, database.rows("attempts").await), (1, 1));
    }
}

async fn an_entity_goes_in_order_at_any_isolation_level() {
    for level in ["read committed", "serializable"] {
        let database = support::database_with(&[&format!("default_transaction_isolation = '{level}'")]).await;
        let store = support::open(database.url().unwrap(), 8, &Arc::default()).await;
        let mut worker = Puppet::transactional(&store, 0);
        post(store.clone(), 1).await;
        let (_, first) = worker.next().await;
        for second in [4, 2, 3] {
            post(store.clone(), second).await;
        }
        until(&database, "semel.jobs WHERE state = 'parked'", 3).await;
        first.send(Ok(())).unwrap();
        for (earlier, id) in (1..).zip(["e2", "e3", "e4"]) {
            let (event, answer) = worker.next().await;
            assert_eq!((event.event_id.unwrap().as_str(), notes(&database).await), (id, earlier));
            answer.send(Ok(())).unwrap();
        }
        until(&database, DONE, 4).await;
    }
}
