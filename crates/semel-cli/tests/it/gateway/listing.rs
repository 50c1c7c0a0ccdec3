//! Finding keys on `/v1`, and resolving the unknown ones.

use http::Method;
use serde_json::{Value, json};

use super::rig::{
    NOT_RETAINED, REUSE, Rig, UNAVAILABLE, UNKNOWN, assert_ran, assert_replays, record, resolve_path,
};
use crate::support::{Engine, Request, on_both_engines};

on_both_engines!(
    an_outcome_is_found_by_its_key,
    keys_are_listed_by_state,
    the_listing_has_pages,
    resolving_to_retry_frees_the_key,
    resolving_to_completed_sets_what_retries_get,
    only_an_unknown_key_is_resolved,
    a_bad_resolution_changes_nothing,
    resolving_is_idempotent,
    callers_are_authenticated_before_any_replay,
    a_failed_resolution_leaves_no_trace,
);

async fn page(rig: &Rig, query: &str) -> Value {
    rig.node.read(&format!("/v1/idempotency-keys?{query}")).await
}

fn keys(page: &Value) -> Vec<&str> {
    page["data"].as_array().unwrap().iter().map(|record| record["key"].as_str().unwrap()).collect()
}

async fn an_outcome_is_found_by_its_key(engine: Engine) {
    let rig = Rig::start(engine, "name = 'shop'").await;
    Request::new(Method::PUT, &rig.node.gateway("/orders/1?card=4242")).key("a b/é").send().await;
    rig.order("other").send().await;

    let found = record(&rig.node, "a%20b%2F%C3%A9").await;
    let expected = json!({
        "key": "a b/é", "door": "shop", "state": "completed", "method": "PUT", "path": "/orders/1",
        "status": 201, "cause": null, "request_id": rig.upstream.seen()[0].header("x-request-id").unwrap(),
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&found[field], value, "{field}");
    }
    let time = |field: &str| found[field].as_str().unwrap().parse::<semel_core::Timestamp>().unwrap();
    assert!(time("created_at") <= time("finished_at"));
    assert_eq!(time("expires_at").since(time("finished_at")).as_secs(), 3 * 3600);
    assert_eq!(
        rig.node.read(&format!("/v1/idempotency-keys/{}", found["id"].as_str().unwrap())).await,
        found
    );
    assert!(record(&rig.node, "never").await.is_null());
}

async fn keys_are_listed_by_state(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    rig.order("completed").send().await;
    rig.make_unknown("unknown").await;
    rig.resolve(&rig.make_unknown("released").await, json!({ "outcome": "retry" })).await.expect(200);
    let _running = rig.hold(rig.order("running")).await;
    let states = ["running", "released", "unknown", "completed"];
    assert_eq!(keys(&page(&rig, "").await), states);
    for state in states {
        assert_eq!(keys(&page(&rig, &format!("state={state}")).await), [state]);
        let both = page(&rig, &format!("state={state}&key=unknown")).await;
        assert_eq!(keys(&both).len(), usize::from(state == "unknown"));
    }
    for query in ["state=done", "key=", "limit=0", "limit=101", "starting_after=x", "colour=red"] {
        rig.node.admin(Method::GET, &format!("/v1/idempotency-keys?{query}")).send().await.expect(422);
    }
}

async fn the_listing_has_pages(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    for key in ["1", "2", "3", "4", "5"] {
        rig.order(key).send().await;
    }
    let follow = async |from: &Value, cursor: &str, parameter: &str| {
        page(&rig, &format!("limit=2&{parameter}={}", from[cursor].as_str().unwrap())).await
    };
    let first = page(&rig, "limit=2").await;
    let second = follow(&first, "next_cursor", "starting_after").await;
    let third = follow(&second, "next_cursor", "starting_after").await;
    assert_eq!([keys(&first), keys(&second), keys(&third)], [&["5", "4"][..], &["3", "2"], &["1"]]);
    assert!(first["prev_cursor"].is_null() && third["next_cursor"].is_null());
    assert_eq!(follow(&third, "prev_cursor", "ending_before").await, second);

    rig.order("6").send().await;
    assert_eq!(keys(&follow(&first, "refresh_cursor", "ending_before").await), ["6"]);
}

async fn resolving_to_retry_frees_the_key(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let resolved = rig.resolve(&rig.make_unknown("k").await, json!({ "outcome": "retry" })).await.expect(200);
    assert_eq!((&resolved["state"], &resolved["cause"]), (&"released".into(), &"resolved".into()));
    assert_ran(&rig.order("k").send().await, 2);
    assert_replays(&rig.order("k").send().await, 2);
}

