//! Exactly-once acceptance at the edges of a service.
//!
//! - [`IdempotencyLayer`] makes a tower service safe to retry: requests with one `Idempotency-Key`
//!   run once, and later ones get the first answer.
//! - [`Inbox`] verifies webhooks and commits each one once, before it answers.
//! - [`Worker`] does the work that was accepted, from a durable queue.
//!
//! All three keep their records in a [`Store`], on SQLite or PostgreSQL.
//!
//! ```
//! use axum::{Router, routing::post};
//! use semel::{IdempotencyLayer, Location, Options, Store};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path().to_owned();
//! let store = Store::open(&Location::Sqlite(folder), Options::default()).await?;
//! let app: Router = Router::new()
//!     .route("/charges", post(|| async { "charged" }))
//!     .layer(IdempotencyLayer::builder(store).require_key("/charges").build());
//! # Ok(())
//! # }
//! ```

mod body;
pub mod buffer;
pub mod inbox;
pub mod layer;
pub mod patience;
#[cfg(feature = "postgres")]
mod transaction;
pub mod worker;

pub use axum::BoxError;
pub use body::Body;
pub use inbox::{Inbox, InboxWorker};
pub use layer::IdempotencyLayer;
pub use semel_core::error::{Code, ErrorFormat, Problem};
pub use semel_core::idempotency::OnUnknown;
pub use semel_store::{Error, Fault, Location, MasterKey, OpenError, Options, Retention, Store};
#[cfg(feature = "postgres")]
pub use semel_store::{PgStore, sqlx};
#[cfg(feature = "postgres")]
pub use transaction::{Tx, publish};
pub use worker::Worker;
