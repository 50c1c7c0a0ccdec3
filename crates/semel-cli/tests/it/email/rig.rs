//! A node that takes mail at both doors, and its relay.

use serde_json::{Value, json};

use super::relay::{Mail, MockRelay, Security};
use super::wire::Wire;
use crate::api::client::{Client, id};
use crate::support::{Database, Engine, Mock, Node, Seen, eventually};

pub const MESSAGES: &str = "/v1/email/messages";
pub const BATCHES: &str = "/v1/email/batches";
pub const SHOP: &str = "shop@example.com";
pub const KIM: &str = "kim@example.org";
pub const LEE: &str = "lee@example.org";
pub const MAX: &str = "max@example.org";
pub const QUICK_RETRIES: &str = "retry = ['10ms', '10ms', '10ms']";

/// A valid message, with `fields` over it.
pub fn message(fields: Value) -> Value {
    let mut message = json!({ "from": SHOP, "to": [KIM], "subject": "Welcome", "text": "Hello" });
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    message
}

/// Asserts that `actual` has each of `expected`'s members.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "{name} of {actual}");
    }
}

pub struct Rig {
    pub api: Client,
    pub node: Node,
    pub relay: MockRelay,
    pub database: Database,
}

impl Rig {
    /// `more` goes on from the end of the `[email]` table.
    pub async fn start(engine: Engine, more: &str) -> Self {
        Self::with_config(
            engine,
            &format!("[smtp]\nlisten = '127.0.0.1:0'\n[email]\nrelay = 'smtp://RELAY'\n{more}"),
        )
        .await
    }

    pub async fn with_config(engine: Engine, config: &str) -> Self {
        Self::with_relay(engine, config, Security::None, None).await
    }

    /// `RELAY` in `config` stands for the relay's address. The node trusts the certificate file `roots`.
    pub async fn with_relay(engine: Engine, config: &str, security: Security, roots: Option<String>) -> Self {
        let (database, relay) = (Database::new(engine).await, MockRelay::start(security).await);
        let config = config.replace("RELAY", &relay.address.to_string());
        let config = format!("[webhooks]\nallow_networks = '127.0.0.1'\n{config}");
        let node = Node::start_with(&database.setting(), &config, |command| {
            command.envs(roots.map(|roots| ("SSL_CERT_FILE", roots)));
        })
        .await;
        Self { api: Client::admin(&node), node, relay, database }
    }

    /// Sends a valid message with `fields` over it, and gives its id.
    pub async fn send(&self, fields: Value) -> String {
        id(&self.api.post(MESSAGES, message(fields)).await.expect(202))
    }

    pub async fn turns(&self, id: &str, status: &str) -> Value {
        let path = format!("{MESSAGES}/{id}");
        let look = async || Some(self.api.read(&path).await).filter(|message| message["status"] == status);
        eventually(&format!("{id} is {status}"), look).await
    }

    /// The relay's latest mail, once this message is delivered.
    pub async fn delivered(&self, id: &str) -> Mail {
        self.turns(id, "delivered").await;
        self.relay.mails().pop().unwrap()
    }

    /// A message's `recipients` or `events`.
    pub async fn rows(&self, id: &str, list: &str) -> Vec<Value> {
        self.api.read(&format!("{MESSAGES}/{id}/{list}")).await["data"].as_array().unwrap().clone()
    }

    pub async fn timeline(&self, id: &str) -> Vec<Value> {
        self.api.column(&format!("{MESSAGES}/{id}/events"), "type").await
    }

    pub async fn listed(&self, query: &str) -> Vec<Value> {
        self.api.column(&format!("{MESSAGES}?{query}"), "id").await
    }

    /// A receiver of these `email.*` webhooks.
    pub async fn subscribe(&self, stages: &[&str]) -> Mock {
        let receiver = Mock::answering(200).await;
        let events: Vec<_> = stages.iter().map(|stage| format!("email.{stage}")).collect();
        self.api.post("/v1/webhooks", json!({ "url": receiver.url(), "events": events })).await.expect(201);
        receiver
    }

    /// An SMTP connection that has been greeted.
    pub async fn connect(&self) -> Wire {
        let mut wire = Wire::connect(self.node.listed("smtp")[0]).await;
        wire.hear("220 ").await;
        wire
    }

    pub async fn logged_in(&self) -> Wire {
        let mut wire = self.connect().await;
        wire.log_in(Node::ADMIN_KEY).await;
        wire
    }

    pub async fn assert_nothing_queued(&self) {
        for table in ["messages", "message_bodies", "message_labels", "jobs"] {
            assert_eq!(self.database.rows(table).await, 0, "{table}");
        }
    }
}

/// The data of the one webhook of this type.
#[track_caller]
pub fn webhook(seen: &[Seen], kind: &str) -> Value {
    let found: Vec<_> = seen.iter().map(Seen::json).filter(|event| event["type"] == kind).collect();
    assert_eq!(found.len(), 1, "{kind}: {found:?}");
    found[0]["data"].clone()
}
