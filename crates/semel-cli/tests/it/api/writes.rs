//! Every write route keeps the promises about idempotency keys.

use futures_util::future::join_all;
use http::Method;
use serde_json::json;

use super::client::Client;
use super::table::{Route, routes};
use super::tenant::{Site, Tenant};
use crate::support::{Answer, Engine, eventually, on_both_engines};

on_both_engines!(
    every_write_route_keeps_the_promises,
    every_key_is_new_again_after_its_window,
    every_read_route_ignores_the_key,
    an_effect_is_undone_if_its_answer_cannot_be_kept,
);

fn write_routes() -> impl Iterator<Item = Route> {
    routes().into_iter().filter(|route| route.method != Method::GET).inspect(|route| println!("{route:?}"))
}

#[track_caller]
fn assert_replays(retry: &Answer, first: &Answer) {
    assert!(retry.is_replay(), "{retry:?}");
    assert_eq!((retry.status, &retry.body), (first.status, &first.body));
}

#[track_caller]
fn assert_key_was_free(answer: &Answer) {
    assert!(!answer.is_replay() && answer.status < 500, "{answer:?}");
    assert!(!String::from_utf8_lossy(&answer.body).contains("E01005"), "{answer:?}");
}

async fn every_write_route_keeps_the_promises(engine: Engine) {
    let site = Site::start(engine, "[idempotency]\nwait = '1m'").await;
    let stranger = Tenant::new(&site).await;
    for (number, route) in write_routes().enumerate() {
        let (tenant, key) = (Tenant::new(&site).await, format!("key-{number}"));
        let [client, colleague] = tenant.keys(route.caller);
        let (unkeyed, before) = (tenant.request(client, &route), tenant.snapshot().await);
        let request = unkeyed.clone().key(&key);
        let path = tenant.fill(route.path);
        let with_query =
            client.request(route.method.clone(), &format!("{path}?x=1")).body(tenant.fill(route.body));

        // A malformed key is refused, a rejection is kept, and without the store nothing runs.
        unkeyed.clone().key(&"k".repeat(256)).send().await.expect_error(400, "E01002");
        let rejected = with_query.clone().key("rejected").send().await;
        rejected.expect_error(422, "E01001");
        assert_replays(&with_query.clone().key("rejected").send().await, &rejected);
        unkeyed.clone().key("rejected").send().await.expect_error(409, "E01005");
        site.database.break_table("keys", "INSERT").await;
        request.send().await.expect_error(503, "E01033");
        site.database.repair_table("keys").await;
        assert_eq!(tenant.snapshot().await, before);

        // The 503 was not kept. Of copies that come together one runs, and the others wait for it.
        let mut answers = join_all((0..4).map(|_| request.send())).await;
        answers.sort_by_key(Answer::is_replay);
        let first = &answers[0];
        assert!(!first.is_replay() && (200..300).contains(&first.status), "{first:?}");
        answers[1..].iter().for_each(|copy| assert_replays(copy, first));
        let after = tenant.snapshot().await;

        // Any API key of the same owner gets the replay, and no other request does.
        assert_replays(&tenant.request(colleague, &route).key(&key).send().await, first);
        for other in [
            request.clone().body(tenant.fill(route.body) + " "),
            with_query.key(&key),
            client.request(Method::POST, &format!("/v1/idempotency-keys/{key}/resolve")).key(&key),
        ] {
            other.send().await.expect_error(409, "E01005");
        }
        assert_eq!(tenant.snapshot().await, after);

        let found = &client.read(&format!("/v1/idempotency-keys?key={key}")).await["data"][0];
        let expected = json!(["completed", route.method.as_str(), path, first.status]);
        assert_eq!(json!([found["state"], found["method"], found["path"], found["status"]]), expected);
        if first.status == 201 {
            assert_eq!(found["resource_id"], first.json()["id"]);
        }

        assert_key_was_free(&tenant.request(&stranger.keys(route.caller)[0], &route).key(&key).send().await);
        assert_key_was_free(&unkeyed.send().await);
        assert_key_was_free(&unkeyed.send().await);
    }
}

async fn every_key_is_new_again_after_its_window(engine: Engine) {
    let site = Site::start(engine, "[idempotency]\nwindow = '50ms'").await;
    let tenant = Tenant::new(&site).await;
    for (number, route) in write_routes().enumerate() {
        let request = tenant.request(&tenant.keys(route.caller)[0], &route).key(&format!("key-{number}"));
        assert_key_was_free(&request.send().await);
        let look = async || Some(request.send().await).filter(|answer| !answer.is_replay());
        assert_key_was_free(&eventually("the window is over", look).await);
    }
}

async fn every_read_route_ignores_the_key(engine: Engine) {
    let site = Site::start(engine, "").await;
    let tenant = Tenant::new(&site).await;
    for route in routes().iter().filter(|route| route.method == Method::GET) {
        for key in ["first", "first", ""] {
            let answer = tenant.request(&tenant.keys(route.caller)[0], route).key(key).send().await;
            assert!(answer.status == 200 && !answer.is_replay(), "{route:?}: {answer:?}");
        }
    }
}

async fn an_effect_is_undone_if_its_answer_cannot_be_kept(engine: Engine) {
    let site = Site::start(engine, "").await;
    let admin = Client::admin(&site.node);
    for (table, change, path, made, body) in [
        ("keys", "UPDATE", "/v1/staff", "staff", json!({ "name": "new" })),
        ("events", "INSERT", "/v1/events", "events", json!({ "type": "a", "data": 1 })),
    ] {
        let before = site.database.rows(made).await;
        site.database.break_table(table, change).await;
        admin.post_keyed(path, path, &body).await.expect_error(503, "E01033");
        site.database.repair_table(table).await;
        assert_eq!(site.database.rows(made).await, before);
        assert_key_was_free(&admin.post_keyed(path, path, &body).await);
        assert_eq!(site.database.rows(made).await, before + 1);
    }
}
