//! `/v1/events`: publishing, and following an event to its endpoints.

use http::StatusCode;
use semel::{Code, Problem};
use semel_core::idempotency::Key;
use semel_core::{Id, Prefix, Timestamp, Word};
use semel_store::sql::{self, Row, Tx};
use semel_store::{ledger, params};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Event;
use super::deliveries::{self, Delivery, Status};
use super::endpoint::Endpoint;
use crate::api::{Call, Effect, Nothing, Outcome, Reply, fields, not_found, refuse_unless};

const SELECT: &str = "SELECT id, type, occurred_at, created_at FROM semel.events";

/// Any name will do that cannot be taken for a pattern or a list.
pub(super) fn event_type(param: &str, name: &str) -> Result<String, Problem> {
    let name = fields::line(param, name, 1..=255)?;
    let plain = !name.contains(|character: char| character == '*' || character.is_whitespace());
    plain
        .then_some(name)
        .ok_or_else(|| Problem::invalid(param, "must be an event type's name, without spaces or *"))
}

/// RFC 3339 stays as it was written, with its precision. Any other spelling of an instant is
/// rewritten, since receivers expect that form.
fn occurred_at(given: Option<&str>) -> Result<String, Problem> {
    let Some(text) = given.map(str::trim) else { return Ok(Timestamp::now().to_string()) };
    let instant: Timestamp =
        text.parse().map_err(|invalid| Problem::invalid("timestamp", format!("{invalid}")))?;
    let shape: String =
        text.chars().map(|character| if character.is_ascii_digit() { '0' } else { character }).collect();
    let offset = shape.strip_prefix("0000-00-00T00:00:00").map(|rest| rest.trim_start_matches(['.', '0']));
    Ok(if matches!(offset, Some("Z" | "+00:00" | "-00:00")) { text.to_owned() } else { instant.to_string() })
}

pub(super) async fn create(call: Call) -> Result<Effect, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body<'a> {
        r#type: String,
        #[serde(borrow)]
        data: &'a RawValue,
        timestamp: Option<String>,
    }
    #[derive(Serialize)]
    struct Accepted<'a> {
        id: &'a str,
    }
    let body: Body<'_> = call.json()?;
    let (kind, occurred_at) = (event_type("type", &body.r#type)?, occurred_at(body.timestamp.as_deref())?);
    let event = Event::new(call.principal.workspace().id, &kind, occurred_at, body.data.get());
    let id = Prefix::EVENT.format(event.id);
    Ok(Effect::append(event, Reply::json(StatusCode::ACCEPTED, &Accepted { id: &id }).about(id)))
}

#[derive(Serialize)]
struct Summary {
    id: String,
    r#type: String,
    timestamp: String,
    created_at: Timestamp,
}

fn summary(id: Id, mut row: Row) -> sql::Result<Summary> {
    Ok(Summary {
        id: Prefix::EVENT.format(id),
        r#type: row.take()?,
        timestamp: row.take()?,
        created_at: row.take()?,
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    r#type: Option<String>,
    idempotency_key: Option<String>,
}

pub(super) async fn list(call: Call) -> Outcome {
    let (ListQuery { r#type: kind, idempotency_key: key }, request) = call.list_query()?;
    let key = key
        .map(|key| Key::parse(&key))
        .transpose()
        .map_err(|invalid| Problem::invalid("idempotency_key", invalid.to_string()))?;
    let page = call.read(move |tx, call| {
        Box::pin(async move {
            let (workspace, query) = (
                call.principal.workspace().id,
                format!("{SELECT} WHERE workspace_id = $1 AND ($2 IS NULL OR type = $2)"),
            );
            let Some(key) = key else {
                return tx.page(&query, vec![params![workspace, kind.as_ref()]], request, summary).await;
            };
            let ids = ledger::resources(tx, call.app.store.vault(), &key, Prefix::EVENT).await?;
            let variants = ids.into_iter().map(|id| params![workspace, kind.as_ref(), id]).collect();
            tx.page(&format!("{query} AND id = $3"), variants, request, summary).await
        })
    });
    Ok(Reply::ok(&page.await?))
}

/// The event that the path names.
async fn find(tx: &mut Tx, call: &Call) -> sql::Result<Result<(Id, Summary), Problem>> {
    let id = refuse_unless!(call.id("id", Prefix::EVENT, "event"));
    let row = tx
        .one(
            &format!("{SELECT} WHERE id = $1 AND workspace_id = $2"),
            params![id, call.principal.workspace().id],
        )
        .await?;
    let found = row.map(|mut row| summary(row.take()?, row)).transpose()?;
    Ok(found.map(|summary| (id, summary)).ok_or_else(|| not_found("event")))
}

fn delivery_to_wire(delivery: &Delivery) -> Value {
    let status = match (delivery.status, delivery.endpoint_paused) {
        (Status::Pending, Some(true)) => "held",
        (Status::Pending, None) => Status::Canceled.word(),
        (status, _) => status.word(),
    };
    json!({
        "id": Prefix::DELIVERY.format(delivery.id),
        "endpoint_id": Prefix::ENDPOINT.format(delivery.endpoint),
        "status": status,
        "attempts": delivery.attempts,
        "finished_at": delivery.finished_at,
    })
}

pub(super) async fn show(call: Call) -> Outcome {
    #[derive(Deserialize)]
    struct Sent {
        data: Box<RawValue>,
    }
    #[derive(Serialize)]
    struct Shown {
        id: String,
        r#type: String,
        timestamp: String,
        created_at: Timestamp,
        data: Option<Box<RawValue>>,
        deliveries: Vec<Value>,
    }
    call.no_query()?;
    let shown = call.read(|tx, call| {
        Box::pin(async move {
            let (event, Summary { id, r#type, timestamp, created_at }) =
                refuse_unless!(find(tx, call).await?);
            let body = tx.one("SELECT body FROM semel.events WHERE id = $1", params![event]).await?;
            let body: Vec<u8> = body.map_or(Ok(Vec::new()), |mut row| row.take())?;
            let data = serde_json::from_slice::<Sent>(&body).ok().map(|sent| sent.data);
            let deliveries = deliveries::of_event(tx, event).await?.iter().map(delivery_to_wire).collect();
            Ok(Ok(Shown { id, r#type, timestamp, created_at, data, deliveries }))
        })
    });
    Ok(Reply::ok(&shown.await??))
}

/// Each call leads to one more attempt at least, even while the last one is still on its way.
pub(super) async fn resend(call: Call) -> Result<Effect, Problem> {
    call.json::<Nothing>()?;
    let id = call.id("delivery", Prefix::DELIVERY, "delivery")?;
    Ok(Effect::new(move |tx, call| {
        Box::pin(async move {
            let (event, _) = refuse_unless!(find(tx, call).await?);
            let endpoint =
                refuse_unless!(deliveries::find(tx, event, id).await?.ok_or_else(|| not_found("delivery")))
                    .endpoint;
            if Endpoint::lock(tx, call.principal.workspace().id, endpoint).await?.is_none() {
                return Ok(Err(Problem::new(
                    Code::InvalidState,
                    "The delivery's endpoint has been deleted.",
                )));
            }
            for on_its_way in deliveries::restart(tx, endpoint, &[id]).await? {
                deliveries::resend_afterwards(tx, on_its_way).await?;
            }
            let delivery =
                refuse_unless!(deliveries::find(tx, event, id).await?.ok_or_else(|| not_found("delivery")));
            Ok(Ok(Reply::json(StatusCode::ACCEPTED, &delivery_to_wire(&delivery))
                .about(Prefix::DELIVERY.format(id))))
        })
    }))
}
