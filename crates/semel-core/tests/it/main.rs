//! Tests of the pure rules.

#![allow(clippy::unwrap_used, reason = "a failure should fail the test")]

mod address;
mod idempotency;
mod inbox;
mod queue;
