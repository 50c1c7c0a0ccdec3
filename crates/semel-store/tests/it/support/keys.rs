//! Requests with keys.

use http::{Method, StatusCode, Uri};
use semel_core::error::Code;
use semel_core::idempotency::{Answer, Caller, Fingerprint, Key, KeyState, Settlement};
use semel_core::page::{Page, PageRequest};
use semel_store::ledger::{
    self, Claim, Claimed, KeyFilter, KeyInfo, Lease, OPERATOR, Resolution, Resolved, Settle, Terms,
};

use super::Rig;

/// What a claimant is told, with any answer opened.
#[derive(Debug, PartialEq, Eq)]
pub enum Told {
    Won,
    Busy,
    Replay(Answer),
    Refused(Code),
}

pub fn answer(body: &str) -> Answer {
    Answer { status: StatusCode::CREATED, body: body.to_owned().into(), ..Answer::default() }
}

impl Rig {
    pub fn request(&self, key: &str) -> Claim {
        self.request_by(OPERATOR, key, Terms::default())
    }

    /// Each owner is a scope of its own.
    pub fn request_by(&self, owner: &str, key: &str, terms: Terms) -> Claim {
        let (salt, key) = (self.store.vault().salt(), Key::parse(key).unwrap());
        let caller = Caller::trusted(salt, "door", owner.as_bytes());
        Claim {
            lease: Lease::new(&self.store, owner.into(), &key, &caller, terms),
            door: "door".into(),
            key,
            caller,
            fingerprint: Fingerprint::new(salt, &Method::POST, &Uri::from_static("/orders"), b"{}"),
            request_id: "req".into(),
        }
    }

    pub async fn ask(&self, claim: Claim) -> Told {
        match self.run(claim).await {
            Claimed::Won => Told::Won,
            Claimed::Busy => Told::Busy,
            Claimed::Refused(problem) => Told::Refused(problem.code),
            Claimed::Replay(stored) => Told::Replay(stored.open(&self.store).await.unwrap().unwrap()),
        }
    }

    pub async fn retry(&self, key: &str) -> Told {
        self.ask(self.request(key)).await
    }

    pub async fn win(&self, claim: Claim) -> Lease {
        let lease = claim.lease.clone();
        assert_eq!(self.ask(claim).await, Told::Won);
        lease
    }

    pub async fn begin(&self, key: &str) -> Lease {
        self.win(self.request(key)).await
    }

    pub async fn settle(&self, lease: &Lease, settlement: Settlement) -> bool {
        self.run(Settle::new(&self.store, lease.clone(), &settlement)).await
    }

    pub async fn complete(&self, lease: &Lease, body: &str) -> bool {
        self.settle(lease, Settlement::Completed(answer(body))).await
    }

    pub async fn resolve(&self, lease: &Lease, resolution: Resolution) -> Resolved {
        let (store, id) = (self.store.clone(), lease.id());
        self.write(move |tx| {
            Box::pin(
                async move { ledger::resolve(tx, store.vault(), &[OPERATOR.into()], id, &resolution).await },
            )
        })
        .await
    }

    pub async fn list(&self, owners: &[&str], filter: KeyFilter, page: PageRequest) -> Page<KeyInfo> {
        let (store, owners) =
            (self.store.clone(), Vec::from_iter(owners.iter().map(|owner| owner.to_string())));
        self.write(move |tx| {
            Box::pin(async move { ledger::list(tx, store.vault(), &owners, &filter, page).await })
        })
        .await
    }

    /// The operator's keys in `state`, newest first.
    pub async fn keys_in(&self, state: KeyState) -> Vec<String> {
        let filter = KeyFilter { state: Some(state), key: None };
        self.list(&[OPERATOR], filter, PageRequest::default()).await.map(|info| info.key).data
    }
}
