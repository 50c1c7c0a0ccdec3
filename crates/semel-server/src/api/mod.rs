//! What all of `/v1` shares: authentication, errors, and the wrapper that makes writes idempotent.
//!
//! Routes are registered through [`Routes`], which has one method for reads and one for writes. A
//! write route returns an [`Effect`] and never commits, so none can skip the key.

mod auth;
mod call;
mod reply;
mod routes;
mod write;

pub(crate) use auth::token_digest;
pub(crate) use call::{Call, Nothing};
pub(crate) use reply::{Outcome, Reply, not_found, refuse};
pub(crate) use routes::Routes;
pub(crate) use write::Effect;
