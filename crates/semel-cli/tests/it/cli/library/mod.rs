//! `semel-client`. Its tests are here because they need the mocks and the binary.

mod retries;
mod typed;

use std::time::Duration;

use axum::response::Response;
use semel_client::{Client, Retries};
use semel_core::error::{Code, ErrorFormat, Problem};

use crate::support::Node;

fn quick() -> Retries {
    Retries { backoff: Duration::from_millis(1), ..Retries::default() }
}

fn client(url: &str) -> Client {
    Client::new(url).unwrap().api_key(Node::ADMIN_KEY).unwrap().retries(quick())
}

/// An error as Semel gives it, but with no `Retry-After` to wait for.
pub fn problem(code: Code) -> Response {
    Problem { retry_after: None, ..Problem::new(code, "No.") }
        .to_response(ErrorFormat::Bird, "req_1")
        .map(Into::into)
}
