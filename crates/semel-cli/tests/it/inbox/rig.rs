//! A node with its database and a handler.

use http::Method;
use serde_json::Value;

use super::handler::Handler;
use super::sender::{SECRET, Webhook};
use crate::support::{Answer, Database, Engine, Node, eventually};

/// A `[[source]]` table that is open for more settings. A rig puts its handler for `HANDLER`.
pub fn source(name: &str, provider: &str) -> String {
    format!(
        "\n[[source]]\nname = '{name}'\nprovider = '{provider}'\nsecrets = ['{SECRET}']\nforward = 'HANDLER/{name}'\n"
    )
}

/// Its methods are about the source called `main`.
pub struct Rig {
    pub node: Node,
    pub handler: Handler,
    pub database: Database,
    config: String,
}

impl Rig {
    /// `main` is a Bird source, and `more` goes on from the end of its table.
    pub async fn start(engine: Engine, more: &str) -> Self {
        Self::with_config(engine, &(source("main", "bird") + more)).await
    }

    pub async fn with_config(engine: Engine, config: &str) -> Self {
        let (database, handler) = (Database::new(engine).await, Handler::start().await);
        let config = config.replace("HANDLER", &handler.url());
        Self { node: Node::start(&database, &config).await, handler, database, config }
    }

    pub async fn second_node(&self) -> Node {
        Node::start(&self.database, &self.config).await
    }

    /// Kills the node, and starts another.
    pub async fn crash(self) -> Self {
        self.node.kill().await;
        Self { node: Node::start(&self.database, &self.config).await, ..self }
    }

    pub async fn accept(&self, webhook: Webhook) -> String {
        webhook.accepted(&self.node, "main").await
    }

    /// Sends so many unordered events, one after the other, and gives their ids in sorted order.
    pub async fn accept_many(&self, count: usize) -> Vec<String> {
        let ids: Vec<_> = (0..count).map(|n| format!("e{n:04}")).collect();
        for id in &ids {
            self.accept(Webhook::plain(id)).await;
        }
        ids
    }

    pub async fn read(&self, path: &str) -> Value {
        self.node.read(&format!("/v1/sources/main/{path}")).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.node.admin(Method::POST, &format!("/v1/sources/main/{path}")).json(&body).send().await
    }

    /// The providers' ids of the events that match `query`, newest first.
    pub async fn list(&self, query: &str) -> Vec<Value> {
        each(&self.read(&format!("events?{query}")).await["data"], "event_id")
    }

    /// Waits until the event is `ready`, and gives it.
    pub async fn event_when(&self, id: &str, ready: impl Fn(&Value) -> bool) -> Value {
        let look = async || Some(self.read(&format!("events/{id}")).await).filter(&ready);
        eventually(&format!("the event {id} is as expected"), look).await
    }

    pub async fn reaches(&self, id: &str, status: &str) -> Value {
        self.event_when(id, |event| event["status"] == status).await
    }

    /// Waits until the event has this many attempts on record.
    pub async fn attempted(&self, id: &str, count: usize) -> Value {
        self.event_when(id, |event| event["attempts"].as_array().unwrap().len() >= count).await
    }

    /// Waits until no event is pending.
    pub async fn settled(&self) {
        let look = async || self.list("status=pending&limit=1").await.is_empty().then_some(());
        eventually("no event is pending", look).await;
    }

    pub async fn has_rows(&self, table: &str, count: i64) {
        let look = async || (self.database.rows(table).await == count).then_some(());
        eventually(&format!("{table} has {count} rows"), look).await;
    }
}

/// One field of each item of a list.
pub fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
