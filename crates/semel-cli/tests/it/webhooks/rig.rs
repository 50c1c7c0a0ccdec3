//! A node that may send to loopback, and a customer's receiver.

use serde_json::{Value, json};

use crate::api::client::{Client, id};
use crate::inbox::handler::Handler;
use crate::inbox::sender::{preset, verifies};
use crate::support::{Database, Engine, Node, Seen, eventually};

pub struct Rig {
    pub api: Client,
    pub node: Node,
    pub receiver: Handler,
    pub database: Database,
}

pub struct Endpoint {
    pub path: String,
    pub secret: String,
}

pub fn is_signed_with(secret: &str, seen: &Seen) -> bool {
    verifies(preset("standard-webhooks"), secret, seen)
}

impl Rig {
    /// `more` goes on from the end of the `[webhooks]` table.
    pub async fn start(engine: Engine, more: &str) -> Self {
        let database = Database::new(engine).await;
        let node = Node::start(&database, &format!("[webhooks]\nallow_networks = '127.0.0.1'\n{more}")).await;
        Self { api: Client::admin(&node), node, receiver: Handler::start().await, database }
    }

    /// Kills the node, and starts another with `config` as its whole file.
    pub async fn crash(self, config: &str) -> Self {
        self.node.kill().await;
        let node = Node::start(&self.database, config).await;
        Self { api: self.api.at(&node), node, ..self }
    }

    /// An endpoint for events of the type `kind`.
    pub async fn endpoint_at(&self, url: &str, kind: &str) -> Endpoint {
        let made = self.api.post("/v1/webhooks", json!({ "url": url, "events": [kind] })).await.expect(201);
        Endpoint {
            path: format!("/v1/webhooks/{}", id(&made)),
            secret: made["secret"].as_str().unwrap().into(),
        }
    }

    pub async fn endpoint(&self, kind: &str) -> Endpoint {
        self.endpoint_at(&self.receiver.url(), kind).await
    }

    pub async fn publish(&self, kind: &str) -> String {
        id(&self.api.post("/v1/events", json!({ "type": kind, "data": {} })).await.expect(202))
    }

    pub async fn set_status(&self, endpoint: &Endpoint, status: &str) {
        assert_eq!(
            self.api.patch(&endpoint.path, json!({ "status": status })).await.expect(200)["status"],
            status
        );
    }

    pub async fn when(&self, path: &str, ready: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{path} is as expected"), async || Some(self.api.read(path).await).filter(&ready))
            .await
    }

    pub async fn endpoint_turns(&self, endpoint: &Endpoint, status: &str) {
        self.when(&endpoint.path, |endpoint| endpoint["status"] == status).await;
    }

    /// Waits until the event's first delivery stands like this, and gives the path that resends it.
    pub async fn delivery_is(&self, event: &str, status: &str, attempts: usize) -> String {
        let path = format!("/v1/events/{event}");
        let ready = |event: &Value| {
            event["deliveries"][0]["status"] == status && event["deliveries"][0]["attempts"] == attempts
        };
        format!("{path}/deliveries/{}/resend", id(&self.when(&path, ready).await["deliveries"][0]))
    }

    /// Newest first.
    pub async fn attempts(&self, endpoint: &Endpoint, query: &str) -> Vec<Value> {
        self.api.read(&format!("{}/attempts?{query}", endpoint.path)).await["data"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn has_rows(&self, table: &str, count: i64) {
        let look = async || (self.database.rows(table).await == count).then_some(());
        eventually(&format!("{table} has {count} rows"), look).await;
    }
}
