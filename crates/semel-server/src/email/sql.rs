//! The email tables.

use std::collections::BTreeSet;

use bytes::Bytes;
use semel::Retention;
use semel_core::page::{Page, PageRequest};
use semel_core::{Id, Timestamp, Word};
use semel_store::sql::{IntoParam, Params, Result, Row, Tx};
use semel_store::{Fault, params};

use super::message::{Category, Message};
use super::progress::Status;

const SELECT: &str = "SELECT id, workspace_id, created_at, progress, summary FROM semel.messages";
const PRUNED_PER_PASS: usize = 300;

/// A new message, with its columns encoded so that the writer does not have to.
pub(super) struct Stored {
    pub message: Message,
    pub mime: Bytes,
    batch: Option<Id>,
    sender: String,
    progress: Vec<u8>,
    summary: Vec<u8>,
    labels: BTreeSet<String>,
}

impl Stored {
    pub(super) fn new(message: Message, batch: Option<Id>, mime: Bytes) -> Self {
        let (progress, summary, labels) =
            (encode(&message.progress), encode(&message.summary), message.labels());
        Self {
            sender: message.summary.from.email.to_ascii_lowercase(),
            message,
            mime,
            batch,
            progress,
            summary,
            labels,
        }
    }
}

pub(super) fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored types have only strings for keys")
}

pub(super) fn decode<T: serde::de::DeserializeOwned>(stored: &[u8]) -> Result<T> {
    serde_json::from_slice(stored).map_err(|_| Fault::Damaged("message"))
}

fn read(mut row: Row) -> Result<Message> {
    let (id, workspace, created_at) = (row.take()?, row.take()?, row.take()?);
    Ok(Message {
        id,
        workspace,
        created_at,
        progress: decode(&row.take::<Vec<u8>>()?)?,
        summary: decode(&row.take::<Vec<u8>>()?)?,
    })
}

pub(super) async fn insert(tx: &mut Tx, messages: &[&Stored]) -> Result<()> {
    let (mut rows, mut bodies, mut labels) = (Vec::new(), Vec::new(), Vec::new());
    for stored in messages {
        let Message { id, workspace, created_at, ref summary, ref progress } = stored.message;
        let (category, status) = (summary.category.word(), progress.status().word());
        rows.push(params![
            id,
            workspace,
            stored.batch,
            &stored.sender,
            category,
            status,
            created_at,
            &*stored.progress,
            &*stored.summary
        ]);
        bodies.push(params![id, &*stored.mime]);
        labels.extend(stored.labels.iter().map(|label| params![workspace, label, id]));
    }
    tx.insert_each("semel.messages (id, workspace_id, batch_id, sender, category, status, created_at, progress, summary)", rows).await?;
    tx.insert_each("semel.message_bodies (id, mime)", bodies).await?;
    tx.insert_each("semel.message_labels (workspace_id, label, id)", labels).await
}

/// A message for each of `ids`, if it is there.
pub(super) async fn find_each(
    tx: &mut Tx,
    ids: impl IntoIterator<Item = Id>,
) -> Result<Vec<Option<Message>>> {
    let rows = tx
        .one_each(&format!("{SELECT} WHERE id = $1"), ids.into_iter().map(|id| params![id]).collect())
        .await?;
    rows.into_iter().map(|row| row.map(read).transpose()).collect()
}

/// Writes the messages' progress, and drops the MIME of those that are finished. The lane must be locked.
pub(super) async fn save(tx: &mut Tx, messages: &[&Message]) -> Result<()> {
    let now = tx.now();
    let rows = messages.iter().map(|Message { id, progress, .. }| {
        params![*id, progress.status().word(), progress.is_finished().then_some(now), encode(progress)]
    });
    tx.execute_each(
        "UPDATE semel.messages SET status = $2, finished_at = $3, progress = $4 WHERE id = $1",
        rows.collect(),
    )
    .await?;
    let finished =
        messages.iter().filter(|message| message.progress.is_finished()).map(|message| params![message.id]);
    tx.execute_each("DELETE FROM semel.message_bodies WHERE id = $1", finished.collect()).await.map(drop)
}

