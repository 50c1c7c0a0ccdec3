//! `semel keys`.

use semel_client::api::{KeptResponse, Resolution, Timestamp};
use serde_json::{Value, json};

use crate::client::failure::{Failure, Outcome};
use crate::client::input;
use crate::client::options::Paging;
use crate::client::output::{Columns, cell, note};
use crate::client::session::Session;

pub const EXAMPLES: &str = r#"Examples:
  semel keys list --key order-1042
  semel keys list --state unknown
  semel keys resolve key_… --outcome completed --status 201 --body '{"id": 1042}'
  semel keys resolve --path /search --outcome retry --dry-run"#;

const COLUMNS: Columns = &["id", "key", "state", "method", "path", "status", "resource_id", "request_id"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List keys, newest first
    List {
        /// Only the records of this key
        #[arg(long)]
        key: Option<String>,
        /// running, completed, unknown or released
        #[arg(long)]
        state: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Say what became of requests whose outcome is unknown
    #[command(after_help = EXAMPLES)]
    Resolve(Resolve),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Verdict {
    /// It had no effect: let a retry run
    Retry,
    /// It took effect: never run it again
    Completed,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("filter").multiple(true))]
pub struct Resolve {
    /// The id of one record, as `keys list` shows it
    #[arg(required_unless_present = "filter", conflicts_with = "filter")]
    id: Option<String>,
    /// What you found out
    #[arg(long)]
    outcome: Verdict,
    /// For one completed record, the status that its retries get
    #[arg(long, conflicts_with = "filter")]
    status: Option<u16>,
    /// Their body: JSON, @FILE, or @- for standard input
    #[arg(long, requires = "status", conflicts_with = "filter")]
    body: Option<String>,
    /// Every unknown key
    #[arg(long, group = "filter")]
    all: bool,
    /// The unknown records of this key
    #[arg(long, group = "filter")]
    key: Option<String>,
    /// The unknown keys with this `door`
    #[arg(long, group = "filter")]
    door: Option<String>,
    /// The unknown keys of requests to exactly this path
    #[arg(long, group = "filter")]
    path: Option<String>,
    /// The unknown keys that were claimed before this time
    #[arg(long, group = "filter", value_name = "TIME")]
    before: Option<Timestamp>,
    /// Show what the filters select, and change nothing
    #[arg(long, conflicts_with = "id")]
    dry_run: bool,
}

impl Command {
    pub async fn run(self, session: &Session) -> Outcome {
        match self {
            Self::List { key, state, paging } => {
                let filters = [("key", key.or(session.options.idempotency_key.clone())), ("state", state)];
                session.show(paging.of(session.client.keys().filters(filters)), COLUMNS).await
            }
            Self::Resolve(resolve) => resolve.run(session).await,
        }
    }
}

impl Resolve {
    fn resolution(&self) -> Outcome<Resolution> {
        let body = self.body.as_deref().map(|body| input::json("--body", body)).transpose()?;
        match (self.outcome, self.status.map(|status| KeptResponse { status, body, headers: None })) {
            (Verdict::Completed, response) => Ok(Resolution::Completed { response }),
            (Verdict::Retry, None) => Ok(Resolution::Retry),
            (Verdict::Retry, Some(_)) => Err(Failure::usage("--status goes only with --outcome completed")),
        }
    }

    fn selects(&self, record: &Value) -> bool {
        let has =
            |field, wanted: &Option<String>| wanted.as_ref().is_none_or(|wanted| record[field] == **wanted);
        let claimed_at = cell(&record["created_at"]).parse::<Timestamp>();
        has("door", &self.door)
            && has("path", &self.path)
            && self.before.is_none_or(|before| claimed_at.is_ok_and(|claimed_at| claimed_at < before))
    }

    async fn run(self, session: &Session) -> Outcome {
        let (client, resolution) = (&session.client, self.resolution()?);
        if let Some(id) = &self.id {
            return session.show(client.resolve_key(id, &resolution), &[]).await;
        }
        let unknown = || client.keys().query("state", "unknown").filters([("key", self.key.as_ref())]);
        if self.dry_run {
            return session.dry_run(unknown, |record| self.selects(record), COLUMNS).await;
        }
        let mut count = 0;
        let resolve = async |record: &Value| {
            if self.selects(record) {
                let id = cell(&record["id"]);
                session.send_step(client.resolve_key(&id, &resolution), &id).await?;
                count += 1;
                note(&format!("Resolved {id} ({count} so far)"));
            }
            Ok(())
        };
        session.each(unknown, resolve).await?;
        session.print_value(&json!({ "count": count }), &[])
    }
}
