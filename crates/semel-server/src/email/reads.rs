//! Showing messages, their recipients and their timelines.

use semel::Problem;
use semel_core::idempotency::Key;
use semel_core::page::{Direction, Page, PageRequest};
use semel_core::{Id, Prefix, Timestamp};
use semel_store::ledger;
use semel_store::sql::{self as store, Tx};
use serde::Deserialize;
use serde_json::{Value, json};

use super::address;
use super::message::{Category, Message, recipient_label, reference_label, tag_label};
use super::progress::{RecipientStatus, Status};
use super::sql::{self, Filter};
use crate::api::{Call, Nothing, Outcome, Reply, fields, not_found, refuse_unless};

/// The message that the path names.
pub(super) async fn find(tx: &mut Tx, call: &Call) -> store::Result<Result<Message, Problem>> {
    let found = sql::find_each(tx, [refuse_unless!(call.id("id", Prefix::MESSAGE, "message"))])
        .await?
        .pop()
        .flatten();
    Ok(found
        .filter(|message| message.workspace == call.principal.workspace().id)
        .ok_or_else(|| not_found("message")))
}

async fn load(call: &Call) -> Result<Message, Problem> {
    call.read(|tx, call| Box::pin(find(tx, call))).await?
}

pub(super) async fn show(call: Call) -> Outcome {
    call.no_query()?;
    Ok(Reply::ok(&load(&call).await?.shown(call.app.config.email.relay.is_some())))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    status: Option<Status>,
    category: Option<Category>,
    created_after: Option<Timestamp>,
    created_before: Option<Timestamp>,
    from: Option<String>,
    to: Option<String>,
    reference: Option<String>,
    idempotency_key: Option<String>,
    broadcast_id: Option<String>,
}

pub(super) async fn list(mut call: Call) -> Outcome {
    let tags = call.take_repeated("tag");
    let (query, request) = call.list_query::<ListQuery>()?;
    if tags.len() > 20 {
        return Err(Problem::invalid("tag", "can be given at most 20 times"));
    }
    // PostgreSQL cannot compare text that has a NUL in it, which would look like an outage.
    let texts = [("from", &query.from), ("to", &query.to), ("reference", &query.reference)];
    let texts = texts.into_iter().filter_map(|(param, text)| Some((param, text.as_ref()?)));
    for (param, text) in texts.chain(tags.iter().map(|tag| ("tag", tag))) {
        fields::line(param, text, 0..=998)?;
    }
    let key = query.idempotency_key.map(|key| Key::parse(&key)).transpose();
    let key = key.map_err(|invalid| Problem::invalid("idempotency_key", invalid.to_string()))?;
    let stored_form = |text: String| address::normalize(&text).unwrap_or(text).to_lowercase();
    let labels = [
        query.reference.as_deref().map(reference_label),
        query.to.map(|to| recipient_label(&stored_form(to))),
    ];
    let mut filter = Filter {
        status: query.status,
        category: query.category,
        sender: query.from.map(stored_form),
        created_after: query.created_after.unwrap_or_default(),
        created_before: query.created_before.unwrap_or(Timestamp::MAX),
        labels: labels.into_iter().flatten().chain(tags.iter().map(|tag| tag_label(tag))).collect(),
        // There are no broadcasts, so no message is part of one.
        ids: query.broadcast_id.map(|_| Vec::new()),
    };
    let page = call.read(move |tx, call| {
        Box::pin(async move {
            if let (Some(key), None) = (key, &filter.ids) {
                filter.ids =
                    Some(ledger::resources(tx, call.app.store.vault(), &key, Prefix::MESSAGE).await?);
            }
            sql::list(tx, call.principal.workspace().id, &filter, request).await
        })
    });
    let Page { data, next_cursor, prev_cursor, refresh_cursor } = page.await?;
    let data = data.iter().map(|message| message.shown(call.app.config.email.relay.is_some())).collect();
    Ok(Reply::ok(&Page { data, next_cursor, prev_cursor, refresh_cursor }))
}

/// A page of a list that is already in memory, oldest first.
fn page_of(mut rows: Vec<(Id, Value)>, request: PageRequest) -> Page<Value> {
    if !request.reads_upward(Direction::Ascending) {
        rows.reverse();
    }
    // By position: the ids of one timeline can come from nodes whose clocks differ.
    let skipped = request
        .anchor()
        .map_or(0, |anchor| rows.iter().position(|(id, _)| *id == anchor).map_or(rows.len(), |at| at + 1));
    Page::cut(rows.split_off(skipped), request)
}

/// Adds the members of `more` that are not null.
fn extended(mut object: Value, more: &Value) -> Value {
    for (name, value) in more.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        object[name] = value.clone();
    }
    object
}

pub(super) async fn recipients(call: Call) -> Outcome {
    let ((Nothing {}, request), message) = (call.list_query()?, load(&call).await?);
    let rows = message.progress.recipients.iter().enumerate().map(|(index, recipient)| {
        let last = message.progress.timeline.iter().rfind(|step| step.recipient == index);
        let row = json!({
            "id": Prefix::RECIPIENT.format(recipient.id),
            "parent_id": Prefix::MESSAGE.format(message.id),
            "role": recipient.role,
            "recipient": recipient.mailbox.email,
            "status": recipient.status,
            "uncertain": recipient.uncertain,
            "open_count": 0,
            "click_count": 0,
        });
        let delivered_at = last.filter(|step| step.status == RecipientStatus::Delivered).map(|step| step.at);
        let row = extended(row, &json!({ "name": recipient.mailbox.name, "delivered_at": delivered_at }));
        (recipient.id, extended(row, &last.map(|step| step.details()).unwrap_or_default()))
    });
    Ok(Reply::ok(&page_of(rows.collect(), request)))
}

pub(super) async fn timeline(call: Call) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        r#type: Option<String>,
    }
    let ((query, request), Message { progress, .. }) = (call.list_query::<Query>()?, load(&call).await?);
    let steps = progress.timeline.iter().filter(|step| {
        query.r#type.as_ref().is_none_or(|wanted| step.event_type().eq_ignore_ascii_case(wanted.trim()))
    });
    let rows = steps.map(|step| {
        let row = json!({
            "id": Prefix::TIMELINE_EVENT.format(step.id),
            "type": step.event_type(),
            "occurred_at": step.at,
            "recipient_id": Prefix::RECIPIENT.format(progress.recipients[step.recipient].id),
        });
        (step.id, extended(row, &step.details()))
    });
    Ok(Reply::ok(&page_of(rows.collect(), request)))
}
