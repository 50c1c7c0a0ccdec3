//! Mistakes, a missing server, and what becomes of the output.

use super::rig::{Cli, Ran, closed_port};
use crate::support::{Mock, reply};

#[tokio::test]
async fn a_mistake_is_named_and_nothing_is_sent() {
    let server = Mock::answering(200).await;
    let cli = Cli::to(&server.url());
    cli.write("binary", [255]);
    let send = "email send --from a@example.com --to b@example.com --subject S";
    for (line, named) in [
        (&*format!("{send} --txet T"), "--txet"),
        (send, "--text"),
        (&format!("{send} --text T --attach missing.pdf"), "missing.pdf cannot be read"),
        (&format!("{send} --html-file binary"), "not UTF-8"),
        (&format!("{send} --text T --idempotency-key ''"), "is empty"),
        (&format!("{send} --text T --workspace ''"), "is empty"),
        ("events publish paid --data '{'", "not JSON"),
        ("webhooks create --events paid", "--url"),
        ("api-keys create --name n", "exactly one"),
        ("inbox retry hub", "<ID>"),
        ("inbox discard hub in_1 --dry-run", "--dry-run"),
        ("inbox discard hub in_1 --status dead", "--status"),
        ("inbox list --status dead", "<SOURCE>"),
        ("inbox send hub", "semel.toml"),
        ("keys resolve --outcome retry", "<ID>"),
        ("keys resolve key_1 --outcome retry --dry-run", "--dry-run"),
        ("keys resolve key_1 --outcome retry --status 200", "--status"),
        ("keys resolve key_1 --outcome completed --body 1", "--status"),
        ("request POST /pay -H hunter2", "--header"),
        ("request POST /pay -H 'Idempotency-Key: k'", "--idempotency-key"),
        ("request POST pay", "http://"),
        ("status --server nonsense", "SEMEL_URL"),
        ("status --tries 0", "--tries"),
    ] {
        let ran = cli.run(line).await.expect(2).says(named);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("hunter2"), "{ran:#?}");
        assert!(!ran.stderr.starts_with("semel:") || ran.stderr.lines().count() == 1, "{ran:#?}");
    }
    assert_eq!(server.runs(), 0);
}

#[tokio::test]
async fn a_server_that_is_not_running_is_one_sentence() {
    let (_closed, url) = closed_port();
    let cli = Cli::to(&url);
    let read = Ran::of(cli.command("status --tries 2").env_remove("SEMEL_API_KEY")).await;
    assert_eq!(read.expect(6).says(&format!("could not connect to {url}")).stderr.lines().count(), 1);
    let write = cli.run("events publish paid --tries 1 --idempotency-key 'my key'").await;
    assert!(!write.expect(6).says("keys list --key='my key'").stderr.contains("unknown"));
}

#[tokio::test]
async fn piped_output_is_the_answer_unchanged_and_a_closed_pipe_is_quiet() {
    const ANSWER: &str = r#"{"next_cursor": null,  "data": [{"z": 1.10}]}"#;
    let server = Mock::start(|_| async { reply(200, ANSWER) }).await;
    let cli = Cli::to(&server.url());
    assert_eq!(cli.run("email list").await.expect(0).stdout, ANSWER);
    for line in ["email list", "email list --table", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Ran::of(cli.command(line).stdout(writer)).await.expect(0).stderr, "");
    }
}

#[tokio::test]
async fn help_has_examples_and_completions_have_the_commands() {
    let (_closed, url) = closed_port();
    let cli = Cli::to(&url);
    for command in [
        "status",
        "email",
        "email send",
        "events",
        "webhooks",
        "inbox",
        "keys",
        "workspaces",
        "api-keys",
        "request",
    ] {
        cli.run(&format!("{command} --help")).await.expect(0).has_row("Examples:");
    }
    for shell in ["bash", "zsh", "fish"] {
        assert!(cli.run(&format!("completions {shell}")).await.expect(0).stdout.contains("rotate-secret"));
    }
}
