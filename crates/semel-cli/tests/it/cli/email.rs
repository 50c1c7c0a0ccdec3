//! `semel email`.

use std::time::Duration;

use semel_core::Timestamp;
use semel_testkit::Link;

use super::rig::{Cli, Rig};
use crate::support::{Engine, Mock, on_both_engines, reply};

on_both_engines!(
    without_a_relay_the_commands_say_why_mail_waits,
    the_printed_command_finds_a_send_whose_answers_were_lost
);

const SEND: &str = "email send --from shop@example.com --to kim@example.com --subject Receipt --text Thanks";

#[tokio::test]
async fn a_message_with_files_is_delivered_once_for_its_key() {
    let maildir = tempfile::tempdir().unwrap();
    let rig =
        Rig::start(Engine::Sqlite, &format!("[email]\nrelay = 'maildir:{}'", maildir.path().display())).await;
    rig.cli.write("body.html", "<p>Thanks</p>");
    rig.cli.write("receipt.pdf", [0, 255, 1]);
    let send = format!(
        "{SEND} --html-file body.html --attach receipt.pdf --cc lee@example.com --tag order:7 --idempotency-key k"
    );

    let first = rig.cli.run(&format!("{send} --wait")).await.expect(0);
    assert_eq!((first.json()["status"].as_str(), &*first.stderr), (Some("delivered"), ""));
    let id = first.json()["id"].as_str().unwrap().to_owned();
    assert_eq!(rig.cli.run(&send).await.expect(0).says("replay").json()["id"], id);
    rig.cli.run(&format!("{SEND} --idempotency-key k")).await.expect(5).says("E01005");

    let files: Vec<_> = std::fs::read_dir(maildir.path().join("new")).unwrap().collect();
    assert_eq!(files.len(), 1);
    let mime = std::fs::read_to_string(files[0].as_ref().unwrap().path()).unwrap();
    for part in ["<p>Thanks</p>", "application/pdf", "receipt.pdf", "AP8B", "lee@example.com"] {
        assert!(mime.contains(part), "{part}: {mime}");
    }
    assert_ne!(rig.cli.id(SEND).await, rig.cli.id(SEND).await, "each run makes its own key");
    for filter in ["--idempotency-key k", "--tag order:7", "--to lee@example.com"] {
        let found = rig.cli.json(&format!("email list {filter}")).await;
        assert!(found["data"][0]["id"] == id && found["data"][1].is_null(), "{found}");
    }
    rig.cli
        .run("email list --table")
        .await
        .has_row("ID STATUS TO")
        .has_row(&format!("{id} delivered kim@example.com Receipt"));
    rig.cli.run(&format!("email recipients {id} --table")).await.has_row("lee@example.com cc delivered");
}

#[tokio::test]
async fn only_a_scheduled_message_can_be_canceled() {
    let Rig { cli, node: _node, database: _database } = Rig::start(Engine::Sqlite, "").await;
    let id = cli.id(&format!("{SEND} --scheduled-at {}", Timestamp::now() + Duration::from_secs(3600))).await;
    assert_eq!(cli.run(&format!("email cancel {id}")).await.expect(0).stdout, "");
    assert_eq!(cli.json(&format!("email get {id}")).await["status"], "canceled");
    cli.run(&format!("email cancel {id}")).await.expect(5);
    cli.run("email get 'em_nothing/../..'").await.expect(3);
    cli.run(&SEND.replace("kim@example.com", "kim")).await.expect(2).says("to[0]");
}

async fn without_a_relay_the_commands_say_why_mail_waits(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    rig.cli.run(SEND).await.expect(0).says("No relay is configured");
    rig.cli
        .run(&format!("{SEND} --wait"))
        .await
        .expect(1)
        .says("No relay is configured")
        .says("was accepted");
    rig.cli.run("email list").await.expect(0).says("No relay is configured");
    rig.cli.run("status --table").await.expect(0).has_row("Mail waiting for a relay 2");
}

#[tokio::test]
async fn waiting_fails_on_a_bounce_and_when_its_time_is_up() {
    for (status, said) in [("bounced", "status is bounced"), ("deferred", "still deferred")] {
        let server =
            Mock::start(
                move |_| async move { reply(200, format!(r#"{{"id":"em_1","status":"{status}"}}"#)) },
            )
            .await;
        let ran = Cli::to(&server.url()).run(&format!("{SEND} --wait 50ms")).await.expect(1).says(said);
        assert_eq!(ran.json()["status"], status);
    }
}

async fn the_printed_command_finds_a_send_whose_answers_were_lost(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let (relay, url) = rig.relay().await;
    let cli = Cli::to(&url);
    relay.set(Link::LosingAnswers);
    let ran = cli.run(&format!("{SEND} --tries 2")).await.expect(6).says("after 2 tries").says("is unknown");
    assert_eq!(ran.stdout, "");

    relay.set(Link::Up);
    let after = |words| ran.stderr.lines().find_map(|line| line.split_once(words)).unwrap().1;
    let found = cli.json(after("with: semel ")).await;
    let again =
        cli.run(&format!("{SEND} {}", after("repeat the command with "))).await.expect(0).says("replay");
    assert_eq!(found["data"][0]["resource_id"], again.json()["id"]);
    assert_eq!(cli.json("email list").await["data"].as_array().unwrap().len(), 1);
}
