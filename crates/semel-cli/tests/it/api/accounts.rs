//! Making, finding, changing and deleting accounts.

use http::Method;
use serde_json::json;

use super::client::{Client, assert_invalid, id};
use crate::support::{Database, Engine, Node, on_both_engines};

on_both_engines!(
    a_workspace_header_is_never_ignored,
    accounts_are_made_listed_renamed_and_deleted,
    what_is_needed_cannot_be_deleted,
    an_external_id_works_wherever_the_id_does,
    bad_fields_are_named,
    a_token_is_shown_once,
);

pub async fn start(engine: Engine) -> (Client, Node, Database) {
    let database = Database::new(engine).await;
    let node = Node::start(&database, "").await;
    (Client::admin(&node), node, database)
}

async fn accounts_are_made_listed_renamed_and_deleted(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    for (collection, holder) in
        [("organizations", "organization_id"), ("staff", "staff_id"), ("workspaces", "workspace_id")]
    {
        let made = admin.make(collection, json!({})).await;
        let (list, path) = (format!("/v1/{collection}"), format!("/v1/{collection}/{}", id(&made)));
        assert_eq!(admin.read(&path).await, made);
        let renamed = admin.patch(&path, json!({ "name": "renamed" })).await.expect(200);
        assert_eq!(renamed["name"], "renamed");
        let page = admin.read(&format!("{list}?limit=1")).await;
        assert_eq!(page["data"], json!([renamed]));
        let rest =
            admin.read(&format!("{list}?starting_after={}", page["next_cursor"].as_str().unwrap())).await;
        assert!(rest["data"][0]["id"] != made["id"] && rest["next_cursor"].is_null());

        let key = admin.new_key(json!({ holder: made["id"] })).await;
        key.read("/v1/idempotency-keys").await;
        admin.delete(&path).await.expect(204);
        key.get("/v1/idempotency-keys").await.expect_error(401, "E09004");
        admin.get(&path).await.expect_error(404, "E09006");
        admin.delete(&path).await.expect(404);
        admin.patch(&path, json!({ "name": "back" })).await.expect(404);
        admin.post("/v1/api-keys", json!({ "name": "n", holder: made["id"] })).await.expect(404);
    }
}

async fn what_is_needed_cannot_be_deleted(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    for list in ["/v1/organizations", "/v1/staff", "/v1/workspaces"] {
        let first = id(&admin.read(list).await["data"][0]);
        admin.delete(&format!("{list}/{first}")).await.expect_error(409, "E09009");
    }
    let organization = admin.new_account("organizations").await;
    let workspace = admin.make("workspaces", json!({ "organization_id": organization })).await;
    assert_eq!(workspace["allowed_senders"], json!([]));
    assert_eq!(admin.column("/v1/workspaces", "allowed_senders").await, [json!(["*"])]);
    admin.delete(&format!("/v1/organizations/{organization}")).await.expect_error(409, "E09009");
}

async fn an_external_id_works_wherever_the_id_does(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    let mut keys = Vec::new();
    for _ in 0..2 {
        let key = admin.new_key(json!({ "organization_id": admin.new_account("organizations").await })).await;
        key.get("/v1/events").await.expect_error(403, "E09017");
        key.new_account("workspaces").await;
        let workspace = key.make("workspaces", json!({ "external_id": "café 7" })).await;
        assert_eq!(key.read("/v1/workspaces/caf%C3%A9%207").await, workspace);
        key.post("/v1/workspaces", json!({ "name": "n", "external_id": "café 7" })).await.expect(409);

        let event =
            key.within("café 7").post("/v1/events", json!({ "type": "a", "data": 1 })).await.expect(202);
        let own = key.new_key(json!({ "workspace_id": "café 7" })).await;
        for reader in [own.within("café 7"), own, admin.within(&id(&workspace))] {
            assert_eq!(reader.column("/v1/events", "id").await, [id(&event)]);
        }
        assert!(key.column("/v1/events", "id").await.is_empty(), "the default is the oldest workspace");
        keys.push(key);
    }
    assert_invalid(&admin.within("café 7").get("/v1/events").await, "workspace_id");
    keys[0].patch("/v1/workspaces/caf%C3%A9%207", json!({ "external_id": null })).await.expect(200);
    keys[0].within("café 7").get("/v1/events").await.expect(404);
    admin.delete("/v1/workspaces/caf%C3%A9%207").await.expect(204);
}

async fn bad_fields_are_named(engine: Engine) {
    let (admin, _node, database) = start(engine).await;
    let workspace = id(&admin.read("/v1/workspaces").await["data"][0]);
    for (collection, body, param) in [
        ("staff", json!({}), "name"),
        ("staff", json!({ "name": " " }), "name"),
        ("organizations", json!({ "name": "a\0" }), "name"),
        ("organizations", json!({ "name": "n", "colour": 1 }), "colour"),
        ("workspaces", json!({ "name": "n".repeat(256) }), "name"),
        ("workspaces", json!({ "name": "n", "external_id": workspace }), "external_id"),
        ("workspaces", json!({ "name": "n", "rate_limit": 0 }), "rate_limit"),
        ("workspaces", json!({ "name": "n", "allowed_senders": ["a.test", "a b"] }), "allowed_senders[1]"),
        ("api-keys", json!({ "name": "n" }), "workspace_id"),
        ("api-keys", json!({ "name": "n", "workspace_id": workspace, "staff_id": "x" }), "workspace_id"),
        ("api-keys", json!({ "name": "n", "workspace_id": workspace, "permissions": [] }), "permissions"),
        (
            "api-keys",
            json!({ "name": "n", "workspace_id": workspace, "permissions": ["x"] }),
            "permissions[0]",
        ),
    ] {
        assert_invalid(&admin.post(&format!("/v1/{collection}"), body).await, param);
    }
    admin.request(Method::POST, "/v1/staff").body("{").send().await.expect_error(400, "E01002");
    admin.get("/v1/workspaces/a%00").await.expect(404);
    assert_eq!((database.rows("workspaces").await, database.rows("api_keys").await), (1, 0));
}

async fn a_token_is_shown_once(engine: Engine) {
    let (admin, node, _database) = start(engine).await;
    let mut key =
        admin.make("api-keys", json!({ "workspace_id": admin.new_account("workspaces").await })).await;
    let token = key.as_object_mut().unwrap().remove("token").unwrap();
    let token = token.as_str().unwrap();
    assert!(token.starts_with("semel_") && token.ends_with(key["ends_with"].as_str().unwrap()));
    assert_eq!(admin.read(&format!("/v1/api-keys/{}", id(&key))).await, key);
    assert_eq!(admin.read("/v1/api-keys").await["data"], json!([key]));
    assert!(!node.log().contains(token));
}
/// A write that was meant for one customer must not land in the default workspace.
async fn a_workspace_header_is_never_ignored(engine: Engine) {
    let (admin, _node, database) = start(engine).await;
    let workspace = admin.new_account("workspaces").await;
    let publish = admin.request(Method::POST, "/v1/events").json(&json!({ "type": "a", "data": 1 }));
    for values in [&[&b"nobody"[..]][..], &[b""], &[b"caf\xe9"], &[workspace.as_bytes(), b"other"]] {
        let request =
            values.iter().fold(publish.clone(), |request, value| request.header("x-workspace-id", value));
        let answer = request.send().await;
        assert!(matches!(answer.status, 400 | 404), "{values:?}: {answer:?}");
    }
    assert_eq!(database.rows("events").await, 0);
}
