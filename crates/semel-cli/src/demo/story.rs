//! What the demo shows. Every line reports what has just come back over HTTP.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use semel::patience::Patience;
use semel_core::Timestamp;
use semel_core::headers::{IDEMPOTENCY_KEY, IDEMPOTENCY_REPLAY, WEBHOOK_ID};
use semel_core::inbox::providers::{Provider, StandardWebhooks};
use semel_server::Server;
use semel_server::net::{Client, ClientSettings};
use serde_json::{Value, json};

use super::shop::Shop;
use super::{MAILDIR, WEBHOOK_SECRET};
use crate::say;

const EVENT: &str = r#"{"type":"payment.settled","data":{"id":"ch_1"}}"#;

const MAIL: &str =
    r#"{"from":"shop@example.com","to":["kim@example.com"],"subject":"Welcome","text":"Hello."}"#;

pub async fn tell(server: &Server, shop: &Shop, folder: &Path) -> anyhow::Result<()> {
    let admin_key = folder.join("admin.key");
    let client = Client::new(ClientSettings::default())?;
    let api = format!("http://{}", server.address());
    let (charges, inbox) =
        (format!("http://{}/charges", server.gateway_addresses()[0]), format!("{api}/in/payments"));
    let key = HeaderMap::from_iter([(IDEMPOTENCY_KEY, HeaderValue::from_static("order-1001"))]);
    let charge = |body| post(&client, &charges, key.clone(), body);

    say!("1. An answer is lost, and the client retries with the same Idempotency-Key.");
    let mut made = shop.charges.subscribe();
    tokio::select! {
        biased;
        _ = made.changed() => say!("   first try    the shop takes the money; the client hangs up before the answer"),
        answer = charge(r#"{"amount":4200}"#) => bail!("the charge did not reach the shop: {}", answer?),
    }
    say!("   retry        {}", charge(r#"{"amount":4200}"#).await?);
    say!("   charges made: {}\n", *shop.charges.borrow());

    say!("2. The key is reused for a different amount.");
    say!("   request      {}", charge(r#"{"amount":9900}"#).await?);
    say!("   charges made: {}\n", *shop.charges.borrow());

    say!("3. A provider sends one webhook twice.");
    let mut handled = shop.webhooks.subscribe();
    say!("   first copy   {}", post(&client, &inbox, signed("evt_1")?, EVENT).await?);
    tokio::time::timeout(Duration::from_secs(30), handled.changed())
        .await
        .context("the webhook was not forwarded")??;
    say!("   second copy  {}", post(&client, &inbox, signed("evt_1")?, EVENT).await?);
    say!("   webhooks handled: {}\n", *shop.webhooks.borrow());

    say!("4. A welcome mail is sent twice under one key.");
    let mut headers = HeaderMap::from_iter([(IDEMPOTENCY_KEY, HeaderValue::from_static("welcome-1001"))]);
    headers
        .insert(AUTHORIZATION, format!("Bearer {}", std::fs::read_to_string(&admin_key)?.trim()).try_into()?);
    let (messages, mailbox) = (format!("{api}/v1/email/messages"), folder.join(MAILDIR).join("new"));
    say!("   first send   {}", post(&client, &messages, headers.clone(), MAIL).await?);
    say!("   second send  {}", post(&client, &messages, headers, MAIL).await?);
    let mut patience = Patience::lasting(Duration::from_secs(30));
    while mailbox.read_dir()?.next().is_none() && patience.pause().await {}
    say!("   messages in {}: {}\n", mailbox.display(), mailbox.read_dir()?.count());

    let webhook = signed("evt_2")?;
    let webhook =
        webhook.iter().map(|(name, value)| format!("-H '{name}: {}'", value.to_str().unwrap_or_default()));
    say!("Try it. Run each of the first two twice:\n");
    say!("  curl -i {charges} -H 'Idempotency-Key: order-1002' -d '{{\"amount\":1500}}'\n");
    say!("  curl -i {inbox} {} -d '{EVENT}'\n", webhook.collect::<Vec<_>>().join(" "));
    say!("  curl {charges}\n");
    say!("  curl {api}/v1/idempotency-keys -H \"Authorization: Bearer $(cat '{}')\"\n", admin_key.display());
    Ok(())
}

fn signed(id: &'static str) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::from_iter([(WEBHOOK_ID, HeaderValue::from_static(id))]);
    let key = StandardWebhooks.secret(WEBHOOK_SECRET)?.into_signing_key()?;
    StandardWebhooks.sign(&mut headers, EVENT.as_bytes(), &key, Timestamp::now());
    Ok(headers)
}

/// Posts `body`, and describes the answer in a line.
async fn post(
    client: &Client<Full<Bytes>>,
    url: &str,
    headers: HeaderMap,
    body: &'static str,
) -> anyhow::Result<String> {
    let mut request = Request::post(url).body(Full::from(body))?;
    *request.headers_mut() = headers;
    let (head, body) = client.send(request).await?.into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let error = |field: &str| body["error"][field].as_str();
    let text = match (error("code"), error("message")) {
        (Some(code), Some(message)) => format!("{code} {message}"),
        // A whole message would not fit on a line.
        _ if body["subject"].is_string() => json!({ "id": body["id"], "status": body["status"] }).to_string(),
        _ => body.to_string(),
    };
    let replay =
        if head.headers.contains_key(IDEMPOTENCY_REPLAY) { "  Idempotency-Replay: true" } else { "" };
    Ok(format!("{} {text}{replay}", head.status.as_u16()))
}
