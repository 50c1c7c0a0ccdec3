//! The wrapper around every write route: key, effect and answer in one transaction.
//!
//! No crash can leave such a key running or unknown, since the claim is never committed alone.

use std::future::Future;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Response};
use semel::patience::Patience;
use semel::{Code, Problem};
use semel_core::error::chain;
use semel_core::idempotency::{Answer, Fingerprint, Key, Ruling, Settlement};
use semel_store::ledger::{Claim, Claimed, Lease, Settle, Terms};
use semel_store::sql::{self, Tx};
use semel_store::{Error, Operation, Urgency, params};

use super::reply::render;
use super::{Call, Outcome};

type Work = Box<dyn for<'t> FnOnce(&'t mut Tx, &'t Call) -> BoxFuture<'t, sql::Result<Outcome>> + Send>;

/// What a write route wants done.
pub(crate) struct Effect(Work);

impl Effect {
    /// Work on the transaction. If it ends in a [`Problem`], its writes are undone. No network I/O
    /// belongs here.
    pub(crate) fn new(
        work: impl for<'t> FnOnce(&'t mut Tx, &'t Call) -> BoxFuture<'t, sql::Result<Outcome>> + Send + 'static,
    ) -> Self {
        Self(Box::new(work))
    }
}

pub(super) async fn run<F>(
    call: Call,
    method: &Method,
    key: Option<Key>,
    request_id: Arc<str>,
    route: fn(Call) -> F,
) -> Result<Response<Bytes>, Problem>
where
    F: Future<Output = Result<Effect, Problem>>,
{
    let (store, settings) = (&call.app.store, call.app.config.idempotency);
    let claim = key.map(|key| {
        let (owner, caller) = call.principal.key_owner(store);
        let terms = Terms { window: settings.window.0, lease: settings.lease.0, ..Terms::default() };
        Claim {
            lease: Lease::new(store, owner, &key, &caller, terms),
            door: "/v1".into(),
            fingerprint: Fingerprint::new(store.vault().salt(), method, &call.uri, &call.body),
            request_id: Arc::clone(&request_id),
            key,
            caller,
        }
    });
    let mut patience = Patience::lasting(settings.wait.0);
    loop {
        let effect = match call.no_query() {
            Ok(()) => route(call.clone()).await,
            Err(problem) => Err(problem),
        };
        if let (Err(problem), None) = (&effect, &claim) {
            return Err(problem.clone());
        }
        let (call, claim, request_id) = (call.clone(), claim.clone(), Arc::clone(&request_id));
        let written = store.write(Urgency::New, |tx| {
            Box::pin(async move { transact(tx, &call, claim, effect, &request_id).await })
        });
        match written.await.map_err(|error| failure(&error))? {
            Some(response) => return Ok(response),
            None if patience.pause().await => {}
            None => return Err(Ruling::still_running()),
        }
    }
}

/// The answer, unless another transaction has the key.
async fn transact(
    tx: &mut Tx,
    call: &Call,
    claim: Option<Claim>,
    effect: Result<Effect, Problem>,
    request_id: &str,
) -> sql::Result<Option<Response<Bytes>>> {
    let store = &call.app.store;
    match Claim::apply(tx, claim.as_slice()).await?.pop() {
        None | Some(Claimed::Won) => {}
        Some(Claimed::Busy) => return Ok(None),
        Some(Claimed::Refused(problem)) => return Ok(Some(render(Err(problem), request_id))),
        Some(Claimed::Replay(stored)) => {
            return Ok(stored
                .open_in(tx, store.vault())
                .await?
                .map(|answer| answer.replayed().into_response()));
        }
    }
    let outcome = match effect {
        Ok(Effect(work)) => {
            tx.execute("SAVEPOINT effect", params![]).await?;
            let outcome = work(tx, call).await?;
            if outcome.is_err() {
                tx.execute("ROLLBACK TO effect", params![]).await?;
            }
            outcome
        }
        Err(problem) => Err(problem),
    };
    let resource_id = outcome.as_ref().ok().and_then(|reply| reply.resource_id.clone());
    let answer = Answer::from(render(outcome, request_id));
    if let Some(claim) = claim {
        let settlement = Settlement::of_status(answer.status, &[])
            .unwrap_or_else(|| Settlement::Completed(answer.clone()));
        Settle::apply(tx, &[Settle::new(store, claim.lease, &settlement).with_resource(resource_id)]).await?;
    }
    Ok(Some(answer.into_response()))
}

/// Only a write that has certainly not run may be called unavailable.
fn failure(error: &Error) -> Problem {
    match error {
        Error::NotRun(_) => semel::layer::unavailable(error),
        Error::InDoubt(_) => {
            tracing::error!(error = chain(error), "a commit is in doubt");
            Problem::new(
                Code::CommitInDoubt,
                "The request may have taken effect. Retry it with the same Idempotency-Key.",
            )
        }
    }
}
