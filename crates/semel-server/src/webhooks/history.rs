//! An endpoint's past: listing its attempts, and replaying what it missed.

use std::time::Duration;

use http::StatusCode;
use semel::Problem;
use semel_core::queue::Outcome as Ended;
use semel_core::{Id, Prefix, Timestamp};
use semel_store::params;
use semel_store::queue::{self, Attempt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::lane_of;
use super::{deliveries, endpoints};
use crate::api::{Call, Effect, Outcome, Reply, refuse_unless};

const DEFAULT_REPLAY: Duration = Duration::from_secs(24 * 3600);
/// The most deliveries that one call replays, so that its transaction stays short.
const MOST_REPLAYED: usize = 10_000;

fn attempt_to_wire(delivery: Id, attempt: Attempt, event: Id, event_type: String) -> Value {
    let Attempt { id, started_at, report, .. } = attempt;
    let mut wire = json!({
        "id": Prefix::ATTEMPT.format(id),
        "event_id": Prefix::EVENT.format(event),
        "event_type": event_type,
        "delivery_id": Prefix::DELIVERY.format(delivery),
        "status": if report.outcome == Ended::Succeeded { "delivered" } else { "failed" },
        "url": report.target,
        "response_status_code": report.status,
        "response_duration_ms": report.duration.as_millis(),
        "attempted_at": started_at,
    });
    for (name, text) in [("response_body", report.response), ("failure_reason", report.error)] {
        if let Some(text) = text {
            wire[name] = text.into();
        }
    }
    wire
}

pub(super) async fn attempts(call: Call) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        limit: Option<usize>,
        before: Option<Timestamp>,
        after: Option<Timestamp>,
    }
    let query: Query = call.query()?;
    let limit = Some(query.limit.unwrap_or(50)).filter(|limit| (1..=100).contains(limit));
    let limit = limit.ok_or_else(|| Problem::invalid("limit", "must be from 1 to 100"))?;
    let (after, before) = (query.after.unwrap_or_default(), query.before.unwrap_or(Timestamp::MAX));
    let attempts = call.read(move |tx, call| {
        Box::pin(async move {
            let endpoint = refuse_unless!(endpoints::find(tx, call).await?);
            let calls = queue::calls(tx, &lane_of(endpoint.id), after, before, limit).await?;
            let sql = "SELECT id, type FROM semel.events WHERE id = (SELECT event_id FROM semel.deliveries WHERE deliveries.id = $1)";
            let events = tx.one_each(sql, calls.iter().map(|(delivery, _)| params![*delivery]).collect()).await?;
            let mut attempts = Vec::new();
            for ((delivery, attempt), mut event) in calls.into_iter().zip(events).filter_map(|(call, event)| Some((call, event?))) {
                attempts.push(attempt_to_wire(delivery, attempt, event.take()?, event.take()?));
            }
            Ok(Ok(attempts))
        })
    });
    Ok(Reply::ok(&json!({ "data": attempts.await?? })))
}

pub(super) async fn replay(call: Call) -> Result<Effect, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Window {
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    }
    let window: Window = call.json()?;
    if window.since.zip(window.until).is_some_and(|(since, until)| since > until) {
        return Err(Problem::invalid("since", "must not be after `until`"));
    }
    Ok(Effect::new(move |tx, call| {
        Box::pin(async move {
            let endpoint = refuse_unless!(endpoints::lock(tx, call).await?).id;
            let (since, until) =
                (window.since.unwrap_or(tx.now() - DEFAULT_REPLAY), window.until.unwrap_or(Timestamp::MAX));
            let failed = deliveries::failed_between(tx, endpoint, since, until, MOST_REPLAYED).await?;
            deliveries::restart(tx, endpoint, &failed).await?;
            let body = json!({ "count": failed.len(), "has_more": failed.len() == MOST_REPLAYED });
            Ok(Ok(Reply::json(StatusCode::ACCEPTED, &body).about(Prefix::ENDPOINT.format(endpoint))))
        })
    }))
}