/// Which of a workspace's messages to list. All that is set must match.
pub(super) struct Filter {
    pub status: Option<Status>,
    pub category: Option<Category>,
    pub sender: Option<String>,
    pub created_after: Timestamp,
    pub created_before: Timestamp,
    pub labels: Vec<String>,
    /// Only these messages, and the batches that they lead.
    pub ids: Option<Vec<Id>>,
}

/// The narrowest index that the filter allows gives the ids, and each is checked against the rest.
pub(super) async fn list(
    tx: &mut Tx,
    workspace: Id,
    filter: &Filter,
    request: PageRequest,
) -> Result<Page<Message>> {
    let (status, category) = (filter.status.map(Word::word), filter.category.map(Word::word));
    let mut shared = params![
        workspace,
        status,
        category,
        filter.sender.as_ref(),
        filter.created_after,
        filter.created_before
    ];
    let mut checks = "(SELECT 1 FROM semel.messages AS m WHERE m.id = found.id AND m.workspace_id = $1
                           AND ($2 IS NULL OR m.status = $2) AND ($3 IS NULL OR m.category = $3)
                           AND ($4 IS NULL OR m.sender = $4) AND m.created_at >= $5 AND m.created_at < $6) = 1"
        .to_owned();
    for label in &filter.labels {
        shared.push(label.into_param());
        checks += &format!(
            " AND (SELECT 1 FROM semel.message_labels AS l WHERE l.workspace_id = $1 AND l.label = ${} AND l.id = found.id) = 1",
            shared.len()
        );
    }
    let last = shared.len() + 1;
    let with = |param| -> Params<'_> { shared.iter().cloned().chain([param]).collect() };
    let (source, variants) = match (&filter.ids, filter.labels.first()) {
        (Some(ids), _) => (
            format!(
                "(SELECT id FROM semel.messages WHERE id = ${last} UNION SELECT id FROM semel.messages WHERE batch_id = ${last}) AS found WHERE"
            ),
            ids.iter().map(|id| with(id.into_param())).collect(),
        ),
        (None, Some(label)) => (
            format!("semel.message_labels AS found WHERE workspace_id = $1 AND label = ${last} AND"),
            vec![with(label.into_param())],
        ),
        (None, None) => {
            let statuses =
                Status::ALL.iter().filter(|status| filter.status.is_none_or(|wanted| wanted == **status));
            (
                format!("semel.messages AS found WHERE workspace_id = $1 AND status = ${last} AND"),
                statuses.map(|status| with(status.word().into_param())).collect(),
            )
        }
    };
    let Page { data, next_cursor, prev_cursor, refresh_cursor } =
        tx.page(&format!("SELECT id FROM {source} {checks}"), variants, request, |id, _| Ok(id)).await?;
    Ok(Page {
        data: find_each(tx, data).await?.into_iter().flatten().collect(),
        next_cursor,
        prev_cursor,
        refresh_cursor,
    })
}

/// Deletes messages that have been finished for as long as history is kept.
pub(crate) async fn prune(tx: &mut Tx, retention: Retention) -> Result<bool> {
    let due =
        format!("{SELECT} WHERE finished_at <= $1 ORDER BY finished_at LIMIT $2 FOR UPDATE SKIP LOCKED");
    let due = tx.all(&due, params![tx.now() - retention.history, PRUNED_PER_PASS]).await?;
    let due = due.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    let labels: Vec<_> = due
        .iter()
        .flat_map(|message| message.labels().into_iter().map(move |label| (message, label)))
        .collect();
    let labels =
        labels.iter().map(|(message, label)| params![message.workspace, label, message.id]).collect();
    tx.execute_each(
        "DELETE FROM semel.message_labels WHERE workspace_id = $1 AND label = $2 AND id = $3",
        labels,
    )
    .await?;
    for delete in ["DELETE FROM semel.messages WHERE id = $1", "DELETE FROM semel.attempts WHERE job = $1"] {
        tx.execute_each(delete, due.iter().map(|message| params![message.id]).collect()).await?;
    }
    Ok(due.len() == PRUNED_PER_PASS)
}
