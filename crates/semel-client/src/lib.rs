//! A client whose retries are safe: for Semel's `/v1` API, and for any API that honours
//! `Idempotency-Key`.
//!
//! ```no_run
//! use semel_client::Client;
//! use semel_client::api::NewEmail;
//!
//! # async fn example(api_key: &str) -> Result<(), semel_client::Error> {
//! let client = Client::new("http://127.0.0.1:8470")?.api_key(api_key)?;
//! let email = NewEmail {
//!     from: "shop@example.com".into(),
//!     to: vec!["customer@example.com".into()],
//!     subject: "Your receipt".into(),
//!     text: Some("Thank you.".into()),
//!     ..NewEmail::default()
//! };
//! let sent = client.send_email(&email).send().await?;
//! println!("{} (replayed: {})", sent.id, sent.response.is_replay());
//! # Ok(()) }
//! ```
//!
//! It runs on Tokio. Each method of [`Client`] returns a [`Call`], which does nothing until it is sent.
//!
//! # Keys and retries
//!
//! Each POST, PUT, PATCH or DELETE gets a new key, and every try of that call has the same key and
//! the same bytes. A key that the client makes dies with the process. To be safe across a restart,
//! give the call a key of your own, such as `receipt-1042`, with [`Call::idempotency_key`].
//!
//! A call is tried again after a failed connection, a lost answer, 408, 429, a 5xx, or 409 `E01004`
//! (the original is still running). No other 409 is retried, and no redirect is followed. By default
//! there are 5 tries, with at most 7.5 s of backoff in all, or longer where the server asks for it
//! with `Retry-After`. No try starts after the idempotency window. See [`Retries`].
//!
//! # When a call fails
//!
//! The [`Error`] has the key, and says whether the write may have taken effect. If it may have,
//! repeat the call with that key or look the key up. A new key could run it twice.
//!
//! ```no_run
//! # async fn example(client: semel_client::Client) -> Result<(), semel_client::Error> {
//! let paid = serde_json::json!({ "invoice": 1042 });
//! if let Err(error) = client.publish("invoice.paid", &paid).send().await
//!     && error.outcome_unknown()
//!     && let Some(key) = error.key()
//! {
//!     let records = client.keys().query("key", key).send().await?;
//!     println!("{:?}", records.data.first().map(|record| &record.resource_id));
//! }
//! # Ok(()) }
//! ```
//!
//! # Any other API
//!
//! [`Client::request`] takes a whole URL. The API key goes only to Semel's own URL. Retrying a write
//! is safe only if that API honours `Idempotency-Key`, or stands behind a Semel gateway.
//!
//! ```no_run
//! # async fn example(client: semel_client::Client) -> Result<(), semel_client::Error> {
//! let order = serde_json::json!({ "item": "tea" });
//! let call = client.request(semel_client::Method::POST, "http://127.0.0.1:8471/orders");
//! let answer = call.header("authorization", "Bearer that-api's-token").json(&order).send_raw().await?;
//! println!("{}", answer.status);
//! # Ok(()) }
//! ```
//!
//! # Receiving webhooks
//!
//! [`webhook::Verifier`] checks and parses what Semel sends to an endpoint.

pub mod api;
mod call;
mod client;
mod error;
mod response;
mod retry;
mod transport;
pub mod webhook;

pub use call::Call;
pub use client::Client;
pub use error::{Error, ErrorKind, Failure};
pub use http::Method;
pub use response::{ApiError, Reply, Response};
pub use retry::Retries;
