//! A receiver of Stripe's webhooks that books each payment once.
//!
//! ```sh
//! export DATABASE_URL=postgres://localhost/shop SEMEL_MASTER_KEY=$(openssl rand -base64 32)
//! STRIPE_WEBHOOK_SECRET=whsec_… cargo run --package semel --example webhooks
//! ```
//!
//! Post an event to `/stripe` twice, or kill the process while its worker is busy and start it
//! again: there is one booking.

use std::env;
use std::time::Duration;

use axum::Router;
use semel::inbox::{Event, Preset, Source};
use semel::{BoxError, Inbox, InboxWorker, Options, PgStore, Tx, sqlx};
use serde_json::Value;
use tokio::net::TcpListener;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS bookings (payment text NOT NULL, cents bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS revenue AS SELECT 0::bigint AS cents";

async fn book(event: Event, mut tx: Tx) -> Result<(), BoxError> {
    let json: Value = event.json()?;
    if json["type"] != "payment_intent.succeeded" {
        return Ok(());
    }
    let payment = &json["data"]["object"];
    let cents = payment["amount"].as_i64().ok_or("the payment has no amount")?;
    let booking = sqlx::query("INSERT INTO bookings VALUES ($1, $2)");
    booking.bind(payment["id"].as_str()).bind(cents).execute(&mut *tx).await?;

    // No rollback undoes an outside call, so it gets a key that is the same on every attempt.
    println!("sending a receipt with Idempotency-Key {}", event.key("receipt"));

    sqlx::query("UPDATE revenue SET cents = cents + $1").bind(cents).execute(&mut *tx).await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let setting = |name| env::var(name).map_err(|_| format!("set {name}"));
    let pool = sqlx::PgPool::connect(&setting("DATABASE_URL")?).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;

    let master_key = Some(setting("SEMEL_MASTER_KEY")?.parse()?);
    let store = PgStore::open(pool, Options { master_key, ..Options::default() }).await?;
    let stripe = Source::preset("stripe", Preset::Stripe, [setting("STRIPE_WEBHOOK_SECRET")?])?;
    let app = Router::new().route("/stripe", Inbox::new(store.store()).route(stripe));
    // A short lease, so that a restart shows the second attempt soon.
    let worker = InboxWorker::transactional(store, "stripe", book).lease(Duration::from_secs(2));

    let listener = TcpListener::bind(env::var("LISTEN").unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let stop = || async { drop(tokio::signal::ctrl_c().await) };
    let server = axum::serve(listener, app).with_graceful_shutdown(stop());
    let (served, ()) = tokio::join!(server.into_future(), worker.run(stop()));
    Ok(served?)
}
