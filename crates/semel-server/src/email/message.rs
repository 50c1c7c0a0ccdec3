//! A stored message, as the API and its webhooks show it.

use semel_core::{Id, Prefix, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::address::Mailbox;
use super::progress::{Progress, RecipientStatus, Status, Step};
use crate::webhooks::Event;

semel_core::worded_enum! {
    pub(crate) enum Category {
        Marketing = "marketing",
        Transactional = "transactional",
    }
}

semel_core::worded_enum! {
    pub(crate) enum Role {
        To = "to",
        Cc = "cc",
        Bcc = "bcc",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tag {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub filename: String,
    pub size: usize,
    pub content_type: String,
    pub inline: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
}

/// What never changes about a message. It is stored as it is shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<Mailbox>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bcc: Vec<Mailbox>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reply_to: Vec<Mailbox>,
    pub subject: String,
    pub category: Category,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(super) struct Message {
    pub id: Id,
    pub workspace: Id,
    pub created_at: Timestamp,
    pub summary: Summary,
    pub progress: Progress,
}

/// A message on the wire.
#[derive(Serialize)]
pub(super) struct Shown<'m> {
    id: String,
    #[serde(flatten)]
    summary: &'m Summary,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    status_reason: Option<&'static str>,
    accepted_count: usize,
    processed_count: usize,
    delivered_count: usize,
    bounced_count: usize,
    deferred_count: usize,
    rejected_count: usize,
    /// A relay reports no complaints, and nothing is tracked.
    complained_count: usize,
    open_count: usize,
    click_count: usize,
    track_opens: bool,
    track_clicks: bool,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivered_at: Option<Timestamp>,
}

impl Message {
    pub(super) fn shown(&self, has_relay: bool) -> Shown<'_> {
        let (recipients, status) = (&self.progress.recipients, self.progress.status());
        let count = |status| recipients.iter().filter(|recipient| recipient.status == status).count();
        Shown {
            id: Prefix::MESSAGE.format(self.id),
            summary: &self.summary,
            status,
            status_reason: (!has_relay && !self.progress.is_finished()).then_some(super::NO_RELAY),
            accepted_count: recipients.len(),
            processed_count: recipients.len() - count(RecipientStatus::Accepted),
            delivered_count: count(RecipientStatus::Delivered),
            bounced_count: count(RecipientStatus::Bounced),
            deferred_count: count(RecipientStatus::Deferred),
            rejected_count: count(RecipientStatus::Rejected),
            complained_count: 0,
            open_count: 0,
            click_count: 0,
            track_opens: false,
            track_clicks: false,
            created_at: self.created_at,
            delivered_at: self
                .progress
                .timeline
                .last()
                .filter(|_| status == Status::Delivered)
                .map(|step| step.at),
        }
    }

    /// What the message can be found by.
    pub(super) fn labels(&self) -> std::collections::BTreeSet<String> {
        let recipients =
            self.progress.recipients.iter().map(|recipient| recipient_label(&recipient.mailbox.email));
        let tags = self
            .summary
            .tags
            .iter()
            .flat_map(|Tag { name, value }| [tag_label(name), tag_label(&format!("{name}:{value}"))]);
        recipients.chain(tags).chain(self.summary.reference.as_deref().map(reference_label)).collect()
    }

    /// The webhook for one step of one recipient.
    pub(super) fn recipient_event(&self, step: &Step) -> Event {
        let recipient = &self.progress.recipients[step.recipient];
        let mut fields = step.details();
        fields["recipient_id"] = Prefix::RECIPIENT.format(recipient.id).into();
        fields["recipient"] = recipient.mailbox.email.as_str().into();
        fields["recipient_role"] = json!(recipient.role);
        fields["broadcast_id"] = Value::Null;
        self.event(&step.event_type(), step.at, fields)
    }

    /// A webhook about the whole message.
    pub(super) fn event(&self, kind: &str, at: Timestamp, fields: Value) -> Event {
        #[derive(Serialize)]
        struct Data<'m> {
            email_id: String,
            workspace_id: String,
            tags: Option<&'m [Tag]>,
            metadata: Option<&'m RawValue>,
            #[serde(flatten)]
            fields: Value,
        }
        let data = Data {
            email_id: Prefix::MESSAGE.format(self.id),
            workspace_id: Prefix::WORKSPACE.format(self.workspace),
            tags: Some(&self.summary.tags[..]).filter(|tags| !tags.is_empty()),
            metadata: self.summary.metadata.as_deref(),
            fields,
        };
        Event::new(
            self.workspace,
            kind,
            at.to_string(),
            &serde_json::to_string(&data).expect("the fields are an object"),
        )
    }

    /// The webhooks for the steps from `first` on.
    pub(super) fn events_since(&self, first: usize) -> impl Iterator<Item = Event> {
        self.progress.timeline[first..].iter().map(|step| self.recipient_event(step))
    }
}

pub(super) fn recipient_label(address: &str) -> String {
    format!("to {}", address.trim().to_lowercase())
}

pub(super) fn tag_label(tag: &str) -> String {
    format!("tag {}", tag.trim())
}

pub(super) fn reference_label(reference: &str) -> String {
    format!("reference {}", reference.trim())
}
