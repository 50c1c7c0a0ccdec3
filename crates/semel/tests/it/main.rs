//! Tests of the library, on both engines.

#![allow(clippy::unwrap_used, reason = "a failure should fail the test")]

mod inbox;
mod layer;
mod support;
mod transactional;
mod worker;
