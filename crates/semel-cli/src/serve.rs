//! `semel serve`.

use std::future::Future;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use semel_server::config::{Address, HttpUrl};
use semel_server::{Config, Credentials, Server};

use crate::say;

const DEFAULT_FILE: &str = "semel.toml";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  semel serve --upstream http://127.0.0.1:3000
  semel serve --config semel.toml --database postgres://semel@db/semel")]
pub struct Arguments {
    /// The settings [default: ./semel.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A folder for SQLite, or a postgres:// URL [default: semel-data]
    // Parsed by hand, since clap would show a bad value and its password.
    #[arg(long, value_name = "DIR|URL", env = "SEMEL_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Where /v1 and /in are served [default: 127.0.0.1:8470]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
    /// Put a gateway on 127.0.0.1:8471 in front of this API
    #[arg(long, value_name = "URL")]
    upstream: Option<HttpUrl>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let default_file = Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists());
    let mut config =
        arguments.config.as_deref().or(default_file).map_or(Ok(Config::default()), Config::load)?;
    if let Some(database) = arguments.database {
        config.database =
            database.parse().map_err(|error| anyhow!("--database or SEMEL_DATABASE: {error}"))?;
    }
    config.listen = arguments.listen.unwrap_or(config.listen);
    if let Some(upstream) = arguments.upstream {
        config.add_gateway(upstream)?;
    }
    allow_many_connections();

    let server = Server::start(config, Credentials::from_environment()?).await?;
    let stop = stop_signal()?;
    say!("Semel {}\n{server}Ready.", env!("CARGO_PKG_VERSION"));
    stop.await;
    tracing::info!("draining");
    // A second signal means "now".
    tokio::select! {
        () = server.drain() => {}
        () = stop_signal()? => {}
    }
    Ok(())
}

/// SIGTERM or Ctrl-C, from the moment of this call.
#[cfg(unix)]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Ctrl-C, from the moment of this call.
#[cfg(windows)]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

/// Many systems start a process with room for only 1,024 open files.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
            tracing::debug!(%error, "could not raise the limit on open files");
        }
    }
}
