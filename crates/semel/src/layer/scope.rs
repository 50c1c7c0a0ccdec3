//! Finding out whose key a request has.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Response;
use http::request::Parts;
use semel_core::idempotency::{Caller, Key};

use super::Builder;
use crate::{Code, Problem};

type Lookup = dyn Fn(&Parts) -> BoxFuture<'static, Result<Option<Vec<u8>>, Response<Bytes>>> + Send + Sync;

#[derive(Clone)]
pub(super) enum Scope {
    /// Read from the request's credentials, which must then not change.
    Presumed,
    Trusted(Arc<Lookup>),
}

impl Builder {
    pub(super) async fn caller(
        &self,
        key: &Key,
        request: &Parts,
        request_id: &str,
    ) -> Result<Caller, Response<Bytes>> {
        let salt = self.store.vault().salt();
        let Scope::Trusted(lookup) = &self.scope else {
            return Ok(Caller::presumed(salt, &self.name, key, &request.uri, &request.headers));
        };
        let identity = lookup(request).await?.filter(|identity| !identity.is_empty()).ok_or_else(|| {
            let message = "The request has an Idempotency-Key, but `scope` could not tell who is calling.";
            Problem::new(Code::Unauthorized, message).to_response(self.errors, request_id)
        })?;
        Ok(Caller::trusted(salt, &self.name, &identity))
    }
}

impl std::fmt::Debug for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if matches!(self, Self::Presumed) { "Presumed" } else { "Trusted" })
    }
}
