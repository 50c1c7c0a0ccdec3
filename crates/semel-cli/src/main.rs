//! The `semel` command.

mod demo;
mod serve;
mod signals;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use semel_server::config::ConfigError;
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Exactly-once acceptance at the edges of a service.
#[derive(Parser)]
#[command(name = "semel", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Arguments),
    /// Watch a lost answer replayed and a duplicate webhook absorbed, then try it yourself
    Demo,
}

/// Prints to standard output. A server must not die because whoever read that has gone.
#[macro_export]
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _closed = writeln!(std::io::stdout(), $($argument)*);
    }};
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // Warnings come first, since a misspelt level reads as a module's name and would hide them all.
    let wanted = std::env::var("SEMEL_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let filter = EnvFilter::new(format!("warn,{}", wanted.as_deref().map_or("semel=info", str::trim)));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    logs.with_ansi(std::io::stderr().is_terminal()).with_target(false).init();

    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = match command {
            Command::Serve(arguments) => runtime.block_on(serve::run(arguments)),
            Command::Demo => runtime.block_on(demo::run()),
        };
        // What has not finished within `drain` is not waited for.
        runtime.shutdown_background();
        result
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("semel: {}", semel_core::error::chain(error.as_ref()));
            ExitCode::from(if error.is::<ConfigError>() || error.is::<serve::BadFlag>() { 2 } else { 1 })
        }
    }
}
