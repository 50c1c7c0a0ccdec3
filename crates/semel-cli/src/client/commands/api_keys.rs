//! `semel api-keys`.

use semel_client::api::ApiKeyFields;

use crate::client::failure::{Failure, Outcome};
use crate::client::input::given;
use crate::client::options::Paging;
use crate::client::session::Session;

pub const EXAMPLES: &str = "Examples:
  semel api-keys create --name mailer --workspace shop --permissions email
  semel api-keys delete ak_…";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a key for a --workspace, an --organization or a --staff account, and show it this once
    #[command(mut_arg("name", |it| it.required(true)))]
    Create {
        #[command(flatten)]
        fields: Fields,
        /// The organization that it belongs to
        #[arg(long, value_name = "ID")]
        organization: Option<String>,
        /// The staff account that it belongs to
        #[arg(long, value_name = "ID")]
        staff: Option<String>,
    },
    /// List keys
    List(Paging),
    /// Rename a key, or change its permissions
    Update {
        id: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Revoke a key
    Delete { id: String },
}

#[derive(clap::Args)]
pub struct Fields {
    /// A name for people
    #[arg(long)]
    name: Option<String>,
    /// Narrow it, such as email,inbox:read
    #[arg(long, value_delimiter = ',')]
    permissions: Vec<String>,
}

impl From<Fields> for ApiKeyFields {
    fn from(Fields { name, permissions }: Fields) -> Self {
        Self { name, permissions: given(permissions), ..Self::default() }
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Outcome {
        let client = &session.client;
        match self {
            Self::Create { fields, organization: organization_id, staff: staff_id } => {
                let workspace_id = session.options.workspace.clone();
                if [&workspace_id, &organization_id, &staff_id].into_iter().flatten().count() != 1 {
                    return Err(Failure::usage(
                        "give exactly one of --workspace (or SEMEL_WORKSPACE), --organization and --staff",
                    ));
                }
                let fields = ApiKeyFields { workspace_id, organization_id, staff_id, ..fields.into() };
                session.show(client.create_api_key(&fields), &[]).await
            }
            Self::List(paging) => {
                let columns = &["id", "name", "ends_with", "workspace_id", "staff_id", "permissions"];
                session.show(paging.of(client.api_keys()), columns).await
            }
            Self::Update { id, fields } => {
                session.show(client.update_api_key(&id, &fields.into()), &[]).await
            }
            Self::Delete { id } => session.show(client.delete_api_key(&id), &[]).await,
        }
    }
}
