//! Which requests are one operation.

use http::Method;

use super::rig::{REUSE, Rig, assert_ran, assert_replays, record};
use crate::support::{Engine, Request, eventually, on_both_engines};

on_both_engines!(
    concurrent_copies_run_once,
    only_keyed_writes_are_deduplicated,
    a_key_is_new_after_its_window,
    a_key_on_another_request_is_refused,
    malformed_keys_are_refused,
    paths_can_require_or_ignore_a_key,
    errors_can_take_the_ietf_form,
);

async fn concurrent_copies_run_once(engine: Engine) {
    let rig = Rig::start(engine, "[idempotency]\nwait = '60s'").await;
    let request = rig.order("k");
    let answers = futures_util::future::join_all((0..100).map(|_| request.send())).await;
    assert!(answers.iter().all(|answer| answer.expect(201)["run"] == 1));
    assert_eq!(answers.iter().filter(|answer| answer.is_replay()).count(), 99);
    assert_eq!(rig.upstream.runs(), 1);
    assert_eq!(record(&rig.node, "k").await["state"], "completed");
}

async fn only_keyed_writes_are_deduplicated(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let url = rig.node.gateway("/orders");
    for (index, method) in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE].into_iter().enumerate()
    {
        let request = Request::new(method.clone(), &url).key(method.as_str());
        assert_ran(&request.send().await, index + 1);
        assert_replays(&request.send().await, index + 1);
    }
    let reads = [Method::GET, Method::HEAD, Method::OPTIONS].map(|method| Request::new(method, &url));
    let unprotected = reads.into_iter().flat_map(|read| [read.clone().key("POST"), read.key("")]);
    for request in unprotected.chain([Request::post(&url)]) {
        for _ in 0..2 {
            let answer = request.send().await;
            assert_eq!((answer.status, answer.is_replay()), (201, false), "{request:?}");
        }
    }
    assert_eq!((rig.upstream.runs(), rig.database.rows("keys").await), (4 + 14, 4));
}

async fn a_key_is_new_after_its_window(engine: Engine) {
    let rig = Rig::start(engine, "[idempotency]\nwindow = '200ms'").await;
    assert_ran(&rig.order("same").send().await, 1);
    let again = async || Some(rig.order("same").send().await).filter(|answer| !answer.is_replay());
    assert_ran(&eventually("the window ends", again).await, 2);

    let other = async || Some(rig.order("same").body("other").send().await).filter(|it| it.status != 409);
    assert_ran(&eventually("the key takes another request", other).await, 3);
}

async fn a_key_on_another_request_is_refused(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let upload = |boundary| format!("--{boundary}\r\n\r\nthe same file\r\n--{boundary}--");
    let request = |method, path, body: &str| {
        Request::new(method, &rig.node.gateway(path)).key("k").body(body.to_owned())
    };
    let body = upload("one");
    assert_ran(&request(Method::POST, "/a/1", &body).send().await, 1);
    for (other, part) in [
        (request(Method::POST, "/a/2", &body), "path"),
        (request(Method::POST, "/a/1?x=1", &body), "query string"),
        (request(Method::PUT, "/a/1", &body), "method"),
        (request(Method::POST, "/a/1", &format!("{body} ")), "body"),
        (request(Method::POST, "/a/1", &upload("two")), "body"),
        (request(Method::PUT, "/a/1", ""), "method and body"),
    ] {
        let message = other.send().await.expect_error(409, REUSE);
        assert!(message.contains(&format!("different {part}.")), "{message}");
    }
    assert_replays(&request(Method::POST, "/a/1", &body).send().await, 1);
    assert_eq!(rig.upstream.runs(), 1);
}

async fn malformed_keys_are_refused(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let not_text = Request::post(&rig.node.gateway("/orders")).header("idempotency-key", b"\xff");
    for request in
        [rig.order(""), rig.order("\"\""), rig.order(&"k".repeat(256)), rig.order("a").key("b"), not_text]
    {
        request.send().await.expect_error(400, "E01002");
    }
    assert_eq!((rig.upstream.runs(), rig.database.rows("keys").await), (0, 0));

    assert_ran(&rig.order(&"k".repeat(255)).send().await, 1);
    assert_ran(&rig.order("k").send().await, 2);
    assert_replays(&rig.order("\"k\"").send().await, 2);
    assert_replays(&rig.order("k").key("\"k\"").send().await, 2);
}

async fn paths_can_require_or_ignore_a_key(engine: Engine) {
    let rig = Rig::start(engine, "require_key = ['/payments/*']\nexclude = ['/login']").await;
    let post = |path| Request::post(&rig.node.gateway(path));
    for path in ["/payments", "/payments/1?x=1", "//Payments/1", "/%70ayments/1", "/login/../payments/1"] {
        post(path).send().await.expect_error(400, "E01002");
    }
    assert_ran(&post("/payments/1").key("k").send().await, 1);
    assert_ran(&Request::get(&rig.node.gateway("/payments/1")).send().await, 2);
    assert_ran(&post("/orders").send().await, 3);
    assert_ran(&post("/login").key("in").send().await, 4);
    assert_ran(&post("/login").key("in").send().await, 5);
    assert_eq!(rig.database.rows("keys").await, 1);
}

async fn errors_can_take_the_ietf_form(engine: Engine) {
    let rig = Rig::start(engine, "errors = 'ietf'\n[idempotency]\nwait = '10ms'").await;
    let _running = rig.hold(rig.order("k")).await;
    for (request, status, title) in [
        (rig.order("k").body("other"), 422, "IdempotencyKeyReuse"),
        (rig.order("k"), 409, "RequestInProgress"),
        (rig.order(""), 400, "InvalidRequest"),
    ] {
        let answer = request.send().await;
        let problem = answer.expect(status);
        assert_eq!(answer.header("content-type"), Some("application/problem+json"));
        assert_eq!((&problem["status"], &problem["title"]), (&status.into(), &title.into()));
        assert!(problem["type"].is_string() && problem["detail"].is_string(), "{problem}");
    }
}
