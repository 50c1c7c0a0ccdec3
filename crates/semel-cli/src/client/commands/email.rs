//! `semel email`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use semel_client::Response;
use semel_client::api::{Attachment, NewEmail, Tag, Timestamp};
use semel_core::duration;

use crate::client::failure::{Failure, Outcome};
use crate::client::input::{self, given};
use crate::client::options::Paging;
use crate::client::output::{self, Columns, note};
use crate::client::session::Session;

pub const EXAMPLES: &str = "Examples:
  semel email send --from shop@example.com --to you@example.com --subject Hello --text 'It works.'
  semel email send --from shop@example.com --to you@example.com --subject Receipt \\
      --html-file receipt.html --attach receipt.pdf --idempotency-key receipt-1042 --wait
  semel email list --idempotency-key receipt-1042";

const COLUMNS: Columns = &["id", "status", "to", "subject", "created_at"];
const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a message
    #[command(after_help = EXAMPLES)]
    Send(Box<Draft>),
    /// List messages, or find the one sent with --idempotency-key
    List {
        /// Such as accepted, scheduled, deferred, delivered or bounced
        #[arg(long)]
        status: Option<String>,
        /// Only messages to this address
        #[arg(long, value_name = "ADDRESS")]
        to: Option<String>,
        /// Only messages from this address
        #[arg(long, value_name = "ADDRESS")]
        from: Option<String>,
        /// Only messages with this tag
        #[arg(long, value_name = "NAME[:VALUE]")]
        tag: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a message
    #[command(alias = "show")]
    Get { id: String },
    /// Show how a message stands for each recipient
    Recipients {
        id: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Cancel a scheduled message
    Cancel { id: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("body").required(true).multiple(true))]
pub struct Draft {
    /// `a@example.com` or `Name <a@example.com>`
    #[arg(long, value_name = "ADDRESS")]
    from: String,
    /// A recipient; repeat it for more
    #[arg(long, value_name = "ADDRESS", required = true)]
    to: Vec<String>,
    /// A recipient of a copy
    #[arg(long, value_name = "ADDRESS")]
    cc: Vec<String>,
    /// A recipient whom the others do not see
    #[arg(long, value_name = "ADDRESS")]
    bcc: Vec<String>,
    /// Where replies should go
    #[arg(long, value_name = "ADDRESS")]
    reply_to: Vec<String>,
    /// The subject line
    #[arg(long)]
    subject: String,
    /// The plain body
    #[arg(long, group = "body", allow_hyphen_values = true)]
    text: Option<String>,
    /// The plain body, from a file (- is standard input)
    #[arg(long, group = "body", value_name = "FILE", conflicts_with = "text")]
    text_file: Option<String>,
    /// The HTML body
    #[arg(long, group = "body")]
    html: Option<String>,
    /// The HTML body, from a file (- is standard input)
    #[arg(long, group = "body", value_name = "FILE", conflicts_with = "html")]
    html_file: Option<String>,
    /// A file to attach; repeat it for more
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// A label to find it by
    #[arg(long, value_name = "NAME:VALUE", value_parser = tag)]
    tag: Vec<Tag>,
    /// transactional or marketing
    #[arg(long)]
    category: Option<String>,
    /// Send it later, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    scheduled_at: Option<Timestamp>,
    /// Wait until the relay has taken or refused it, for at most this long [default: 5m]
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "5m", value_parser = duration::parse)]
    wait: Option<Duration>,
}

fn tag(text: &str) -> Result<Tag, &'static str> {
    let (name, value) = text.split_once(':').ok_or("expected NAME:VALUE")?;
    Ok(Tag { name: name.into(), value: value.into() })
}

fn body(inline: Option<String>, file: Option<String>) -> Outcome<Option<String>> {
    let Some(file) = file else { return Ok(inline) };
    let text = String::from_utf8(input::data(&format!("@{file}"))?);
    text.map(Some).map_err(|_| Failure::usage(format!("{file} is not UTF-8 text")))
}

fn attachment(path: &Path) -> Outcome<Attachment> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let content_type = mime_guess::from_path(path).first_raw().map(str::to_owned);
    Ok(Attachment { content_type, ..Attachment::new(name, &input::file(path)?) })
}

impl Draft {
    fn into_email(self) -> Outcome<NewEmail> {
        Ok(NewEmail {
            from: self.from,
            to: self.to,
            cc: given(self.cc),
            bcc: given(self.bcc),
            reply_to: given(self.reply_to),
            subject: self.subject,
            text: body(self.text, self.text_file)?,
            html: body(self.html, self.html_file)?,
            attachments: given(self.attach.iter().map(|path| attachment(path)).collect::<Outcome<_>>()?),
            tags: given(self.tag),
            category: self.category,
            scheduled_at: self.scheduled_at,
            ..NewEmail::default()
        })
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Outcome {
        let client = &session.client;
        match self {
            Self::Send(draft) => {
                let patience = draft.wait;
                let accepted = session.send(client.send_email(&draft.into_email()?)).await?;
                match patience {
                    Some(patience) => wait(session, &accepted, patience).await,
                    None => print(session, &accepted),
                }
            }
            Self::List { status, to, from, tag, paging } => {
                let key = session.options.idempotency_key.clone();
                let filters =
                    [("status", status), ("to", to), ("from", from), ("tag", tag), ("idempotency_key", key)];
                print(session, &session.send(paging.of(client.emails().filters(filters))).await?)
            }
            Self::Get { id } => print(session, &session.send(client.email(&id)).await?),
            Self::Recipients { id, paging } => {
                let columns = &["recipient", "role", "status", "bounce_code", "bounce_description"];
                session.show(paging.of(client.email_recipients(&id)), columns).await
            }
            Self::Cancel { id } => session.show(client.cancel_email(&id), &[]).await,
        }
    }
}

/// Prints a message or a list of them, and says why any is not being sent.
fn print(session: &Session, response: &Response) -> Outcome {
    let answer = output::parse(response)?;
    let mut messages = answer["data"].as_array().into_iter().flatten().chain([&answer]);
    if let Some(reason) = messages.find_map(|message| message["status_reason"].as_str()) {
        note(reason);
    }
    session.print(response, COLUMNS)
}

/// A failure here must not read as if the send had failed, or someone would send it again.
async fn wait(session: &Session, accepted: &Response, patience: Duration) -> Outcome {
    let id = output::cell(&output::parse(accepted)?["id"]);
    let advice = format!("The message was accepted. Follow it with: semel email get {id}");
    let (started, mut pause) = (Instant::now(), FIRST_POLL);
    loop {
        let latest =
            session.send(session.client.email(&id)).await.map_err(|failure| failure.advise(&advice))?;
        let message = output::parse(&latest)?;
        let outcome = match output::cell(&message["status"]).as_str() {
            "delivered" => Ok(()),
            status @ ("bounced" | "rejected" | "partial_failure" | "complained" | "canceled") => {
                Err(Failure::other(format!("the message's status is {status}"))
                    .advise(format!("See: semel email recipients {id}")))
            }
            status if message["status_reason"].is_string() || started.elapsed() >= patience => {
                Err(Failure::other(format!("the message is still {status}")).advise(&advice))
            }
            _ => {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(SLOWEST_POLL);
                continue;
            }
        };
        return outcome.and(print(session, &latest));
    }
}
