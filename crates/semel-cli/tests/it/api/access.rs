//! Permissions, rate limits, whose an idempotency key is, and revocation.

use std::time::Duration;

use semel_testkit::on_postgres;
use serde_json::{Value, json};

use super::accounts::start;
use super::client::{Client, id};
use crate::support::{Engine, Node, on_both_engines};

on_both_engines!(
    permissions_narrow_a_key,
    no_key_grants_more_than_it_has,
    nobody_replays_what_they_may_not_ask_for,
    a_key_belongs_to_the_workspace_or_to_the_staff_account,
    a_rate_limit_holds_one_workspace_back,
);
on_postgres!(a_revoked_key_stops_working_on_every_node);

const FORBIDDEN: &str = "E09017";

fn event() -> Value {
    json!({ "type": "a", "data": 1 })
}

async fn permissions_narrow_a_key(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    let fields =
        json!({ "staff_id": admin.new_account("staff").await, "permissions": ["events:read", "inbox"] });
    let made = admin.make("api-keys", fields).await;
    let (key, path) = (admin.holding(&made), format!("/v1/api-keys/{}", id(&made)));
    for (path, status) in
        [("events", 200), ("sources", 200), ("idempotency-keys", 200), ("webhooks", 403), ("staff", 403)]
    {
        key.get(&format!("/v1/{path}")).await.expect(status);
    }
    key.post("/v1/events", event()).await.expect_error(403, FORBIDDEN);
    admin.patch(&path, json!({ "name": "renamed" })).await.expect(200);
    key.post("/v1/events", event()).await.expect(403);
    admin.patch(&path, json!({ "permissions": ["events"] })).await.expect(200);
    key.post("/v1/events", event()).await.expect(202);
    key.get("/v1/sources").await.expect(403);
    admin.patch(&path, json!({ "permissions": null })).await.expect(200);
    key.read("/v1/staff").await;
}

async fn no_key_grants_more_than_it_has(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    let workspace = admin.make("workspaces", json!({})).await;
    let staff_key = admin.make("api-keys", json!({ "staff_id": admin.new_account("staff").await })).await;
    let fields = json!({ "organization_id": workspace["organization_id"], "permissions": ["accounts", "events:read"] });
    let made = admin.make("api-keys", fields).await;
    let key = admin.holding(&made);
    for permissions in [json!(null), json!(["events"]), json!(["accounts", "email:read"])] {
        let wider = json!({ "name": "n", "workspace_id": workspace["id"], "permissions": permissions });
        key.post("/v1/api-keys", wider).await.expect_error(403, FORBIDDEN);
        key.patch(&format!("/v1/api-keys/{}", id(&made)), json!({ "permissions": permissions }))
            .await
            .expect(403);
    }
    key.new_key(json!({ "workspace_id": workspace["id"], "permissions": ["events:read"] })).await;

    // The first organization is the staff's default, which gives its keys nothing of theirs.
    let as_staff = json!({ "name": "n", "staff_id": staff_key["staff_id"], "permissions": ["accounts"] });
    key.post("/v1/api-keys", as_staff).await.expect(403);
    key.delete(&format!("/v1/api-keys/{}", id(&staff_key))).await.expect(404);
    assert!(!key.column("/v1/api-keys", "id").await.contains(&staff_key["id"]));
    for change in [json!({ "rate_limit": null }), json!({ "allowed_senders": ["*"] })] {
        key.patch(&format!("/v1/workspaces/{}", id(&workspace)), change).await.expect(403);
    }
}

async fn nobody_replays_what_they_may_not_ask_for(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    let workspace = admin.make("workspaces", json!({})).await;
    let organization = &workspace["organization_id"];
    let wide = admin.new_key(json!({ "organization_id": organization })).await;
    let narrow = admin.new_key(json!({ "organization_id": organization, "permissions": ["accounts"] })).await;
    for (path, body) in
        [("/v1/api-keys", json!({ "name": "n", "workspace_id": workspace["id"] })), ("/v1/events", event())]
    {
        // A refusal does not use the key up.
        narrow.post_keyed(path, "k", &body).await.expect_error(403, FORBIDDEN);
        let first = wide.post_keyed(path, "k", &body).await;
        assert!(first.status < 300 && !first.is_replay(), "{first:?}");
        narrow.post_keyed(path, "k", &body).await.expect_error(403, FORBIDDEN);
    }
}

async fn a_key_belongs_to_the_workspace_or_to_the_staff_account(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    let (one, two) = (admin.make("workspaces", json!({})).await, admin.new_account("workspaces").await);
    let own = admin.new_key(json!({ "workspace_id": one["id"] })).await;
    let organization = admin.new_key(json!({ "organization_id": one["organization_id"] })).await;
    let staff = admin.new_key(json!({ "staff_id": admin.new_account("staff").await })).await;
    let one = id(&one);
    for (client, replays) in [
        (own, false),
        (organization.within(&one), true),
        (organization.within(&two), false),
        (admin.within(&one), false),
        (admin.within(&one), true),
        (staff.within(&one), false),
    ] {
        let answer = client.post_keyed("/v1/events", "k", &event()).await;
        assert_eq!((answer.status, answer.is_replay()), (202, replays), "{client:?}");
    }
    admin.within(&two).post_keyed("/v1/events", "k", &event()).await.expect_error(409, "E01005");

    let workspace = json!({ "name": "n" });
    organization.within(&one).post_keyed("/v1/workspaces", "k", &workspace).await.expect(201);
    assert!(organization.within(&two).post_keyed("/v1/workspaces", "k", &workspace).await.is_replay());
}

async fn a_rate_limit_holds_one_workspace_back(engine: Engine) {
    let (admin, _node, _database) = start(engine).await;
    let workspace = id(&admin.make("workspaces", json!({ "rate_limit": "3/d" })).await);
    let (key, path) =
        (admin.new_key(json!({ "workspace_id": workspace })).await, format!("/v1/workspaces/{workspace}"));
    for _ in 0..3 {
        key.post("/v1/events", event()).await.expect(202);
    }
    let limited = key.post_keyed("/v1/events", "k", &event()).await;
    limited.expect_error(429, "E01003");
    assert!(limited.header("retry-after").unwrap().parse::<u32>().unwrap() > 3600);
    admin.post("/v1/events", event()).await.expect(202);

    admin.patch(&path, json!({ "rate_limit": null })).await.expect(200);
    let retry = key.post_keyed("/v1/events", "k", &event()).await;
    assert_eq!((retry.status, retry.is_replay()), (202, false));
}

async fn a_revoked_key_stops_working_on_every_node() {
    let (admin, _node, database) = start(Engine::Postgres).await;
    let second = Node::start(&database, "").await;
    let made = admin.make("api-keys", json!({ "workspace_id": admin.new_account("workspaces").await })).await;
    let keys = [admin.holding(&made), Client::at(&admin.holding(&made), &second)];
    for key in &keys {
        key.post_keyed("/v1/events", "k", &event()).await.expect(202);
    }
    admin.delete(&format!("/v1/api-keys/{}", id(&made))).await.expect(204);
    for key in &keys {
        key.post_keyed("/v1/events", "k", &event()).await.expect_error(401, "E09004");
        // The promise is a time, and a slow machine only waits longer.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
