//! Managing endpoints.

use serde_json::{Value, json};

use super::rig::{Rig, is_signed_with};
use crate::api::client::{assert_invalid, id};
use crate::support::{Engine, on_both_engines};

on_both_engines!(
    an_endpoint_is_made_read_changed_and_deleted,
    bad_fields_are_named,
    the_list_is_sorted_filtered_and_counted,
    replaced_secrets_go_on_signing,
    a_test_call_is_signed_and_not_recorded,
    deleting_ends_what_is_pending,
);

async fn an_endpoint_is_made_read_changed_and_deleted(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let url = rig.receiver.url();
    let fields = json!({ "url": url, "events": ["a", "b", "a"], "description": "", "filter": null });
    let mut made = rig.api.post("/v1/webhooks", fields).await.expect(201);
    let (path, fields) = (format!("/v1/webhooks/{}", id(&made)), made.as_object_mut().unwrap());
    assert!(fields.remove("secret").unwrap().as_str().unwrap().starts_with("whsec_"));
    assert_eq!((fields.get("filter"), fields.get("description")), (Some(&Value::Null), None));
    assert_eq!((&made["events"], &made["status"]), (&json!(["a", "b"]), &json!("active")));
    assert_eq!(rig.api.read(&path).await, made);

    let changes = json!({ "url": format!("{url}/new?x=1"), "events": ["c"], "description": "mine" });
    let changed = rig.api.patch(&path, changes.clone()).await.expect(200);
    changes.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&changed[field], value));
    assert_eq!(rig.api.read(&path).await, changed);
    rig.publish("a").await;
    rig.publish("c").await;
    assert_eq!(rig.receiver.wait_for(1).await[0].uri, "/new?x=1");

    rig.api.delete(&path).await.expect(204);
    rig.api.get(&path).await.expect_error(404, "E09006");
    rig.publish("c").await;
    assert_eq!(rig.database.rows("deliveries").await, 1);
}

async fn bad_fields_are_named(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let (url, endpoint) = (rig.receiver.url(), rig.endpoint("a").await);
    for (field, value, param) in [
        ("url", json!("nonsense"), "url"),
        ("url", json!(url.replace("http", "ftp")), "url"),
        ("url", json!(url.replace("//", "//user:secret@")), "url"),
        ("url", json!(format!("{url}/{}", "a".repeat(2048))), "url"),
        ("events", json!([]), "events"),
        ("events", json!(["a", "b.*"]), "events[1]"),
        ("events", json!(vec!["a"; 101]), "events"),
        ("description", json!("d".repeat(257)), "description"),
        ("description", json!("a\0b"), "description"),
        ("status", json!("degraded"), "status"),
        ("filter", json!({}), "filter"),
        ("destination", json!({ "type": "queue" }), "destination"),
        ("rate_limit", json!("fast"), "rate_limit"),
    ] {
        let mut body = json!({ "url": url, "events": ["a"] });
        body[field] = value;
        assert_invalid(&rig.api.post("/v1/webhooks", body.clone()).await, param);
        assert_invalid(&rig.api.patch(&endpoint.path, body).await, param);
    }
    assert_invalid(&rig.api.post("/v1/webhooks", json!({ "url": url })).await, "events");
    assert_invalid(&rig.api.get("/v1/webhooks?sort=age").await, "sort");
    assert_invalid(&rig.api.get(&format!("{}/attempts?limit=101", endpoint.path)).await, "limit");
    assert!(rig.api.column("/v1/webhooks?url=%00", "id").await.is_empty());
    assert_eq!(rig.database.rows("endpoints").await, 1);
}

