//! Bad input names its field, and queues nothing.

use serde_json::{Value, json};

use super::rig::{BATCHES, KIM, MESSAGES, Rig, SHOP, message};
use crate::api::client::{assert_invalid, id};
use crate::support::{Engine, on_both_engines};

on_both_engines!(
    bad_fields_are_named,
    a_message_must_fit_once_it_is_encoded,
    a_workspace_sends_only_as_its_senders
);

fn attachment(field: &str, value: &str) -> Value {
    let mut upload = json!({ "filename": "a.txt", "content": "aGk=" });
    upload[field] = value.into();
    json!([upload])
}

async fn bad_fields_are_named(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let mut cases = vec![
        ("from", Value::Null),
        ("from", json!("shop")),
        ("from.email", json!({ "name": "Shop" })),
        ("to", Value::Null),
        ("to", json!([])),
        ("to", json!(vec![KIM; 51])),
        ("to[0]", json!([7])),
        ("to[0]", json!(["a@b.org, Lee <lee@example.org>"])),
        ("to[0]", json!(["a@b.org, lee@example.org"])),
        ("to[0]", json!(["kim@example.org> NOTIFY=NEVER"])),
        ("cc[1]", json!([KIM, "kïm@example.org"])),
        ("bcc", json!(vec![KIM; 51])),
        ("reply_to", json!(vec![KIM; 26])),
        ("subject", Value::Null),
        ("subject", json!(" ")),
        ("subject", json!("x".repeat(999))),
        ("text", Value::Null),
        ("html", json!("x".repeat(524_289))),
        ("category", json!("news")),
        ("headers.bCC", json!({ "bCC": KIM })),
        ("headers.Content-Type", json!({ "Content-Type": "text/html" })),
        ("headers.Bcc: x", json!({ "Bcc: x": "y" })),
        ("tags[0].name", json!([{ "name": "a:b", "value": "c" }])),
        ("tags[0].value", json!([{ "name": "a", "value": "" }])),
        ("metadata", json!([1])),
        ("metadata", json!({ "a": "x".repeat(2048) })),
        ("attachments[0].filename", attachment("filename", "=?utf-8?q?a=0D=0Ab?=")),
        ("attachments[0].content", attachment("content", "not base64!")),
        ("attachments[0].content_type", attachment("content_type", "multipart/mixed; boundary=a")),
        ("scheduled_at", json!("2001-01-01T00:00:00Z")),
        ("scheduled_at", json!("2999-01-01T00:00:00Z")),
        ("scheduled_at", json!("tomorrow")),
        ("template", json!({ "slug": "welcome" })),
        ("ip_pool_id", json!("pool")),
    ];
    for line_break in ["\r\n", "\n", "\r", "\0", "\u{85}"] {
        let text = format!("a{line_break}Bcc: max");
        let address = format!("{KIM}>{line_break}RCPT TO:<max@example.org");
        cases.extend([
            ("subject", json!(text)),
            ("from", json!(format!("{text} <{SHOP}>"))),
            ("to[0]", json!([address])),
            ("bcc[0].email", json!([{ "email": address }])),
            ("reply_to[0].name", json!([{ "email": KIM, "name": text }])),
            ("headers.X-Note", json!({ "X-Note": text })),
            ("reference", json!(text)),
            ("attachments[0].filename", attachment("filename", &text)),
            ("attachments[0].content_type", attachment("content_type", &format!("text/plain; a={text}"))),
            ("attachments[0].content_id", attachment("content_id", &text)),
        ]);
    }
    for (param, value) in cases {
        let field = param.split(['.', '[']).next().unwrap();
        assert_invalid(&rig.api.post(MESSAGES, message(json!({ field: value }))).await, param);
    }
    rig.assert_nothing_queued().await;
}

async fn a_message_must_fit_once_it_is_encoded(engine: Engine) {
    let rig = Rig::start(engine, "[limits]\nmail = 10000").await;
    for letters in [4500, 6000] {
        let large = message(json!({ "text": "ü".repeat(letters) }));
        rig.api.post(MESSAGES, large).await.expect_error(413, "E09010");
    }
    rig.assert_nothing_queued().await;
}

async fn a_workspace_sends_only_as_its_senders(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let member_of = async |workspace: Value| {
        let workspace = id(&rig.api.make("workspaces", workspace).await);
        let key = rig.api.make("api-keys", json!({ "workspace_id": workspace })).await;
        let mut wire = rig.connect().await;
        wire.log_in(key["token"].as_str().unwrap()).await;
        (rig.api.holding(&key), wire)
    };
    let (newcomer, mut wire) = member_of(json!({})).await;
    assert_invalid(&newcomer.post(MESSAGES, message(json!({}))).await, "from");
    wire.submit(&[KIM], "\r\nHello\r\n", "550 5.7.1").await;

    let (api, mut wire) = member_of(json!({ "allowed_senders": [SHOP, "Example.net"] })).await;
    for from in
        ["other@example.com", "a@sub.example.net", "a@notexample.net", "\"shop@example.com\" <a@bank.test>"]
    {
        let batch = json!([message(json!({})), message(json!({ "from": from }))]);
        assert_invalid(&api.post(BATCHES, batch).await, "messages[1].from");
    }
    for header in [
        "From: a@bank.test",
        "fROM : shop@example.com,\r\n a@bank.test",
        "From: shop@example.com\r\nFrom: a@bank.test",
        "From: shop@example.com\r\nSender: a@bank.test",
        "From: \"a@bank.test\":;",
        "From: Bank",
    ] {
        let reply = wire.submit(&[KIM], format!("{header}\r\n\r\nHello\r\n"), "550 5.7.1").await;
        assert!(reply.contains("allowed_senders"), "{reply}");
    }
    wire.begin("a@bank.test", &[KIM]).await;
    wire.say("From: shop@example.com\r\n\r\nHello\r\n.", "550 5.7.1").await;
    rig.assert_nothing_queued().await;

    wire.queue(&[KIM], "From: Anyone <anyone@example.net>\r\n\r\nHello\r\n").await;
    api.post(MESSAGES, message(json!({ "from": "SHOP@example.com" }))).await.expect(202);
    assert_eq!(api.column(MESSAGES, "id").await.len(), 2);
    assert!(newcomer.column(MESSAGES, "id").await.is_empty());
}
