//! Each provider's events come in, and go out in its own scheme.

use std::sync::Arc;
use std::time::Duration;

use semel_core::Timestamp;
use semel_core::inbox::providers::{Encoding, Hmac};

use super::handler::id;
use super::rig::{Rig, source};
use super::sender::{OTHER_SECRET, SECRET, Webhook, preset, verifies};
use crate::support::{Engine, on_both_engines};

on_both_engines!(
    every_provider_is_deduplicated_and_signed_afresh_with_the_first_secret,
    a_public_key_verifies_and_the_forward_secret_signs,
    slacks_handshake_is_answered_and_not_stored,
    a_slack_form_gets_an_empty_answer,
    a_form_keeps_its_bytes_and_content_type,
);

const FORM: &str = "application/x-www-form-urlencoded";

async fn every_provider_is_deduplicated_and_signed_afresh_with_the_first_secret(engine: Engine) {
    let in_header = |name| Webhook::unsigned("{ }\n").with(name, "e1");
    let presets = [
        ("standard-webhooks", in_header("webhook-id")),
        ("bird", in_header("webhook-id")),
        ("svix", in_header("svix-id").with("svix-signature", "to be made")),
        ("stripe", Webhook::unsigned(r#"{"id": "e1"}"#)),
        ("github", in_header("x-github-delivery")),
        ("shopify", in_header("x-shopify-webhook-id")),
        ("slack", Webhook::unsigned(r#"{"event_id": "e1"}"#)),
        ("paddle", Webhook::unsigned(r#"{"event_id": "e1"}"#)),
    ];
    let mut cases = Vec::from(presets.map(|(name, event)| (name, source(name, name), preset(name), event)));
    for (name, settings, prefix, encoding, event) in [
        ("hex", "id_header = 'X-Id'", "", Encoding::Hex, in_header("x-id")),
        (
            "base64",
            "id_pointer = '/n'\nprefix = 'HMAC '\nencoding = 'base64'",
            "HMAC ",
            Encoding::Base64,
            Webhook::unsigned(r#"{"n": "e1"}"#),
        ),
    ] {
        let scheme =
            Hmac { header: "x-mac".parse().unwrap(), prefix: prefix.parse().unwrap(), encoding, id: None };
        let table = source(name, "hmac") + "signature_header = 'X-Mac'\n" + settings;
        cases.push((name, table, Arc::new(scheme), event));
    }
    let config: String = cases.iter().map(|(_, table, ..)| format!("{table}\ntolerance = '2h'")).collect();
    let rig = Rig::with_config(engine, &config.replace(SECRET, &format!("{SECRET}', '{OTHER_SECRET}"))).await;

    // Too long ago for the handler, which keeps the usual tolerance.
    let long_ago = Timestamp::now() - Duration::from_secs(3600);
    for (n, (name, _, provider, event)) in cases.into_iter().enumerate() {
        let signed = |secret| event.clone().signed_by(&*provider, secret, long_ago);
        signed("whsec_dGhpcmQ=").send(&rig.node, name).await.expect_error(401, "E09005");
        signed(OTHER_SECRET).accepted(&rig.node, name).await;
        assert!(signed(SECRET).send(&rig.node, name).await.is_replay(), "{name}");

        let seen = &rig.handler.wait_for(n + 1).await[n];
        assert_eq!((seen.uri.path(), id(seen), &seen.body), (&*format!("/{name}"), "e1", &event.body));
        assert!(verifies(provider, SECRET, seen), "{seen:?}");
    }
}

async fn a_public_key_verifies_and_the_forward_secret_signs(engine: Engine) {
    let table = source("main", "standard-webhooks")
        .replace(SECRET, "whpk_hmOvGh0O83KFDcsqGDSP0DdhMje7yro66Vf4F3p/a3M=");
    let rig =
        Rig::with_config(engine, &format!("{table}forward_secret = '{SECRET}'\ntolerance = '36500d'")).await;
    let body = r#"{"type":"note.created","timestamp":"2025-12-31T23:59:58.123456Z","data":{"id":"note_1","text":"hello"}}"#;
    let signature =
        "v1a,SHZlpGf2Wn4fsSqWJ4ctYAndaScX7ewp5epcL6w5Z3Xa53Mmnp0fi6Zp7yT5dBIZ77Mgc1CUir2nlOFwvGfLAg==";
    let event = Webhook::new("msg_fake_0001", body);
    // The forward secret is the handler's, and lets nobody in.
    event.send(&rig.node, "main").await.expect_error(401, "E09005");
    rig.accept(event.with("webhook-timestamp", "1767225600").with("webhook-signature", signature)).await;
    assert!(verifies(preset("standard-webhooks"), SECRET, &rig.handler.wait_for(1).await[0]));
}

async fn slacks_handshake_is_answered_and_not_stored(engine: Engine) {
    let rig = Rig::with_config(engine, &source("main", "slack")).await;
    let handshake = Webhook::unsigned(r#"{"type":"url_verification","challenge":"abc123"}"#);
    handshake.send(&rig.node, "main").await.expect_error(401, "E09005");
    let answer = handshake.signed("slack").send(&rig.node, "main").await;
    assert_eq!((answer.status, &answer.body[..]), (200, &b"abc123"[..]));
    assert_eq!(rig.database.rows("inbox_events").await, 0);
}

async fn a_slack_form_gets_an_empty_answer(engine: Engine) {
    let rig = Rig::with_config(engine, &source("main", "slack")).await;
    let command = Webhook::unsigned("command=%2Fship&text=a+b").with("content-type", FORM).signed("slack");
    let answer = command.send(&rig.node, "main").await;
    assert_eq!((answer.status, answer.body.len()), (200, 0));
    assert_eq!(rig.handler.wait_for(1).await[0].body, command.body);
}

async fn a_form_keeps_its_bytes_and_content_type(engine: Engine) {
    let rig = Rig::with_config(engine, &source("main", "github")).await;
    let body =
        "payload=%7b%22issue%22%3A+%7B%22id%22%3A7%2C%22updated_at%22%3A%222026-01-01T00%3A00%3A00Z%22%7D%7D";
    rig.accept(Webhook::unsigned(body).with("content-type", FORM).signed("github")).await;
    let seen = &rig.handler.wait_for(1).await[0];
    assert_eq!((&seen.body[..], seen.header("content-type")), (body.as_bytes(), Some(FORM)));
    assert_eq!(rig.read("state/issue:7").await["state"]["issue"]["id"], 7);
}
