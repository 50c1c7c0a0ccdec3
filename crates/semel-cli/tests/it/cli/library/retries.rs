//! What is retried, with which key, and what an error says about the outcome.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::response::Response;
use semel_client::{Error, ErrorKind, Method, Retries};
use semel_core::error::Code;
use semel_testkit::{Link, Relay};

use super::{client, problem, quick};
use crate::cli::rig::closed_port;
use crate::support::{Mock, reply};

async fn failed_post(url: &str, retries: Retries) -> Error {
    client(url).retries(retries).request(Method::POST, "/pay").send().await.unwrap_err()
}

async fn answering(answer: impl Fn(usize) -> Response + Send + Sync + 'static) -> Mock {
    Mock::start(move |seen| std::future::ready(answer(seen.number))).await
}

fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

#[tokio::test]
async fn each_error_is_retried_or_not_and_leaves_the_outcome_known_or_not() {
    for (code, tries, unknown) in [
        (Code::RequestInProgress, 5, true),
        (Code::CommitInDoubt, 5, true),
        (Code::UpstreamTimeout, 5, true),
        (Code::IdempotencyUnavailable, 5, false),
        (Code::UpstreamUnreachable, 5, false),
        (Code::RateLimited, 5, false),
        (Code::RequestTimeout, 5, false),
        (Code::OutcomeUnknown, 1, true),
        (Code::IdempotencyKeyReuse, 1, false),
        (Code::ResponseNotRetained, 1, false),
        (Code::CredentialChanged, 1, false),
        (Code::ValidationError, 1, false),
        (Code::Unauthorized, 1, false),
    ] {
        let api = answering(move |_| problem(code)).await;
        let error = failed_post(&api.url(), quick()).await;
        assert_eq!((api.runs(), error.outcome_unknown()), (tries, unknown), "{code:?}");
        assert_eq!(error.response().unwrap().error().unwrap().code, code.code());
        assert!(
            error.key().is_some()
                && api.seen().iter().all(|seen| seen.header("idempotency-key") == error.key())
        );
    }
}

#[tokio::test]
async fn only_an_answer_about_the_key_ends_an_earlier_doubt() {
    for (later, unknown) in [
        (Code::IdempotencyUnavailable, true),
        (Code::Unauthorized, true),
        (Code::CredentialChanged, true),
        (Code::ValidationError, false),
        (Code::IdempotencyKeyReuse, false),
    ] {
        let api =
            answering(move |number| problem(if number == 1 { Code::CommitInDoubt } else { later })).await;
        assert_eq!(failed_post(&api.url(), quick()).await.outcome_unknown(), unknown, "{later:?}");
    }
}

#[tokio::test]
async fn the_key_belongs_to_the_call_and_not_to_the_client() {
    let api = Mock::answering(200).await;
    let relay = Arc::new(Relay::start(api.address).await);
    let mended = Arc::clone(&relay);
    let client = client(&format!("http://{}", relay.address())).on_retry(move |_, _| mended.set(Link::Up));
    for _ in 0..2 {
        relay.set(Link::LosingAnswers);
        client.request(Method::POST, "/pay").body("same").send().await.unwrap();
    }
    let seen = api.seen();
    let keys: Vec<_> = seen.iter().map(|seen| seen.header("idempotency-key").unwrap()).collect();
    assert!(matches!(keys[..], [a, b, c, d] if a == b && c == d && a != c), "{keys:?}");
}

#[tokio::test]
async fn silence_is_unknown_and_a_refused_connection_is_not() {
    let silent = Mock::start(|_| std::future::pending::<Response>()).await;
    let impatient = Retries { timeout: Duration::from_millis(20), ..quick() };
    assert!(failed_post(&silent.url(), impatient).await.outcome_unknown());
    let read = client(&silent.url()).retries(impatient).status().send().await.unwrap_err();
    assert_eq!((read.key(), read.outcome_unknown()), (None, false));

    let (_closed, url) = closed_port();
    let error = failed_post(&url, quick()).await;
    assert!(
        matches!(error.kind(), ErrorKind::GaveUp { tries: 5, .. }) && !error.outcome_unknown(),
        "{error}"
    );
}

#[tokio::test]
async fn retry_after_is_a_floor_but_never_leads_past_the_window_or_the_longest_wait() {
    let asking =
        async |seconds| answering(move |_| with_header(reply(429, ""), "retry-after", seconds)).await;
    let (api, waits) = (asking("1").await, Arc::new(Mutex::new(Vec::new())));
    let noted = Arc::clone(&waits);
    let twice = client(&api.url()).retries(Retries { tries: 2, ..quick() });
    twice.on_retry(move |_, wait| noted.lock().unwrap().push(wait)).status().send().await.unwrap_err();
    assert_eq!(*waits.lock().unwrap(), [Duration::from_secs(1)]);

    for (seconds, retries) in
        [("61", quick()), ("50", Retries { window: Duration::from_secs(50), ..quick() })]
    {
        let api = asking(seconds).await;
        assert!(matches!(failed_post(&api.url(), retries).await.kind(), ErrorKind::GaveUp { tries: 1, .. }));
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let api = answering(|_| with_header(reply(307, ""), "location", "/elsewhere")).await;
    assert!(matches!(failed_post(&api.url(), quick()).await.kind(), ErrorKind::Refused(_)));
    assert_eq!(api.runs(), 1);
}

#[tokio::test]
async fn an_unreadable_success_is_not_retried_and_its_body_stays_out_of_logs() {
    let api = answering(|_| reply(200, "hunter2")).await;
    let error = failed_post(&api.url(), quick()).await;
    assert!(matches!(error.kind(), ErrorKind::Unreadable(..)) && !error.outcome_unknown() && api.runs() == 1);
    let logged = format!("{error} {error:?} {:?}", client(&api.url()));
    assert!(!logged.contains("hunter2") && !logged.contains(crate::support::Node::ADMIN_KEY), "{logged}");
}
