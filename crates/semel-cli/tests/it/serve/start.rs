//! What starts a server, and what stops the start.

use std::net::TcpListener;

use super::{files_in, refusal, serve_in};
use crate::support::{Database, Engine, Mock, Node, Request};

#[tokio::test]
async fn one_flag_and_no_file_protect_an_api() {
    let (folder, upstream) = (tempfile::tempdir().unwrap(), Mock::answering(201).await);
    let node = Node::start_with("", "", |command| {
        command.current_dir(&folder).env_remove("SEMEL_DATABASE");
        command.args(["--upstream", &upstream.url(), "--gateway-listen", "127.0.0.1:0"]);
    })
    .await;
    let request = Request::post(&node.gateway("/orders")).key("k");
    request.send().await.expect(201);
    assert!(request.send().await.is_replay());
    assert_eq!(upstream.runs(), 1);
    assert_eq!(files_in(folder.path()), ["semel-data"]);
    assert!(node.banner.contains("settings    the defaults"), "{}", node.banner);
}

#[tokio::test]
async fn flags_overrule_the_environment_which_overrules_the_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("other.toml"), "database = 'file'").unwrap();
    std::fs::write(folder.path().join("semel.toml"), "not read").unwrap();
    for winner in ["flag", "environment", "file"] {
        let node = Node::start_with("environment", "", |command| {
            command.current_dir(&folder).args(["--config", "other.toml"]);
            match winner {
                "flag" => command.args(["--database", "flag"]),
                "file" => command.env_remove("SEMEL_DATABASE"),
                _ => command,
            };
        })
        .await;
        assert!(folder.path().join(winner).join("semel.db").exists(), "{}", node.banner);
        assert_eq!(node.listed("settings"), ["other.toml"]);
    }
}

#[tokio::test]
async fn a_bad_file_starts_and_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("semel.toml"), "[idempotency]\n\nwindow = '3 hours or so'").unwrap();
    let message = refusal(&mut serve_in(folder.path()), 2).await;
    assert!(message.starts_with("semel: semel.toml, line 3: idempotency.window: "), "{message}");
    assert_eq!(files_in(folder.path()), ["semel.toml"]);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_does_not_mean_the_defaults() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("gone.toml", folder.path().join("semel.toml")).unwrap();
    assert!(refusal(&mut serve_in(folder.path()), 2).await.contains("semel.toml: cannot read"));
    let message = refusal(serve_in(folder.path()).args(["--config", "typo.toml"]), 2).await;
    assert!(message.contains("typo.toml: cannot read"), "{message}");
    assert_eq!(files_in(folder.path()), ["semel.toml"]);
}

#[tokio::test]
async fn a_bad_flag_is_named_without_its_password() {
    let folder = tempfile::tempdir().unwrap();
    for (flag, url) in [("--upstream", "http://a:hunter2@api"), ("--database", "mysql://a:hunter2@db/semel")]
    {
        let message = refusal(serve_in(folder.path()).args([flag, url]), 2).await;
        assert!(message.contains(flag) && !message.contains("hunter2"), "{message}");
    }
    assert!(files_in(folder.path()).is_empty());
}

#[tokio::test]
async fn a_database_that_is_not_there_is_reported_without_its_passwords() {
    let folder = tempfile::tempdir().unwrap();
    let url =
        format!("postgres:///semel?host={}&password=hunter2&sslpassword=hunter2", folder.path().display());
    let mut command = serve_in(folder.path());
    command.env("SEMEL_MASTER_KEY", Node::MASTER_KEY).env("SEMEL_ADMIN_KEY", Node::ADMIN_KEY);
    let message = refusal(command.env("SEMEL_DATABASE", url), 1).await;
    assert!(message.contains("cannot open the database") && !message.contains("hunter2"), "{message}");
}

#[tokio::test]
async fn a_port_in_use_is_named_and_nothing_is_created() {
    let (folder, holder) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (taken, upstream) = (holder.local_addr().unwrap().to_string(), Mock::answering(200).await);
    let flags = ["--upstream", &upstream.url(), "--gateway-listen", &taken];
    let message = refusal(serve_in(folder.path()).args(flags), 1).await;
    assert!(message.contains(&format!("cannot listen on {taken}")), "{message}");
    assert!(files_in(folder.path()).is_empty());
}

#[tokio::test]
async fn one_process_at_a_time_has_a_data_folder() {
    let database = Database::new(Engine::Sqlite).await;
    let first = Node::start(&database, "").await;
    let message = refusal(serve_in(database.folder()).args(["--database", "."]), 1).await;
    assert!(message.contains("another Semel process is using"), "{message}");
    first.read("/v1/idempotency-keys").await;

    first.kill().await;
    Node::start(&database, "").await.read("/v1/idempotency-keys").await;
}
