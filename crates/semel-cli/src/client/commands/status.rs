//! `semel status`.

use serde_json::Value;

use crate::client::failure::Outcome;
use crate::client::output::{self, cell};
use crate::client::session::Session;

pub async fn run(session: &Session) -> Outcome {
    let response = session.send(session.client.status()).await?;
    if !session.tables {
        return output::print_body(&response.body);
    }
    let status = output::parse(&response)?;
    let count = |count: &Value| cell(count) + if *count == status["count_cap"] { "+" } else { "" };
    let items = |name: &str| status[name].as_array().map_or(&[][..], Vec::as_slice);

    let totals = [
        ("Unknown keys", "unknown_keys", "semel keys list --state unknown"),
        ("Failed webhook deliveries", "failed_deliveries", "semel webhooks attempts ID"),
        ("Jobs waiting for their time", "scheduled_jobs", ""),
        ("Mail waiting for a relay", "mail_waiting_for_relay", "set `relay` under [email]"),
    ];
    let mut text = output::table(totals.map(|(label, name, advice)| {
        vec![label.to_owned(), count(&status[name]), if status[name] == 0 { "" } else { advice }.to_owned()]
    }));

    let mut section = |name, head: &[&str], row: &dyn Fn(&Value) -> Vec<String>| {
        if !items(name).is_empty() {
            let head = head.iter().map(|title| (*title).to_owned()).collect();
            text += &format!("\n{}", output::table(std::iter::once(head).chain(items(name).iter().map(row))));
        }
        if status["list_cap"] == items(name).len() {
            text += "There may be more.\n";
        }
    };
    section("sources", &["SOURCE", "PENDING", "DEAD", "BREAKER"], &|source| {
        vec![cell(&source["name"]), count(&source["pending"]), count(&source["dead"]), breaker(source)]
    });
    section("lanes", &["DESTINATION", "DUE", "RUNNING", "BREAKER"], &|lane| {
        vec![cell(&lane["name"]), count(&lane["due"]), count(&lane["running"]), breaker(lane)]
    });
    section("paused_endpoints", &["PAUSED ENDPOINT", "WORKSPACE"], &|endpoint| {
        vec![cell(&endpoint["id"]), cell(&endpoint["workspace_id"])]
    });
    output::print(text.as_bytes())
}

fn breaker(of: &Value) -> String {
    of["breaker"]["opened_at"].as_str().map_or("closed".into(), |since| format!("open since {since}"))
}
