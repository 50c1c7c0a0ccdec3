//! `semel request`, and the exit codes.

use axum::response::Response;
use rustix::process::{Pid, Signal, kill_process};
use semel_core::error::Code;

use super::library::problem;
use super::rig::{Cli, Ran};
use crate::support::{Mock, Node, reply};

#[tokio::test]
async fn the_api_key_and_the_workspace_go_only_to_semel() {
    let (semel, other) = (Mock::answering(200).await, Mock::answering(200).await);
    let cli = Cli::to(&semel.url());
    for target in ["/v1/staff".into(), semel.url() + "/v1/staff", other.url() + "/v1/staff"] {
        cli.json(&format!("request get {target} --workspace shop")).await;
    }
    for seen in semel.wait_for(2).await {
        assert_eq!(seen.header("authorization"), Some(&*format!("Bearer {}", Node::ADMIN_KEY)));
        assert_eq!(seen.header("x-workspace-id"), Some("shop"));
    }
    let seen = &other.seen()[0];
    assert_eq!(
        ["authorization", "x-workspace-id", "idempotency-key"].map(|name| seen.header(name)),
        [None; 3]
    );
}

#[tokio::test]
async fn a_request_in_flight_is_retried_with_the_same_key_and_bytes() {
    let answer = |number| if number == 1 { problem(Code::RequestInProgress) } else { reply(201, " made\n") };
    let api = Mock::start(move |seen| async move { answer(seen.number) }).await;
    let cli = Cli::to(&api.url());
    cli.write("upload", b"--b\r\n\xff\r\n--b--");
    let ran = cli
        .run("request PUT /file -d @upload -H 'Content-Type: multipart/form-data; boundary=b'")
        .await
        .expect(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), (" made\n", ""));
    let [first, second] = &api.seen()[..] else { panic!("expected two tries") };
    assert!(first.header("idempotency-key").is_some());
    assert_eq!((&first.headers, &first.body[..]), (&second.headers, &b"--b\r\n\xff\r\n--b--"[..]));
    assert_eq!(first.body, second.body);
}

#[tokio::test]
async fn a_reused_key_is_tried_once_and_fails() {
    let api = Mock::start(|_| async { problem(Code::IdempotencyKeyReuse) }).await;
    Cli::to(&api.url()).run("request POST /pay").await.expect(5).says("E01005");
    assert_eq!(api.runs(), 1);
}

#[tokio::test]
async fn each_kind_of_answer_has_its_exit_code() {
    let api = Mock::start(|seen| async move { reply(seen.uri.path()[1..].parse().unwrap(), "body") }).await;
    let cli = Cli::to(&api.url());
    for (status, code) in [
        (200, 0),
        (302, 1),
        (402, 1),
        (400, 2),
        (422, 2),
        (404, 3),
        (401, 4),
        (403, 4),
        (409, 5),
        (429, 6),
        (500, 6),
    ] {
        assert_eq!(cli.run(&format!("request POST /{status} --tries 1")).await.expect(code).stdout, "body");
    }
}

#[tokio::test]
async fn ctrl_c_during_a_write_prints_its_key() {
    let api = Mock::start(|_| std::future::pending::<Response>()).await;
    let cli = Cli::to(&api.url());
    let running = cli.command("request POST /pay").spawn().unwrap();
    let seen = api.wait_for(1).await;
    kill_process(Pid::from_raw(running.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    Ran::from(running.wait_with_output().await.unwrap())
        .expect(130)
        .says(seen[0].header("idempotency-key").unwrap());
}
