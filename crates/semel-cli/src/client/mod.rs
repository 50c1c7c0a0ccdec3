//! The commands that call a running server.

mod commands;
mod failure;
mod input;
mod options;
mod output;
mod session;

use std::process::ExitCode;

use clap::{CommandFactory, Subcommand};

use self::commands::{api_keys, email, events, inbox, keys, request, status, webhooks, workspaces};
use self::failure::{Failure, Outcome};
use self::options::Options;
use self::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Show backlogs, dead letters, unknown keys and open breakers
    #[command(after_help = "Examples:\n  semel status\n  semel status --json")]
    Status(Options),
    /// Send and track email
    #[command(after_help = email::EXAMPLES)]
    Email(Group<email::Command>),
    /// Publish events to webhook endpoints
    #[command(after_help = events::EXAMPLES)]
    Events(Group<events::Command>),
    /// Manage the endpoints that events are sent to
    #[command(after_help = webhooks::EXAMPLES)]
    Webhooks(Group<webhooks::Command>),
    /// Inspect, repair and test received webhooks
    #[command(after_help = inbox::EXAMPLES)]
    Inbox(Group<inbox::Command>),
    /// Look up idempotency keys, and resolve the unknown ones
    #[command(after_help = keys::EXAMPLES)]
    Keys(Group<keys::Command>),
    /// Manage workspaces
    #[command(after_help = workspaces::EXAMPLES)]
    Workspaces(Group<workspaces::Command>),
    /// Manage API keys
    #[command(after_help = api_keys::EXAMPLES)]
    ApiKeys(Group<api_keys::Command>),
    /// Call any API, with one idempotency key over all retries
    #[command(after_help = request::EXAMPLES)]
    Request {
        #[command(flatten)]
        request: request::Arguments,
        #[command(flatten)]
        options: Options,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(semel completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    options: Options,
}

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Status(options) => within_session(options, status::run),
        Command::Email(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::Events(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::Webhooks(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::Inbox(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::Keys(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::Workspaces(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::ApiKeys(it) => within_session(it.options, async |session| it.command.run(session).await),
        Command::Request { request, options } => {
            within_session(options, async |session| request.run(session).await)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut crate::Cli::command(), "semel", &mut script);
            output::print(&script)
        }
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// One thread is enough, and more would take longer to start than a call takes.
fn within_session(options: Options, command: impl AsyncFnOnce(&Session) -> Outcome) -> Outcome {
    let session = Session::new(options)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::other(format!("could not start: {error}")))?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            // The command goes first, so that Ctrl-C still ends it while it reads standard input.
            biased;
            outcome = command(&session) => outcome,
            Ok(()) = tokio::signal::ctrl_c() => Err(session.interrupted()),
        }
    });
    // A name lookup that hangs is not waited for.
    runtime.shutdown_background();
    outcome
}
