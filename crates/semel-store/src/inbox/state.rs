//! The stored state of entities.

use std::collections::BTreeMap;

use semel_core::digest::Digest;
use semel_core::inbox::State;

use super::entity_digest;
use crate::sql::{Result, Tx};
use crate::{Fault, Store, params};

/// What one event adds to its entity.
pub(super) struct Contribution<'a> {
    pub entity: &'a Digest,
    pub state: &'a State,
    pub body: &'a [u8],
}

pub(super) async fn merge(tx: &mut Tx, contributions: Vec<Contribution<'_>>) -> Result<()> {
    // One row per entity, in one order on every node.
    let mut entities: BTreeMap<&Digest, (State, &[u8])> = BTreeMap::new();
    for Contribution { entity, state, body } in contributions {
        let (merged, newest_body) = entities.entry(entity).or_default();
        if merged.absorb(state) {
            *newest_body = body;
        }
    }

    // This stores the new entities, and locks the others.
    let now = tx.now();
    let rows = entities.iter().map(|(entity, (state, body))| params![*entity, now, encode(state), *body]);
    let touch = "ON CONFLICT (digest) DO UPDATE SET last_event_at = excluded.last_event_at";
    tx.upsert_each("semel.inbox_states (digest, last_event_at, state, body)", touch, rows.collect()).await?;

    let keys = entities.keys().map(|entity| params![*entity]).collect();
    let stored = tx.one_each("SELECT state FROM semel.inbox_states WHERE digest = $1", keys).await?;
    let mut changed = Vec::new();
    for ((entity, (state, body)), row) in entities.into_iter().zip(stored) {
        let stored = decode(&row.ok_or(Fault::Damaged("entity state"))?.take::<Vec<u8>>()?)?;
        let mut merged = stored.clone();
        let is_newest = merged.absorb(&state);
        if merged != stored {
            changed.push(params![entity, encode(&merged), is_newest.then_some(body)]);
        }
    }
    let update = "UPDATE semel.inbox_states SET state = $2, body = coalesce($3, body) WHERE digest = $1";
    tx.execute_each(update, changed).await.map(drop)
}

/// An entity's state, and the JSON text of its newest event.
pub async fn state(
    tx: &mut Tx,
    store: &Store,
    source: &str,
    entity: &str,
) -> Result<Option<(State, String)>> {
    let digest = entity_digest(store.vault().salt(), source, entity);
    let sql = "SELECT last_event_at, state, body FROM semel.inbox_states WHERE digest = $1";
    let Some(mut row) = tx.one(sql, params![&digest]).await? else { return Ok(None) };
    if row.take::<semel_core::Timestamp>()? + store.retention().event_ids <= tx.now() {
        return Ok(None);
    }
    let state = decode(&row.take::<Vec<u8>>()?)?;
    Ok(Some((state, String::from_utf8(row.take()?).map_err(|_| Fault::Damaged("entity state"))?)))
}

fn encode(state: &State) -> Vec<u8> {
    serde_json::to_vec(state).expect("a state has only strings for keys")
}

fn decode(stored: &[u8]) -> Result<State> {
    serde_json::from_slice(stored).map_err(|_| Fault::Damaged("entity state"))
}
