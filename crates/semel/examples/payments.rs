//! A payments API whose charge and `Idempotency-Key` commit together.
//!
//! ```sh
//! export DATABASE_URL=postgres://localhost/shop SEMEL_MASTER_KEY=$(openssl rand -base64 32)
//! cargo run --package semel --example payments
//! curl -i localhost:3000/charges -H 'Idempotency-Key: order-7' --json '{"account":"ada","cents":2500}'
//! ```
//!
//! Send it twice, or kill the process while it runs: the account is charged once.

use std::env;

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use semel::{BoxError, IdempotencyLayer, Options, PgStore, Tx, sqlx};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS accounts (name text PRIMARY KEY, cents bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS charges (id bigserial PRIMARY KEY, account text NOT NULL, cents bigint NOT NULL);
    INSERT INTO accounts VALUES ('ada', 10000) ON CONFLICT DO NOTHING";

#[derive(Deserialize)]
struct NewCharge {
    account: String,
    cents: u32,
}

#[derive(Serialize)]
struct Charge {
    id: i64,
    balance: i64,
}

async fn charge(mut tx: Tx, Json(new): Json<NewCharge>) -> Result<(StatusCode, Json<Charge>), StatusCode> {
    let id = sqlx::query_scalar("INSERT INTO charges (account, cents) VALUES ($1, $2) RETURNING id")
        .bind(&new.account)
        .bind(i64::from(new.cents))
        .fetch_one(&mut *tx)
        .await
        .map_err(internal)?;
    let balance =
        sqlx::query_scalar("UPDATE accounts SET cents = cents - $2 WHERE name = $1 RETURNING cents")
            .bind(&new.account)
            .bind(i64::from(new.cents))
            .fetch_optional(&mut *tx)
            .await
            .map_err(internal)?;
    // A 4xx undoes both statements, and is what a retry gets.
    match balance {
        None => Err(StatusCode::NOT_FOUND),
        Some(..0) => Err(StatusCode::PAYMENT_REQUIRED),
        Some(balance) => Ok((StatusCode::CREATED, Json(Charge { id, balance }))),
    }
}

/// A 5xx undoes everything, so a retry runs.
fn internal(error: sqlx::Error) -> StatusCode {
    eprintln!("could not charge: {error}");
    StatusCode::INTERNAL_SERVER_ERROR
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let setting = |name| env::var(name).map_err(|_| format!("set {name}"));
    let pool = sqlx::PgPool::connect(&setting("DATABASE_URL")?).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;

    let master_key = Some(setting("SEMEL_MASTER_KEY")?.parse()?);
    let store = PgStore::open(pool, Options { master_key, ..Options::default() }).await?;
    let layer = IdempotencyLayer::transactional(store).require_key("/charges").build();
    let app = Router::new().route("/charges", post(charge)).layer(layer.clone());

    let listener = TcpListener::bind(env::var("LISTEN").unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) }).await?;
    layer.drained().await;
    Ok(())
}
