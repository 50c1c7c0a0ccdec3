//! `semel workspaces`, `semel api-keys`, and where the API key comes from.

use serde_json::json;

use super::rig::{Ran, Rig};
use crate::support::{Engine, Node};

#[tokio::test]
async fn a_workspace_gets_a_narrow_key_that_can_be_revoked() {
    let rig = Rig::start(Engine::Sqlite, "").await;
    let cli = &rig.cli;
    let id = cli.id("workspaces create --name Shop --external-id shop --allowed-senders example.com").await;
    assert_eq!(
        cli.json("workspaces update shop --name Store").await["allowed_senders"],
        json!(["example.com"])
    );
    cli.run("workspaces list --table --limit 1")
        .await
        .has_row(&format!("{id} Store shop"))
        .says("--starting-after");
    let cursor = cli.json("workspaces list --limit 1").await["next_cursor"].take();
    assert_ne!(cli.json(&format!("workspaces list --starting-after {cursor}")).await["data"][0]["id"], id);

    let key = cli.json("api-keys create --name shop --workspace shop --permissions events").await;
    let with_key =
        async |line| Ran::of(cli.command(line).env("SEMEL_API_KEY", key["token"].as_str().unwrap())).await;
    let event = with_key("events publish paid").await.expect(0).json();
    assert_eq!(cli.json("events list --workspace shop").await["data"][0]["id"], event["id"]);
    assert_eq!(cli.json("events list").await["data"], json!([]));
    with_key("status").await.expect(4);
    with_key("email list").await.expect(4);
    cli.json(&format!("api-keys update {} --permissions email:read", key["id"])).await;
    with_key("email list").await.expect(0);
    assert_eq!(cli.json("api-keys list").await["data"][0]["id"], key["id"]);

    cli.run(&format!("api-keys delete {}", key["id"])).await.expect(0);
    with_key("email list").await.expect(4);
    cli.run("workspaces delete shop").await.expect(0);
    cli.run("workspaces get shop").await.expect(3);
}

#[tokio::test]
async fn without_an_api_key_the_admin_key_file_is_used() {
    let rig = Rig::start(Engine::Sqlite, "").await;
    let keyless = async || Ran::of(rig.cli.command("status").env_remove("SEMEL_API_KEY")).await;
    keyless().await.expect(4).says("Set SEMEL_API_KEY");
    std::fs::create_dir(rig.cli.folder.path().join("semel-data")).unwrap();
    rig.cli.write("semel-data/admin.key", format!("{}\n", Node::ADMIN_KEY));
    keyless().await.expect(0);
    Ran::of(rig.cli.command("status").env("SEMEL_API_KEY", "")).await.expect(4).says("is empty");
}
