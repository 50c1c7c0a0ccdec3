//! An application with a table of its own.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use http::Request;
use http_body_util::BodyExt;
use semel::sqlx::postgres::PgPoolOptions;
use semel::{MasterKey, Options, PgStore, Tx, sqlx};
use semel_store::Probe;
use semel_testkit::{DEADLINE, Database, Engine};
use tower::ServiceExt;

pub fn options(clock: &Arc<Probe>) -> Options {
    Options {
        master_key: Some(MasterKey::new([1; 32])),
        probe: Some(Arc::clone(clock)),
        ..Options::default()
    }
}

/// A note may be there only once, which is checked at the commit.
pub async fn database() -> Database {
    let database = Database::new(Engine::Postgres).await;
    database.execute("CREATE TABLE notes (note text, UNIQUE (note) DEFERRABLE INITIALLY DEFERRED)").await;
    database
}

pub async fn database_with(settings: &[&str]) -> Database {
    let database = database().await;
    for setting in settings {
        let alter = format!("format('ALTER DATABASE %I SET %s', current_database(), $s${setting}$s$)");
        database.execute(&format!("DO $$ BEGIN EXECUTE {alter}; END $$")).await;
    }
    database
}

pub async fn open(url: &str, connections: u32, clock: &Arc<Probe>) -> PgStore {
    let pool = PgPoolOptions::new().max_connections(connections).acquire_timeout(DEADLINE);
    PgStore::open(pool.connect(url).await.unwrap(), options(clock)).await.unwrap()
}

pub async fn note(tx: &mut Tx, note: &str) {
    sqlx::query("INSERT INTO notes VALUES ($1)").bind(note).execute(&mut **tx).await.unwrap();
}

pub async fn notes(database: &Database) -> i64 {
    database.number("SELECT count(*) FROM notes").await
}

/// Such as `200 text` or `200 text again`.
pub async fn send(app: Router, request: Request<Body>) -> String {
    let (head, body) = app.oneshot(request).await.unwrap().into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let again = if head.headers.contains_key("idempotency-replay") { " again" } else { "" };
    format!("{} {}{again}", head.status.as_u16(), String::from_utf8_lossy(&body))
}

#[track_caller]
pub fn assert_refusal(answer: &str, status: &str, code: &str) {
    assert!(answer.starts_with(status) && answer.contains(code), "{answer}");
}
