//! `/v1/email`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use serde_json::{Value, json};

use super::{Accepted, Page, Timestamp, path};
use crate::{Call, Client};

bodies! {
    /// A message to send. An address is `a@example.com` or `Name <a@example.com>`.
    NewEmail { from: String, to: Vec<String>, subject: String }
    optional {
        text: String, html: String, cc: Vec<String>, bcc: Vec<String>, reply_to: Vec<String>,
        headers: BTreeMap<String, String>, tags: Vec<Tag>, metadata: Value, category: String,
        attachments: Vec<Attachment>, scheduled_at: Timestamp,
    }

    /// A file in a message. Its `content` is base64.
    Attachment { filename: String, content: String }
    optional { content_type: String, content_id: String }
}

impl Attachment {
    /// A file with these bytes.
    pub fn new(filename: impl Into<String>, bytes: &[u8]) -> Self {
        Self { filename: filename.into(), content: STANDARD.encode(bytes), ..Self::default() }
    }
}

/// A label to find a message by.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Tag {
    pub name: String,
    pub value: String,
}

answers! {
    /// A sender or a recipient.
    Address { email: String, name: Option<String> }

    /// A message that was accepted.
    Email {
        id: String, from: Address, to: Vec<Address>, subject: String, category: String, status: String,
        /// Why it is not being sent.
        status_reason: Option<String>,
        tags: Option<Vec<Tag>>, metadata: Option<Value>, created_at: Timestamp,
        scheduled_at: Option<Timestamp>, delivered_at: Option<Timestamp>,
    }

    /// How a message stands for one recipient.
    Recipient {
        id: String, role: String, recipient: String, status: String, bounce_code: Option<String>,
        bounce_description: Option<String>,
    }

    /// A step in a message's timeline.
    EmailEvent { id: String, #[serde(rename = "type")] kind: String, occurred_at: Timestamp, recipient_id: Option<String> }
}

/// Email.
impl Client {
    /// Sends a message.
    pub fn send_email(&self, email: &NewEmail) -> Call<Email> {
        self.call(Method::POST, "/v1/email/messages").json(email)
    }

    /// Sends up to 100 messages: all of them, or none.
    pub fn send_emails(&self, emails: &[NewEmail]) -> Call<Page<Accepted>> {
        self.call(Method::POST, "/v1/email/batches").json(&json!({ "messages": emails }))
    }

    /// Lists messages. The filters include `status`, `to`, `from`, `tag` and `idempotency_key`.
    pub fn emails(&self) -> Call<Page<Email>> {
        self.call(Method::GET, "/v1/email/messages")
    }

    /// Gets a message.
    pub fn email(&self, id: &str) -> Call<Email> {
        self.call(Method::GET, &path(&["email", "messages", id]))
    }

    /// Cancels a scheduled message.
    pub fn cancel_email(&self, id: &str) -> Call<()> {
        self.call(Method::POST, &path(&["email", "messages", id, "cancel"]))
    }

    /// Lists a message's recipients.
    pub fn email_recipients(&self, id: &str) -> Call<Page<Recipient>> {
        self.call(Method::GET, &path(&["email", "messages", id, "recipients"]))
    }

    /// Lists what has happened to a message.
    pub fn email_events(&self, id: &str) -> Call<Page<EmailEvent>> {
        self.call(Method::GET, &path(&["email", "messages", id, "events"]))
    }
}
