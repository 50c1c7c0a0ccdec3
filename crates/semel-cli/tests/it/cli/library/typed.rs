//! The typed calls read what a real node answers.

use std::time::Duration;

use semel_client::api::{
    ApiKeyFields, EndpointFields, EventSelection, NewEmail, Repair, ReplayWindow, Timestamp, WorkspaceFields,
};
use semel_client::webhook::{self, Verifier};
use semel_testkit::Link;
use serde_json::{Value, json};

use super::client;
use crate::cli::rig::Rig;
use crate::cli::webhooks::CONFIG;
use crate::support::{Engine, Mock, eventually};

fn email() -> NewEmail {
    let (from, to) = ("Shop <shop@example.com>".into(), vec!["kim@example.com".into()]);
    NewEmail { from, to, subject: "Hi".into(), text: Some("Hello".into()), ..NewEmail::default() }
}

#[tokio::test]
async fn a_send_whose_answer_was_lost_ends_as_a_replay() {
    let rig = Rig::start(Engine::Sqlite, "").await;
    let (relay, url) = rig.relay().await;
    relay.set(Link::LosingAnswers);
    let client = client(&url).on_retry(move |_, _| relay.set(Link::Up));
    let sent = client.send_email(&email()).send().await.unwrap();
    assert!(sent.response.is_replay() && sent.status_reason.is_some());
    assert_eq!(client.emails().send().await.unwrap().data.len(), 1);
    let records = client.keys().query("key", sent.response.key.as_ref().unwrap()).send().await.unwrap();
    assert_eq!(client.key(&records.data[0].id).send().await.unwrap().resource_id.as_ref(), Some(&sent.id));

    let later = NewEmail { scheduled_at: Some(Timestamp::now() + Duration::from_secs(3600)), ..email() };
    let batch = client.send_emails(&[email(), later]).send().await.unwrap();
    assert!(!batch.response.is_replay());
    client.cancel_email(&batch.data[1].id).send().await.unwrap();
    assert_eq!(client.email(&batch.data[1].id).send().await.unwrap().status, "canceled");
    assert_eq!(client.email_recipients(&sent.id).send().await.unwrap().data[0].recipient, "kim@example.com");
    assert_eq!(client.email_events(&sent.id).send().await.unwrap().data[0].kind, "email.accepted");
}

#[tokio::test]
async fn a_published_event_is_verified_and_parsed() {
    let (rig, receiver) = (Rig::start(Engine::Sqlite, CONFIG).await, Mock::answering(200).await);
    let client = client(&rig.node.url("/"));
    let fields = EndpointFields {
        url: Some(receiver.url()),
        events: Some(vec!["paid".into()]),
        ..EndpointFields::default()
    };
    let endpoint = client.create_webhook(&fields).send().await.unwrap();
    let published = client.publish("paid", &json!({ "invoice": 7 })).send().await.unwrap();

    let (seen, secret) = (receiver.wait_for(1).await.remove(0), endpoint.secret.as_ref().unwrap().expose());
    assert!(!format!("{endpoint:?}").contains(secret));
    let verify = |secret, body| Verifier::new([secret]).unwrap().verify::<Value>(&seen.headers, body);
    let event = verify(secret, &seen.body).unwrap();
    assert_eq!((&event.id, &*event.kind, event.data), (&published.id, "paid", json!({ "invoice": 7 })));
    let rotated = client.rotate_webhook_secret(&endpoint.id).send().await.unwrap();
    for refused in [verify(secret, b"{}"), verify(rotated.secret.expose(), &seen.body)] {
        assert!(matches!(refused, Err(webhook::Error::Refused(_))));
    }

    let attempts = async || client.webhook_attempts(&endpoint.id).send().await.unwrap().value.data.pop();
    assert_eq!(eventually("the attempt is recorded", attempts).await.event_id, published.id);
    let delivery = &client.event(&published.id).send().await.unwrap().deliveries[0];
    assert_eq!(client.resend(&published.id, &delivery.id).send().await.unwrap().id, delivery.id);
    assert_eq!(client.events().send().await.unwrap().data[0].kind, "paid");
    assert_eq!(client.test_webhook(&endpoint.id, None).send().await.unwrap().status, "delivered");
    assert_eq!(client.replay_webhook(&endpoint.id, &ReplayWindow::default()).send().await.unwrap().count, 0);
    client.delete_webhook(&endpoint.id).send().await.unwrap();
}

#[tokio::test]
async fn accounts_and_the_inbox_are_read() {
    let handler = Mock::answering(200).await;
    let source = format!(
        "[[source]]\nname = 'pay'\nprovider = 'stripe'\nsecrets = ['s']\nforward = '{}'",
        handler.url()
    );
    let rig = Rig::start(Engine::Sqlite, &source).await;
    let (client, name) = (client(&rig.node.url("")), Some("Shop".to_owned()));
    let workspace =
        client.create_workspace(&WorkspaceFields { name: name.clone(), ..WorkspaceFields::default() });
    let workspace_id = Some(workspace.send().await.unwrap().value.id);
    let key = client
        .create_api_key(&ApiKeyFields { name, workspace_id, ..ApiKeyFields::default() })
        .send()
        .await
        .unwrap();
    assert!(key.token.as_ref().unwrap().expose().starts_with("semel_"));

    rig.cli.json(r#"inbox send pay -d '{"id":"evt/1","created":1,"data":{"object":{"id":"a:b/c"}}}'"#).await;
    assert_eq!(client.sources().send().await.unwrap().data[0].name, "pay");
    assert!(client.inbox_event("pay", "evt/1").send().await.unwrap().body.is_some());
    assert_eq!(client.inbox_state("pay", "a:b/c").send().await.unwrap()["state"]["id"], "evt/1");
    assert_eq!(
        client.repair_events("pay", &EventSelection::default(), Repair::Retry).send().await.unwrap().count,
        0
    );
}