async fn resolving_to_completed_sets_what_retries_get(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let retry_after = async |key, body| {
        assert_eq!(rig.resolve(&rig.make_unknown(key).await, body).await.expect(200)["state"], "completed");
        rig.order(key).send().await
    };
    let with = |response| json!({ "outcome": "completed", "response": response });

    retry_after("none", json!({ "outcome": "completed" })).await.expect_error(409, NOT_RETAINED);

    let headers = json!({ "Location": "/orders/9", "Set-Cookie": "a=b" });
    let object =
        retry_after("json", with(json!({ "status": 201, "headers": headers, "body": { "run": 9 } }))).await;
    assert_replays(&object, 9);
    let headers = ["location", "content-type", "set-cookie"].map(|name| object.header(name));
    assert_eq!(headers, [Some("/orders/9"), Some("application/json"), None]);

    let text = retry_after("text", with(json!({ "status": 402, "body": "declined" }))).await;
    assert_eq!((text.status, &text.body[..]), (402, &b"declined"[..]));
    assert_eq!(retry_after("empty", with(json!({ "status": 204 }))).await.status, 204);

    rig.order("json").body("other").send().await.expect_error(409, REUSE);
    assert_eq!(rig.upstream.runs(), 4);
}

async fn only_an_unknown_key_is_resolved(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    rig.order("completed").send().await;
    let _running = rig.hold(rig.order("running")).await;
    let retry = json!({ "outcome": "retry" });
    for state in ["completed", "running"] {
        let path = resolve_path(&record(&rig.node, state).await);
        assert!(rig.resolve(&path, retry.clone()).await.expect_error(409, "E09009").contains(state));
        assert_eq!(record(&rig.node, state).await["state"], state);
    }
    for id in ["nonsense".to_owned(), format!("key_{}", "0".repeat(26))] {
        rig.resolve(&resolve_path(&json!({ "id": id })), retry.clone()).await.expect_error(404, "E09006");
    }
}

async fn a_bad_resolution_changes_nothing(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let path = rig.make_unknown("k").await;
    for body in [
        json!({}),
        json!({ "outcome": "maybe" }),
        json!({ "outcome": "retry", "response": { "status": 200 } }),
        json!({ "outcome": "completed", "response": { "status": 500 } }),
        json!({ "outcome": "completed", "response": { "status": 429 } }),
        json!({ "outcome": "completed", "response": { "status": 101 } }),
        json!({ "outcome": "completed", "response": { "status": 200, "headers": { "a": "b\r\nc" } } }),
    ] {
        rig.resolve(&path, body).await.expect_error(422, "E01001");
    }
    rig.order("k").send().await.expect_error(409, UNKNOWN);
}

async fn resolving_is_idempotent(engine: Engine) {
    let rig = Rig::start(engine, "[idempotency]\nwait = '60s'").await;
    let path = rig.make_unknown("k").await;
    let resolve = |outcome: &str| rig.node.admin(Method::POST, &path).json(&json!({ "outcome": outcome }));
    let request = resolve("retry").key("fix");
    let answers = futures_util::future::join_all((0..10).map(|_| request.send())).await;
    assert!(answers.iter().all(|answer| answer.status == 200 && answer.body == answers[0].body));
    assert_eq!(answers.iter().filter(|answer| answer.is_replay()).count(), 9);
    assert_eq!(record(&rig.node, "fix").await["resource_id"], answers[0].json()["id"]);

    resolve("completed").key("fix").send().await.expect_error(409, REUSE);
    let too_late = resolve("retry").key("again");
    too_late.send().await.expect_error(409, "E09009");
    assert!(too_late.send().await.is_replay());
}

async fn callers_are_authenticated_before_any_replay(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let (path, body) = (rig.make_unknown("k").await, json!({ "outcome": "retry" }));
    let strangers = [
        Request::post(&rig.node.url(&path)).key("fix").json(&body),
        Request::get(&rig.node.url("/v1/idempotency-keys")),
    ];
    let refuse_strangers = async || {
        for request in strangers.iter().flat_map(|request| [request.clone(), request.clone().bearer("wrong")])
        {
            request.send().await.expect_error(401, "E09004");
        }
    };
    refuse_strangers().await;
    let resolved = rig.node.admin(Method::POST, &path).key("fix").json(&body).send().await;
    assert_eq!((resolved.status, resolved.is_replay()), (200, false));
    refuse_strangers().await;
}

async fn a_failed_resolution_leaves_no_trace(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let path = rig.make_unknown("k").await;
    let request = rig.node.admin(Method::POST, &path).key("fix").json(&json!({ "outcome": "retry" }));
    rig.database.break_table("keys", "UPDATE").await;
    request.send().await.expect_error(503, UNAVAILABLE);
    assert_eq!(rig.database.rows("keys").await, 1);
    rig.database.repair_table("keys").await;
    assert_eq!(request.send().await.expect(200)["state"], "released");
}
