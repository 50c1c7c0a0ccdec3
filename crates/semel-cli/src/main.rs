//! The `semel` command.

mod demo;
mod log;
mod serve;
mod signals;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use semel_server::config::ConfigError;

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
    log::start();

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
