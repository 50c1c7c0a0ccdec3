//! Showing sources, their events and the state of their entities.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, header};
use semel_core::inbox::EventStatus;
use semel_core::page::{Page, PageRequest};
use semel_core::{Id, Prefix, Timestamp};
use semel_store::inbox::{self, EventFilter, EventInfo, Payload};
use semel_store::queue::{self, Attempt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::source_of;
use crate::api::{Call, Outcome, Reply, not_found};

/// Probes can add up to thousands in a long outage.
const ATTEMPTS_SHOWN: usize = 100;

pub(super) fn to_wire(event: EventInfo) -> Value {
    json!({
        "id": Prefix::INBOX_EVENT.format(event.id),
        "source": event.source,
        "event_id": event.event_id,
        "entity": event.entity,
        "event_time": event.event_time.map(Timestamp::from),
        "status": event.status,
        "size": event.size,
        "received_at": event.received_at,
        "finished_at": event.finished_at,
    })
}

fn attempt_to_wire(Attempt { id, number, counted, started_at, report }: Attempt) -> Value {
    json!({
        "id": Prefix::ATTEMPT.format(id),
        "number": number,
        "counted": counted,
        "outcome": report.outcome,
        "attempted_at": started_at,
        "response_duration_ms": report.duration.as_millis(),
        "response_status_code": report.status,
        "response_body": report.response,
        "error": report.error,
    })
}

/// Credentials are forwarded, but not shown.
fn headers_to_wire(headers: &HeaderMap) -> Map<String, Value> {
    let shown = |name| match name {
        &header::AUTHORIZATION | &header::COOKIE => "[hidden]".to_owned(),
        _ => headers
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect::<Vec<_>>()
            .join(", "),
    };
    headers.keys().map(|name| (name.to_string(), shown(name).into())).collect()
}

pub(super) async fn sources(call: Call) -> Outcome {
    call.no_query()?;
    let sources = call.read(|tx, call| {
        Box::pin(async move {
            let mut sources = Vec::new();
            for source in call.app.sources.iter() {
                let name = &**source.receiver.name();
                let breaker = queue::lane(tx, &inbox::lane_of(name)).await?.breaker;
                let breaker = breaker
                    .map(|open| json!({ "opened_at": open.opened_at, "next_probe_at": open.probe_at }));
                sources
                    .push(json!({ "name": name, "forward": source.forward.to_string(), "breaker": breaker }));
            }
            Ok(sources)
        })
    });
    Ok(Reply::ok(&Page { data: sources.await?, next_cursor: None, prev_cursor: None, refresh_cursor: None }))
}

/// Selects events, in a list's query and in a bulk action's body.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Selection {
    status: Option<EventStatus>,
    event_id: Option<String>,
    entity: Option<String>,
    received_after: Option<Timestamp>,
    received_before: Option<Timestamp>,
    /// A list's paging is read before its filters, so only a bulk action has this here.
    pub starting_after: Option<String>,
}

impl Selection {
    pub(super) fn into_filter(self) -> EventFilter {
        let Self { status, event_id, entity, received_after, received_before, .. } = self;
        EventFilter { status, event_id, entity, received_after, received_before }
    }
}

pub(super) async fn list(call: Call) -> Outcome {
    let (source, (selection, page)) = (source_of(&call)?, call.list_query::<Selection>()?);
    let events = call.read(move |tx, call| {
        Box::pin(async move {
            inbox::list(tx, call.app.store.vault(), source.name(), &selection.into_filter(), page).await
        })
    });
    Ok(Reply::ok(&events.await?.map(to_wire)))
}

/// The event that a path names, by our id or by the provider's.
pub(super) async fn find(
    tx: &mut semel_store::sql::Tx,
    call: &Call,
    source: &str,
) -> semel_store::sql::Result<Option<EventInfo>> {
    let named = call.param("id");
    if let Some(id) = Prefix::INBOX_EVENT.parse(named)
        && let Some(event) = inbox::find(tx, source, id).await?
    {
        return Ok(Some(event));
    }
    let filter = EventFilter { event_id: Some(named.to_owned()), ..EventFilter::default() };
    Ok(inbox::list(tx, call.app.store.vault(), source, &filter, PageRequest::default()).await?.data.pop())
}

pub(super) async fn show(call: Call) -> Outcome {
    call.no_query()?;
    let source = source_of(&call)?;
    let found = call.read(move |tx, call| {
        Box::pin(async move {
            let Some(event) = find(tx, call, source.name()).await? else { return Ok(None) };
            let id: Id = event.id;
            let payload = inbox::payload(tx, call.app.store.vault(), id).await?;
            let attempts = queue::attempts(tx, id, ATTEMPTS_SHOWN).await?;
            Ok(payload.map(|payload| (event, payload, attempts)))
        })
    });
    let (event, Payload { headers, body }, attempts) = found.await?.ok_or_else(|| not_found("event"))?;
    let mut event = to_wire(event);
    event["headers"] = headers_to_wire(&headers).into();
    match std::str::from_utf8(&body) {
        Ok(text) => event["body"] = text.into(),
        Err(_) => event["body_base64"] = STANDARD.encode(&body).into(),
    }
    event["attempts"] = attempts.into_iter().map(attempt_to_wire).collect();
    Ok(Reply::ok(&event))
}

pub(super) async fn state(call: Call) -> Outcome {
    /// Raw, so that numbers keep all of their digits.
    #[derive(Serialize)]
    struct Wire {
        state: Box<RawValue>,
    }
    call.no_query()?;
    let source = source_of(&call)?;
    let name = std::sync::Arc::clone(source.name());
    let stored = call.read(move |tx, call| {
        Box::pin(async move { inbox::state(tx, &call.app.store, &name, call.param("entity")).await })
    });
    let (state, body) = stored.await?.ok_or_else(|| not_found("entity"))?;
    let state = RawValue::from_string(state.render(&body, &source.merge_rule().cloned().unwrap_or_default()));
    Ok(Reply::ok(&Wire { state: state.expect("a rendered state is JSON") }))
}
