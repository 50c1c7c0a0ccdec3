//! `semel demo`: the real server, beside a sample shop, in a temporary folder.

mod shop;
mod story;

use std::net::{Ipv4Addr, TcpListener};

use semel_server::config::Database;
use semel_server::{Config, Credentials, Server};

use self::shop::Shop;
use crate::say;

/// The secret that the sample provider, Semel and the sample handler share.
const WEBHOOK_SECRET: &str = "whsec_c2VtZWwtZGVtby1ub3QtYS1yZWFsLXNlY3JldA==";

pub async fn run() -> anyhow::Result<()> {
    let folder = tempfile::Builder::new().prefix("semel-demo-").tempdir()?;
    let shop = Shop::start()?;
    // A day's tolerance keeps the printed curl line working for as long as anyone will try it.
    let settings = format!(
        r#"
        listen = "127.0.0.1:{api}"

        [[gateway]]
        name     = "shop"
        listen   = "127.0.0.1:{gateway}"
        upstream = "http://{shop}"

        [[source]]
        name      = "payments"
        provider  = "standard-webhooks"
        secrets   = ["{WEBHOOK_SECRET}"]
        forward   = "http://{shop}/hooks/payments"
        tolerance = "1d"
        "#,
        api = port_or_any(8470),
        gateway = port_or_any(8471),
        shop = shop.address,
    );
    let mut config = Config::parse(&settings, "the demo's settings", &|_| None)?;
    config.database = Database(semel::Location::Sqlite(folder.path().into()));
    let server = Server::start(config, Credentials::default()).await?;
    let stop = crate::serve::stop_signal()?;

    say!("Semel is running in front of a sample shop.\n{server}");
    story::tell(&server, &shop, &folder.path().join("admin.key")).await?;
    say!("Press Ctrl-C to stop. The demo's data is then deleted.");
    stop.await;
    server.drain().await;
    Ok(folder.close()?)
}

/// The usual port, unless something else has it.
fn port_or_any(port: u16) -> u16 {
    if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() { port } else { 0 }
}
