//! `semel keys`.

use super::rig::Rig;
use crate::support::{Engine, Mock, Request, on_both_engines, reply};

on_both_engines!(unknown_keys_are_resolved_singly_and_by_filter);

async fn unknown_keys_are_resolved_singly_and_by_filter(engine: Engine) {
    let upstream =
        Mock::start(|seen| async move { reply(if seen.number <= 4 { 502 } else { 200 }, "ran") }).await;
    let config =
        format!("[[gateway]]\nname = 'shop'\nlisten = '127.0.0.1:0'\nupstream = '{}'", upstream.url());
    let rig = Rig::start(engine, &config).await;
    let cli = &rig.cli;
    for (key, path) in [("a", "/pay"), ("b", "/pay"), ("c", "/search"), ("d", "/search")] {
        assert_eq!(Request::post(&rig.node.gateway(path)).key(key).send().await.status, 502);
    }
    let retry = async |key, path| {
        cli.run(&format!("request POST {} --idempotency-key {key}", rig.node.gateway(path))).await
    };
    retry("a", "/pay").await.expect(5).says("E09001").says("semel keys list --key=a");
    cli.run("status --table").await.has_row("Unknown keys 4");

    let id = cli.json("keys list --key a --state unknown").await["data"][0]["id"].take();
    cli.json(&format!(r#"keys resolve {id} --outcome completed --status 201 --body '{{"paid": 1}}'"#)).await;
    assert_eq!(retry("a", "/pay").await.expect(0).says("replay").stdout, r#"{"paid": 1}"#);
    cli.run(&format!("keys resolve {id} --outcome retry")).await.expect(5);

    for (filter, count) in [
        ("--all", 3),
        ("--key b", 1),
        ("--door other", 0),
        ("--before 2001-01-01T00:00:00Z", 0),
        ("--before 2200-01-01T00:00:00Z", 3),
    ] {
        assert_eq!(
            cli.json(&format!("keys resolve {filter} --outcome retry --dry-run")).await["count"],
            count,
            "{filter}"
        );
    }
    assert_eq!(
        cli.run("keys resolve --path /search --outcome retry").await.expect(0).says("2 so far").json()["count"],
        2
    );
    assert_eq!(retry("c", "/search").await.expect(0).stdout, "ran");
    assert_eq!(cli.json("status").await["unknown_keys"], 1);
}
