//! The master key and the admin key.

use std::os::unix::fs::PermissionsExt;

use super::{files_in, refusal, serve_in, without_keys};
use crate::support::{Database, Engine, Node, Request, on_both_engines};

on_both_engines!(a_wrong_master_key_stops_the_start);

async fn start_without_keys(database: &Database) -> Node {
    Node::start_with(&database.setting(), "", |command| _ = without_keys(command)).await
}

async fn status_with(node: &Node, key: &str) -> u16 {
    Request::get(&node.url("/v1/idempotency-keys")).bearer(key.trim()).send().await.status
}

#[tokio::test]
async fn the_first_start_writes_private_key_files_and_later_ones_use_them() {
    let database = Database::new(Engine::Sqlite).await;
    let node = start_without_keys(&database).await;
    let [admin_key, _] = ["admin.key", "master.key"].map(|name| {
        let path = database.folder().join(name);
        let key = std::fs::read_to_string(&path).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(node.banner.contains(path.to_str().unwrap()), "{}", node.banner);
        assert!(!node.banner.contains(key.trim()));
        key
    });
    assert_eq!(status_with(&node, &admin_key).await, 200);

    node.kill().await;
    assert_eq!(status_with(&start_without_keys(&database).await, &admin_key).await, 200);
}

#[tokio::test]
async fn keys_from_the_environment_take_the_place_of_the_files() {
    let database = Database::new(Engine::Sqlite).await;
    let stale = "a-key-from-an-earlier-start-0123456789";
    std::fs::write(database.folder().join("admin.key"), stale).unwrap();
    let node = Node::start(&database, "").await;
    assert_eq!(status_with(&node, Node::ADMIN_KEY).await, 200);
    assert_eq!(status_with(&node, stale).await, 401);
    assert!(!node.banner.contains(".key"), "{}", node.banner);

    node.kill().await;
    let message = refusal(serve_in(database.folder()).args(["--database", "."]), 1).await;
    assert!(message.contains("no master key"), "{message}");
    assert!(!database.folder().join("master.key").exists());
}

#[tokio::test]
async fn a_malformed_key_is_named_and_not_shown() {
    let folder = tempfile::tempdir().unwrap();
    for variable in ["SEMEL_MASTER_KEY", "SEMEL_ADMIN_KEY"] {
        for value in ["hunter22", ""] {
            let message = refusal(serve_in(folder.path()).env(variable, value), 1).await;
            assert!(message.contains(variable) && !message.contains("hunter22"), "{message}");
        }
    }
    assert!(files_in(folder.path()).is_empty());
}

#[tokio::test]
async fn postgres_needs_both_keys_before_it_is_contacted() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("postgres:///semel?host={}", folder.path().display());
    let mut command = serve_in(folder.path());
    let message = refusal(command.args(["--database", &url]), 1).await;
    assert!(message.contains("needs SEMEL_MASTER_KEY and SEMEL_ADMIN_KEY"), "{message}");
    let message = refusal(command.env("SEMEL_MASTER_KEY", Node::MASTER_KEY), 1).await;
    assert!(message.contains("needs SEMEL_ADMIN_KEY"), "{message}");
}

async fn a_wrong_master_key_stops_the_start(engine: Engine) {
    let database = Database::new(engine).await;
    Node::start(&database, "").await.kill().await;
    let mut command = serve_in(database.folder());
    command.env("SEMEL_DATABASE", database.setting()).env("SEMEL_ADMIN_KEY", Node::ADMIN_KEY);
    let message = refusal(command.env("SEMEL_MASTER_KEY", Node::MASTER_KEY.replace('A', "B")), 1).await;
    assert!(message.contains("wrong master key"), "{message}");

    Node::start(&database, "").await.read("/v1/idempotency-keys").await;
}
