//! Who is calling.

use std::sync::Arc;

use http::HeaderMap;
use semel::{Code, Problem, Store};
use semel_core::digest::Digest;
use semel_core::headers;
use semel_core::idempotency::Caller;
use semel_store::ledger;

use crate::app::App;

const ADMIN: &str = "admin";

/// An authenticated caller. The admin key is the only credential.
#[derive(Clone, Debug)]
pub(crate) struct Principal;

/// Tokens are compared as salted digests, so the time that it takes says nothing about them.
pub(crate) fn token_digest(store: &Store, token: &str) -> Digest {
    store.vault().salt().digest("token", [token.as_bytes()])
}

impl Principal {
    pub(super) fn authenticate(app: &App, headers: &HeaderMap) -> Result<Self, Problem> {
        match headers::bearer_token(headers) {
            None => {
                Err(Problem::new(Code::Unauthorized, "Send an API key as `Authorization: Bearer <key>`."))
            }
            Some(token) if token_digest(&app.store, token) == app.admin_key => Ok(Self),
            Some(_) => Err(Problem::new(Code::Unauthorized, "The API key is not valid.")),
        }
    }

    /// Whose keys this caller's are.
    pub(super) fn key_owner(&self, store: &Store) -> (Arc<str>, Caller) {
        (ADMIN.into(), Caller::trusted(store.vault().salt(), "/v1", ADMIN.as_bytes()))
    }

    /// The owners whose keys this caller may see.
    pub(crate) fn visible_key_owners(&self) -> Vec<String> {
        vec![ADMIN.into(), ledger::OPERATOR.into()]
    }
}
