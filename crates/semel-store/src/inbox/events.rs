//! Reading events.

use bytes::Bytes;
use http::HeaderMap;
use semel_core::digest::Digest;
use semel_core::inbox::{EventStatus, EventTime};
use semel_core::page::{Page, PageRequest};
use semel_core::{Id, Timestamp, Word, headers};

use super::id_digest;
use crate::sql::{IntoParam, Result, Row, Tx};
use crate::{Fault, Vault, params};

const SELECT: &str =
    "SELECT id, source, event_id, entity, entity_digest, event_time, size, status, received_at, finished_at
                      FROM semel.inbox_events";

/// An event, without its payload.
#[derive(Clone, Debug)]
pub struct EventInfo {
    /// Our id for it.
    pub id: Id,
    /// The source that it came in at.
    pub source: String,
    /// The provider's id for it.
    pub event_id: Option<String>,
    /// What it is about.
    pub entity: Option<String>,
    pub(super) entity_digest: Option<Digest>,
    /// When it happened.
    pub event_time: Option<EventTime>,
    /// The size of its body.
    pub size: usize,
    /// Where it stands.
    pub status: EventStatus,
    /// When it was accepted.
    pub received_at: Timestamp,
    /// When it was done or discarded.
    pub finished_at: Option<Timestamp>,
}

impl EventInfo {
    fn read(id: Id, mut row: Row) -> Result<Self> {
        Ok(Self {
            id,
            source: row.take()?,
            event_id: row.take()?,
            entity: row.take()?,
            entity_digest: row.take()?,
            event_time: row.take()?,
            size: row.take()?,
            status: row.take_word()?,
            received_at: row.take()?,
            finished_at: row.take()?,
        })
    }
}

/// Which of a source's events to take. All that is set must match.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    /// Their status.
    pub status: Option<EventStatus>,
    /// The provider's id.
    pub event_id: Option<String>,
    /// Their entity.
    pub entity: Option<String>,
    /// Accepted at or after this time.
    pub received_after: Option<Timestamp>,
    /// Accepted before this time.
    pub received_before: Option<Timestamp>,
}

/// A page of a source's events, newest first.
pub async fn list(
    tx: &mut Tx,
    vault: &Vault,
    source: &str,
    filter: &EventFilter,
    request: PageRequest,
) -> Result<Page<EventInfo>> {
    let digest = filter.event_id.as_ref().map(|event_id| id_digest(vault.salt(), source, event_id));
    let by_id =
        if digest.is_some() { "AND id = (SELECT id FROM semel.inbox_ids WHERE digest = $6)" } else { "" };
    let query = format!(
        "{SELECT} WHERE source = $1 AND status = $2 AND ($3 IS NULL OR entity = $3)
                    AND received_at >= $4 AND received_at < $5 {by_id}"
    );
    let statuses =
        EventStatus::ALL.iter().filter(|status| filter.status.is_none_or(|wanted| wanted == **status));
    let (after, before) =
        (filter.received_after.unwrap_or_default(), filter.received_before.unwrap_or(Timestamp::MAX));
    let variants = statuses.map(|status| {
        let mut params = params![source, status.word(), filter.entity.as_ref(), after, before];
        params.extend(digest.as_ref().map(IntoParam::into_param));
        params
    });
    tx.page(&query, variants.collect(), request, EventInfo::read).await
}

/// One of a source's events.
pub async fn find(tx: &mut Tx, source: &str, id: Id) -> Result<Option<EventInfo>> {
    let row = tx.one(&format!("{SELECT} WHERE id = $1"), params![id]).await?;
    let event = row.map(|mut row| EventInfo::read(row.take()?, row)).transpose()?;
    Ok(event.filter(|event| event.source == source))
}

/// An event as it arrived.
#[derive(Clone, Debug)]
pub struct Payload {
    /// Its headers.
    pub headers: HeaderMap,
    /// Its raw body.
    pub body: Bytes,
}

impl Payload {
    pub(super) fn open(vault: &Vault, id: Id, sealed_headers: Vec<u8>, body: Vec<u8>) -> Result<Self> {
        let headers =
            headers::decode(&mut &vault.unseal(id, sealed_headers)?[..]).ok_or(Fault::Damaged("header"))?;
        Ok(Self { headers, body: body.into() })
    }
}

/// An event's headers and body.
pub async fn payload(tx: &mut Tx, vault: &Vault, id: Id) -> Result<Option<Payload>> {
    let row = tx.one("SELECT headers, body FROM semel.inbox_payloads WHERE id = $1", params![id]).await?;
    row.map(|mut row| Payload::open(vault, id, row.take()?, row.take()?)).transpose()
}
