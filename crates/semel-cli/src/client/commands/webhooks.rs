//! `semel webhooks`.

use semel_client::api::{EndpointFields, ReplayWindow, Timestamp};

use crate::client::failure::{Failure, Outcome};
use crate::client::input::given;
use crate::client::options::Paging;
use crate::client::output::{self, note};
use crate::client::session::Session;

pub const EXAMPLES: &str = "Examples:
  semel webhooks create --url https://example.com/hooks --events invoice.paid,email.bounced
  semel webhooks attempts whk_…
  semel webhooks replay whk_… --since 2030-01-31T00:00:00Z";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create an endpoint, and show its secret this once
    #[command(mut_arg("url", |it| it.required(true)), mut_arg("events", |it| it.required(true)))]
    Create(Fields),
    /// List endpoints
    List(Paging),
    /// Show an endpoint
    #[command(alias = "show")]
    Get { id: String },
    /// Change an endpoint
    Update {
        id: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Hold an endpoint's events
    Pause { id: String },
    /// Send what was held, and carry on
    Resume { id: String },
    /// Delete an endpoint
    Delete { id: String },
    /// Make a new secret; the old one signs too for 24 hours
    RotateSecret { id: String },
    /// Send a test event, and fail if it is not acknowledged
    Test {
        id: String,
        /// [default: the first type that it subscribes to]
        #[arg(long, value_name = "TYPE")]
        event_type: Option<String>,
    },
    /// List the latest requests to an endpoint
    Attempts {
        id: String,
        /// How many to show, up to 100 [default: 50]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        /// Only those before this time
        #[arg(long, value_name = "TIME")]
        before: Option<Timestamp>,
    },
    /// Send failed deliveries again, with their old ids
    Replay {
        id: String,
        /// [default: 24 hours ago]
        #[arg(long, value_name = "TIME")]
        since: Option<Timestamp>,
        /// [default: now]
        #[arg(long, value_name = "TIME")]
        until: Option<Timestamp>,
    },
}

#[derive(clap::Args)]
pub struct Fields {
    /// Where events are posted
    #[arg(long)]
    url: Option<String>,
    /// The event types, with commas between them, or '*'
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    events: Vec<String>,
    /// A note for people
    #[arg(long)]
    description: Option<String>,
    /// The most requests, such as 10/s
    #[arg(long, value_name = "RATE")]
    rate_limit: Option<String>,
}

impl From<Fields> for EndpointFields {
    fn from(Fields { url, events, description, rate_limit }: Fields) -> Self {
        Self { url, events: given(events), description, rate_limit, status: None }
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Outcome {
        let client = &session.client;
        let status =
            |status: &str| EndpointFields { status: Some(status.into()), ..EndpointFields::default() };
        match self {
            Self::Create(fields) => session.show(client.create_webhook(&fields.into()), &[]).await,
            Self::List(paging) => {
                session.show(paging.of(client.webhooks()), &["id", "status", "url", "events"]).await
            }
            Self::Get { id } => session.show(client.webhook(&id), &[]).await,
            Self::Update { id, fields } => {
                session.show(client.update_webhook(&id, &fields.into()), &[]).await
            }
            Self::Pause { id } => session.show(client.update_webhook(&id, &status("paused")), &[]).await,
            Self::Resume { id } => session.show(client.update_webhook(&id, &status("active")), &[]).await,
            Self::Delete { id } => session.show(client.delete_webhook(&id), &[]).await,
            Self::RotateSecret { id } => session.show(client.rotate_webhook_secret(&id), &[]).await,
            Self::Test { id, event_type } => {
                let trial = session.send(client.test_webhook(&id, event_type.as_deref())).await?;
                let delivered = output::parse(&trial)?["status"] == "delivered";
                let verdict = delivered
                    .then_some(())
                    .ok_or_else(|| Failure::other("the endpoint did not acknowledge the test"));
                verdict.and(session.print(&trial, &[]))
            }
            Self::Attempts { id, limit, before } => {
                let attempts =
                    client.webhook_attempts(&id).filters([("limit", limit)]).filters([("before", before)]);
                session
                    .show(
                        attempts,
                        &["attempted_at", "event_id", "event_type", "status", "response_status_code"],
                    )
                    .await
            }
            Self::Replay { id, since, until } => {
                let replayed =
                    session.send(client.replay_webhook(&id, &ReplayWindow { since, until })).await?;
                if output::parse(&replayed)?["has_more"] == true {
                    note("There are more failed deliveries: run this again, with a new key.");
                }
                session.print(&replayed, &[])
            }
        }
    }
}
