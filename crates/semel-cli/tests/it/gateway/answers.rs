//! Which answers are kept, and what a replay holds.

use super::rig::{NOT_RETAINED, Rig, assert_ran, assert_replays, order, record};
use super::wire::RawUpstream;
use crate::support::{Engine, on_both_engines};

on_both_engines!(
    passing_failures_free_the_key,
    other_answers_are_replayed,
    a_replay_has_the_headers_but_no_cookie,
    an_answer_survives_a_crash,
    a_large_answer_is_replayed,
    an_answer_over_the_limit_closes_the_key,
    a_broken_answer_closes_the_key,
);

async fn passing_failures_free_the_key(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let statuses = [500, 501, 503, 401, 403, 408, 425, 429, 307, 308];
    for (index, status) in statuses.into_iter().enumerate() {
        let answer = rig.order("k").header("x-status", status.to_string()).send().await;
        assert_eq!(answer.expect(status)["run"], index + 1);
        assert!(record(&rig.node, "k").await.is_null());
    }
    assert_ran(&rig.order("k").send().await, statuses.len() + 1);
}

async fn other_answers_are_replayed(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let statuses = [200, 202, 204, 301, 303, 400, 402, 404, 409, 422];
    for status in statuses {
        let key = status.to_string();
        let first = rig.order(&key).header("x-status", &key).send().await;
        let again = rig.order(&key).send().await;
        assert_eq!((first.status, first.is_replay()), (status, false));
        assert_eq!((again.status, again.is_replay(), again.body), (status, true, first.body));
    }
    assert_eq!(rig.upstream.runs(), statuses.len());
}

async fn a_replay_has_the_headers_but_no_cookie(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let headers = [
        ("location", "/orders/1"),
        ("etag", "\"v1\""),
        ("link", "</a>"),
        ("link", "</b>"),
        ("set-cookie", "session=secret"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("keep-alive", "timeout=5"),
    ];
    let request = headers
        .iter()
        .fold(rig.order("k"), |request, (name, value)| request.header(&format!("x-answer-{name}"), value));
    let (first, replay) = (request.send().await, request.send().await);
    assert_replays(&replay, 1);
    assert_eq!((first.header("set-cookie"), replay.header("set-cookie")), (Some("session=secret"), None));
    for answer in [first, replay] {
        assert_eq!((answer.header("location"), answer.header("etag")), (Some("/orders/1"), Some("\"v1\"")));
        assert_eq!(Vec::from_iter(answer.headers.get_all("link")), ["</a>", "</b>"]);
        assert_eq!((answer.header("x-hop"), answer.header("keep-alive")), (None, None));
    }

    // Answers are sealed, so only their size can show that a cookie was left out.
    rig.order("plain").send().await;
    rig.order("cookie").header("x-answer-set-cookie", "session=secret").send().await;
    let sizes = "SELECT count(DISTINCT length(answer)) FROM semel.keys WHERE key <> 'k'";
    assert_eq!(rig.database.number(sizes).await, 1);
}

async fn an_answer_survives_a_crash(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    assert_ran(&rig.order("k").send().await, 1);
    let rig = rig.crash_and_restart().await;
    assert_replays(&rig.order("k").send().await, 1);
}

async fn a_large_answer_is_replayed(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let first = rig.order("k").header("x-size", "1000000").send().await;
    let replay = rig.order("k").send().await;
    assert!(replay.is_replay() && replay.body == first.body);
    assert_eq!(replay.header("content-length"), Some("1000000"));
}

async fn an_answer_over_the_limit_closes_the_key(engine: Engine) {
    let rig = Rig::start(engine, "[limits]\nstored_response = '1000B'").await;
    for framing in ["x-announced", "x-chunked"] {
        for size in [1000, 1001, 100_000] {
            let key = format!("{framing}-{size}");
            let first = rig.order(&key).header("x-size", size.to_string()).header(framing, "1").send().await;
            assert_eq!((first.status, first.body.len()), (201, size));
            let retry = rig.order(&key).send().await;
            if size == 1000 {
                assert!(retry.is_replay() && retry.body == first.body);
            } else {
                retry.expect_error(409, NOT_RETAINED);
                assert_eq!(retry.json()["error"]["original_status"], 201);
                assert_eq!(record(&rig.node, &key).await["cause"], "response_too_large");
            }
        }
    }
    assert_eq!(rig.upstream.runs(), 6);
}

async fn a_broken_answer_closes_the_key(engine: Engine) {
    let upstream = RawUpstream::start().await;
    let (node, _database) = Rig::in_front_of(engine, &upstream.url(), "").await;
    for (key, rest) in [
        ("short", "content-length: 9\r\n\r\nhalf"),
        ("chunks", "transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n"),
    ] {
        let (request, answer) = (order(&node, key), format!("HTTP/1.1 201 Created\r\n{rest}"));
        let (first, ()) = tokio::join!(request.send(), upstream.answer_and_close(&answer));
        first.expect_error(502, "E09014");
        let retry = request.send().await;
        retry.expect_error(409, NOT_RETAINED);
        assert_eq!(retry.json()["error"]["original_status"], 201);
        assert_eq!(record(&node, key).await["cause"], "response_broken");
    }
}