async fn the_list_is_sorted_filtered_and_counted(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    for name in ["b", "c", "a", "b", "d"] {
        rig.endpoint_at(&format!("{}/{name}", rig.receiver.url()), "a").await;
    }
    let only_b = format!("url={}/b", rig.receiver.url());
    for (query, expected) in [
        ("order=desc", "dbacb"),
        ("sort=created_at&order=asc", "bcabd"),
        ("sort=url", "dcbba"),
        ("sort=url&order=asc", "abbcd"),
        (&only_b, "bb"),
    ] {
        let list = format!("/v1/webhooks?{query}&limit=2&include_total=true");
        let mut pages = vec![rig.api.read(&list).await];
        while let Some(cursor) = pages.last().unwrap()["next_cursor"].as_str() {
            let page = rig.api.read(&format!("{list}&starting_after={cursor}")).await;
            let back = rig
                .api
                .read(&format!("{list}&ending_before={}", page["prev_cursor"].as_str().unwrap()))
                .await;
            assert_eq!(back["data"], pages.last().unwrap()["data"]);
            pages.push(page);
        }
        let rows = pages.iter().flat_map(|page| page["data"].as_array().unwrap());
        assert_eq!(rows.filter_map(|row| row["url"].as_str()?.chars().last()).collect::<String>(), expected);
        assert!(pages.iter().all(|page| page["total"] == expected.len()));
    }
    assert!(rig.api.read("/v1/webhooks").await.get("total").is_none());
}

async fn replaced_secrets_go_on_signing(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let endpoint = rig.endpoint("a").await;
    let (rotate, mut secrets) = (format!("{}/rotate-secret", endpoint.path), vec![endpoint.secret]);
    for _ in 0..4 {
        secrets.push(rig.api.post(&rotate, json!({})).await.expect(200)["secret"].as_str().unwrap().into());
    }
    rig.api.post(&rotate, json!({})).await.expect_error(409, "E09009");
    rig.publish("a").await;
    let seen = &rig.receiver.wait_for(1).await[0];
    assert!(secrets.iter().all(|secret| is_signed_with(secret, seen) && !rig.node.log().contains(secret)));
    assert!(!is_signed_with(&rig.endpoint("b").await.secret, seen));
}

async fn a_test_call_is_signed_and_not_recorded(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let endpoint = rig.endpoint("a").await;
    let test = format!("{}/test", endpoint.path);
    rig.set_status(&endpoint, "paused").await;
    let result = rig.api.post(&test, json!({})).await.expect(200);
    assert_eq!((&result["status"], &result["response_body"]), (&json!("delivered"), &json!("answered 200")));

    rig.set_status(&endpoint, "active").await;
    rig.receiver.answer(410);
    let result = rig.api.post(&test, json!({ "event_type": "b" })).await.expect(200);
    assert_eq!((&result["status"], &result["response_status_code"]), (&json!("failed"), &json!(410)));
    for (seen, kind) in rig.receiver.wait_for(2).await.iter().zip(["a", "b"]) {
        assert!(is_signed_with(&endpoint.secret, seen) && seen.json()["type"] == kind);
    }
    assert_eq!(rig.api.read(&endpoint.path).await["status"], "active");
    assert!(rig.attempts(&endpoint, "").await.is_empty());
}

async fn deleting_ends_what_is_pending(engine: Engine) {
    let mut rig = Rig::start(engine, "").await;
    let workspace = rig.api.new_account("workspaces").await;
    rig.api = rig.api.within(&workspace);
    let endpoints = [rig.endpoint("a").await, rig.endpoint("b").await];
    for endpoint in &endpoints {
        rig.set_status(endpoint, "paused").await;
    }
    let (event, _) = (rig.publish("a").await, rig.publish("b").await);
    rig.api.delete(&endpoints[0].path).await.expect(204);
    rig.api.post(&rig.delivery_is(&event, "canceled", 0).await, json!({})).await.expect_error(409, "E09009");
    rig.api.delete(&format!("/v1/workspaces/{workspace}")).await.expect(204);
    rig.has_rows("jobs", 0).await;
    assert_eq!((rig.receiver.runs(), rig.database.rows("subscriptions").await), (0, 0));
}
