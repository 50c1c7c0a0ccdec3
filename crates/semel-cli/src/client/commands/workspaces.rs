//! `semel workspaces`.

use semel_client::api::WorkspaceFields;

use crate::client::failure::Outcome;
use crate::client::input::given;
use crate::client::options::Paging;
use crate::client::session::Session;

pub const EXAMPLES: &str = "Examples:
  semel workspaces create --name Shop --external-id shop --allowed-senders example.com
  semel workspaces update shop --rate-limit 100/s";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a workspace
    #[command(mut_arg("name", |it| it.required(true)))]
    Create {
        #[command(flatten)]
        fields: Fields,
        /// For staff [default: the first organization]
        #[arg(long, value_name = "ID")]
        organization: Option<String>,
    },
    /// List workspaces
    List {
        /// Only those of this organization
        #[arg(long, value_name = "ID")]
        organization: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a workspace
    #[command(alias = "show")]
    Get { id: String },
    /// Change a workspace
    Update {
        id: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Delete a workspace
    Delete { id: String },
}

#[derive(clap::Args)]
pub struct Fields {
    /// A name for people
    #[arg(long)]
    name: Option<String>,
    /// Your own id for it, which works wherever its id does
    #[arg(long, value_name = "ID")]
    external_id: Option<String>,
    /// The addresses and domains that it may send from, with commas between them, or '*'
    #[arg(long, value_name = "SENDERS", value_delimiter = ',')]
    allowed_senders: Vec<String>,
    /// The most requests, such as 100/s
    #[arg(long, value_name = "RATE")]
    rate_limit: Option<String>,
}

impl From<Fields> for WorkspaceFields {
    fn from(Fields { name, external_id, allowed_senders, rate_limit }: Fields) -> Self {
        Self { name, external_id, allowed_senders: given(allowed_senders), rate_limit, organization_id: None }
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Outcome {
        let client = &session.client;
        match self {
            Self::Create { fields, organization } => {
                let fields = WorkspaceFields { organization_id: organization, ..fields.into() };
                session.show(client.create_workspace(&fields), &[]).await
            }
            Self::List { organization, paging } => {
                let list = paging.of(client.workspaces().filters([("organization_id", organization)]));
                session.show(list, &["id", "name", "external_id", "allowed_senders", "rate_limit"]).await
            }
            Self::Get { id } => session.show(client.workspace(&id), &[]).await,
            Self::Update { id, fields } => {
                session.show(client.update_workspace(&id, &fields.into()), &[]).await
            }
            Self::Delete { id } => session.show(client.delete_workspace(&id), &[]).await,
        }
    }
}
