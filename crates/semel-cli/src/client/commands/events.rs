//! `semel events`.

use crate::client::failure::Outcome;
use crate::client::input;
use crate::client::options::Paging;
use crate::client::session::Session;

pub const EXAMPLES: &str = r#"Examples:
  semel events publish invoice.paid --data '{"invoice": 1042}' --idempotency-key paid-1042
  semel events list --idempotency-key paid-1042"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send an event to the endpoints that subscribe to its type
    #[command(after_help = EXAMPLES)]
    Publish {
        /// Such as invoice.paid
        r#type: String,
        /// JSON, @FILE, or @- for standard input
        #[arg(short, long, default_value = "{}")]
        data: String,
    },
    /// List events, or find the one published with --idempotency-key
    List {
        /// Only events of this type
        #[arg(long)]
        r#type: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show an event and its deliveries
    #[command(alias = "show")]
    Get { id: String },
    /// Send one of an event's deliveries again
    Resend { event: String, delivery: String },
}

impl Command {
    pub async fn run(self, session: &Session) -> Outcome {
        let client = &session.client;
        match self {
            Self::Publish { r#type, data } => {
                session.show(client.publish(&r#type, &input::json("--data", &data)?), &[]).await
            }
            Self::List { r#type, paging } => {
                let filters =
                    [("type", r#type), ("idempotency_key", session.options.idempotency_key.clone())];
                session.show(paging.of(client.events().filters(filters)), &["id", "type", "timestamp"]).await
            }
            Self::Get { id } => {
                session
                    .show(client.event(&id), &["id", "endpoint_id", "status", "attempts", "finished_at"])
                    .await
            }
            Self::Resend { event, delivery } => session.show(client.resend(&event, &delivery), &[]).await,
        }
    }
}
