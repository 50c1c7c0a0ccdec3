//! The library beside a server, on one database.

use http::Method;
use semel::sqlx::PgPool;
use semel_testkit::{Database, Engine, on_postgres};
use serde_json::json;

use crate::support::{Mock, Node};

on_postgres!(an_event_is_sent_only_if_its_transaction_commits);

async fn an_event_is_sent_only_if_its_transaction_commits() {
    let (database, endpoint) = (Database::new(Engine::Postgres).await, Mock::answering(200).await);
    let node = Node::start(&database, "[webhooks]\nallow_networks = [\"127.0.0.0/8\"]").await;
    let subscription = json!({ "url": endpoint.url(), "events": ["*"] });
    node.admin(Method::POST, "/v1/webhooks").json(&subscription).send().await.expect(201);
    let workspaces = node.read("/v1/workspaces").await;
    let workspace = workspaces["data"][0]["id"].as_str().unwrap();

    let pool = PgPool::connect(database.url().unwrap()).await.unwrap();
    let (mut undone, mut kept) = (pool.begin().await.unwrap(), pool.begin().await.unwrap());
    semel::publish(&mut undone, workspace, "order.shipped", &json!({ "order": 6 })).await.unwrap();
    let id = semel::publish(&mut kept, workspace, "order.shipped", &json!({ "order": 7 })).await.unwrap();
    undone.rollback().await.unwrap();
    kept.commit().await.unwrap();

    let sent = endpoint.wait_for(1).await.remove(0);
    assert_eq!((sent.header("webhook-id"), &sent.json()["data"]), (Some(&*id), &json!({ "order": 7 })));
    assert_eq!(database.rows("events").await, 1);
}
