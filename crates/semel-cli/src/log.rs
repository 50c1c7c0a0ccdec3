//! The log, on standard error.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

pub fn start() {
    // Warnings come first, since a misspelt level reads as a module's name and would hide them all.
    let wanted = std::env::var("SEMEL_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let filter = EnvFilter::new(format!("warn,{}", wanted.as_deref().map_or("semel=info", str::trim)));
    let fields = debug_fn(|line, field, value| match field.name() {
        "message" => write!(line, "{value:?}"),
        // sqlx warns of a URL parameter that it does not know, such as `sslpassword`, with its value.
        "value" => write!(line, "value=(hidden)"),
        name => write!(line, "{name}={value:?}"),
    });
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .fmt_fields(fields.delimited(" "))
        .init();
}
