//! A sample API and webhook handler. Neither knows anything about duplicates.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use semel_core::Timestamp;
use semel_core::inbox::providers::{Provider, StandardWebhooks};
use semel_core::inbox::{Event, Verifier};
use semel_server::net::{Listener, ListenerLimits};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::WEBHOOK_SECRET;

/// Long enough for a client to hang up before it is answered.
const CHARGING_TIME: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Shop {
    pub address: SocketAddr,
    /// How many charges have been made.
    pub charges: watch::Sender<u32>,
    /// How many webhooks have been handled.
    pub webhooks: watch::Sender<u32>,
    verifier: Verifier,
}

impl Shop {
    pub fn start() -> anyhow::Result<Self> {
        let patience = Duration::from_secs(60);
        let limits = ListenerLimits { connections: 1024, header_timeout: patience, write_timeout: patience };
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), limits)?;
        let secrets = vec![StandardWebhooks.secret(WEBHOOK_SECRET)?];
        let shop = Self {
            address: listener.address(),
            charges: watch::Sender::new(0),
            webhooks: watch::Sender::new(0),
            verifier: Verifier {
                provider: Arc::new(StandardWebhooks),
                secrets,
                tolerance: Verifier::DEFAULT_TOLERANCE,
            },
        };
        let routes = Router::new()
            .route("/charges", post(charge).get(totals))
            .route("/hooks/payments", post(handle_webhook));
        tokio::spawn(listener.serve(routes.with_state(shop.clone()), CancellationToken::new()));
        Ok(shop)
    }
}

async fn charge(State(shop): State<Shop>, body: Bytes) -> (StatusCode, Json<Value>) {
    let Some(amount) = serde_json::from_slice::<Value>(&body).ok().and_then(|body| body["amount"].as_u64())
    else {
        return (StatusCode::BAD_REQUEST, Json(json!({ "error": "send {\"amount\": 100}" })));
    };
    let mut number = 0;
    shop.charges.send_modify(|charges| (*charges, number) = (*charges + 1, *charges + 1));
    tokio::time::sleep(CHARGING_TIME).await;
    (StatusCode::CREATED, Json(json!({ "id": format!("ch_{number}"), "amount": amount })))
}

async fn totals(State(shop): State<Shop>) -> Json<Value> {
    Json(json!({ "charges": *shop.charges.borrow(), "webhooks": *shop.webhooks.borrow() }))
}

async fn handle_webhook(State(shop): State<Shop>, headers: HeaderMap, body: Bytes) -> StatusCode {
    if shop.verifier.verify(&Event::new(&headers, &body), Timestamp::now()).is_err() {
        return StatusCode::UNAUTHORIZED;
    }
    shop.webhooks.send_modify(|webhooks| *webhooks += 1);
    StatusCode::OK
}
