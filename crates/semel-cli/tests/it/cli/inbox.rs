//! `semel inbox`, and what `semel status` says of the inbox.

use serde_json::json;

use super::rig::{Cli, Ran, Rig, closed_port};
use crate::support::{Engine, Mock, Node, eventually, on_both_engines, reply};

on_both_engines!(
    dead_letters_are_counted_retried_and_discarded,
    status_shows_an_open_breaker_and_its_backlog
);

fn source(name: &str, provider: &str, forward: &str) -> String {
    format!(
        "[[source]]\nname = '{name}'\nprovider = '{provider}'\nsecrets = ['whsec_c2VjcmV0']\nforward = '{forward}'\n"
    )
}

#[tokio::test]
async fn a_test_event_is_signed_and_identified_as_each_provider_would() {
    let handler = Mock::answering(200).await;
    let presets = ["standard-webhooks", "bird", "svix", "stripe", "github", "shopify", "slack", "paddle"];
    let custom = [("by-header", "id_header = 'x-id'"), ("by-pointer", "id_pointer = '/type/uid'")];
    let hmac =
        |(name, id)| source(name, "hmac", &handler.url()) + &format!("signature_header = 'x-mac'\n{id}\n");
    let config = presets.map(|name| source(name, name, &handler.url())).concat() + &custom.map(hmac).concat();
    let rig = Rig::start(Engine::Sqlite, &config).await;

    for name in presets.into_iter().chain(custom.map(|(name, _)| name)) {
        let send = format!("inbox send {name} --id evt_1");
        assert_eq!(
            rig.cli.json(&send).await,
            json!({ "source": name, "event_id": "evt_1", "duplicate": false })
        );
        assert_eq!(rig.cli.run(&send).await.expect(0).says("replay").json()["duplicate"], true);
    }
    let forwarded = handler.wait_for(presets.len() + custom.len()).await;
    assert!(!format!("{forwarded:?}").contains(Node::ADMIN_KEY));
    assert_eq!(rig.cli.json(r#"inbox send stripe --data '{"id":"evt_2"}'"#).await["event_id"], "evt_2");
    rig.cli.run("inbox send stripe --data '{}' --id evt_3").await.expect(2).says("--id");
    rig.cli.run("inbox send nobody").await.expect(3).says("no source named nobody");
    rig.cli.write("other.toml", config.replace("c2VjcmV0", "b3RoZXI="));
    rig.cli.run("inbox send bird --config other.toml").await.expect(4).says("signature");
}

#[tokio::test]
async fn a_test_event_goes_to_the_listener_in_the_settings() {
    let (inbox, (_closed, api)) = (Mock::answering(200).await, closed_port());
    let (cli, hub) = (Cli::to(&api), source("hub", "github", &api));
    cli.write("semel.toml", format!("[inbox]\nlisten = '{}'\n{hub}", inbox.address));
    cli.json("inbox send hub -H 'X-GitHub-Event: push'").await;
    cli.write("semel.toml", format!("listen = '{}'\n{hub}", inbox.address));
    Ran::of(cli.command("inbox send hub").env_remove("SEMEL_URL")).await.expect(0);
    let seen = inbox.seen();
    assert_eq!((seen[0].header("x-github-event"), seen[1].uri.path()), (Some("push"), "/in/hub"));
}

async fn dead_letters_are_counted_retried_and_discarded(engine: Engine) {
    let handler =
        Mock::start(|seen| async move { reply(if seen.number <= 6 { 500 } else { 200 }, "") }).await;
    let rig = Rig::start(engine, &(source("hub", "github", &handler.url()) + "retry = ['1ms']")).await;
    let cli = &rig.cli;
    for id in ["a", "b", "c"] {
        cli.json(&format!("inbox send hub --id {id} --data '\u{1b}[2J'")).await;
    }
    cli.until("status", "/sources/0/dead", 3).await;
    cli.run("status --table").await.has_row("hub 0 3 closed");
    cli.run("inbox list --table").await.has_row("hub http://");
    cli.run("inbox show hub a --table").await.has_row(r"body \u{1b}[2J").has_row("NUMBER ATTEMPTED AT");

    assert_eq!(cli.json("inbox discard hub a").await["status"], "discarded");
    assert_eq!(cli.json("inbox retry hub b").await["status"], "pending");
    cli.until("inbox show hub b", "/status", "done").await;
    cli.run("inbox discard hub b").await.expect(5);
    let selected =
        cli.run("inbox discard hub --all --dry-run").await.expect(0).says("nothing was changed").json();
    assert!(selected["count"] == 1 && selected["data"][0]["event_id"] == "c", "{selected}");
    assert_eq!(cli.json("inbox discard hub --before 2001-01-01T00:00:00Z").await["count"], 0);
    assert_eq!(cli.run("inbox retry hub --all").await.expect(0).says("1 so far").json()["count"], 1);
    cli.until("inbox list hub --status done", "/data/0/event_id", "c").await;
    cli.run("inbox show hub z").await.expect(3);
}

#[tokio::test]
async fn a_bulk_action_follows_the_cursor_with_a_key_for_each_step() {
    let pages = [r#"{"count":1000,"next_cursor":"cur_1"}"#, r#"{"count":5,"next_cursor":null}"#];
    let server = Mock::start(move |seen| async move { reply(200, pages[seen.number - 1]) }).await;
    assert_eq!(Cli::to(&server.url()).json("inbox retry hub --all --idempotency-key k").await["count"], 1005);
    let seen = server.seen();
    assert_eq!([0, 1].map(|step| seen[step].header("idempotency-key").unwrap()), ["k:1", "k:2"]);
    assert_eq!(seen[1].json(), json!({ "status": "dead", "starting_after": "cur_1" }));
}

async fn status_shows_an_open_breaker_and_its_backlog(engine: Engine) {
    let (_closed, url) = closed_port();
    let rig = Rig::start(
        engine,
        &(source("hub", "github", &url) + &format!("retry = [{}'1h']", "'1ms', ".repeat(20))),
    )
    .await;
    rig.cli.json("inbox send hub").await;
    let open = async || {
        let lane = rig.cli.json("status").await.pointer("/lanes/0")?.clone();
        (lane["due"] == 1 && lane["breaker"]["opened_at"].is_string()).then_some(())
    };
    eventually("the event waits behind the breaker", open).await;
    rig.cli.run("status --table").await.has_row("hub 1 0 open since");
}
