//! The accounts' tables.

use semel::Problem;
use semel_core::digest::Digest;
use semel_core::page::{Page, PageRequest};
use semel_core::permission::Permission;
use semel_core::{Id, Prefix, Timestamp};
use semel_store::sql::{Result, Row, Tx};
use semel_store::{Fault, params};

use super::principal::{Holder, Principal};
use crate::api::fields::RateLimit;
use crate::api::not_found;

/// What is made at the first start.
#[derive(Clone, Copy, Debug)]
pub(super) struct Firsts {
    pub organization: Id,
    pub workspace: Id,
    pub staff: Id,
}

pub(super) async fn firsts(tx: &mut Tx) -> Result<Firsts> {
    // A node that starts at the same time waits at the first insert, and then finds all three.
    let (organization, is_new) = first(tx, Kind::Organization, "Default").await?;
    if is_new {
        let workspace = Workspace {
            allowed_senders: vec!["*".into()],
            ..Workspace::new(organization, "Default".into(), tx.now())
        };
        save_workspace(tx, &workspace).await?;
    }
    let workspace = oldest_workspace(tx, organization).await?.ok_or(Fault::Damaged("first workspace"))?.id;
    Ok(Firsts { organization, workspace, staff: first(tx, Kind::Staff, "Admin").await?.0 })
}

async fn first(tx: &mut Tx, kind: Kind, name: &str) -> Result<(Id, bool)> {
    let table = kind.table();
    let insert = format!(
        "INSERT INTO {table} (id, name, created_at, is_first) VALUES ($1, $2, $3, 1) ON CONFLICT DO NOTHING"
    );
    let is_new = tx.execute(&insert, params![Id::generate(), name, tx.now()]).await? > 0;
    let row = tx.one(&format!("SELECT id FROM {table} WHERE is_first = 1"), params![]).await?;
    Ok((row.ok_or(Fault::Damaged("first account"))?.take()?, is_new))
}

/// The two kinds of account that have only a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Organization,
    Staff,
}

#[derive(Clone, Debug)]
pub(super) struct Named {
    pub id: Id,
    pub name: String,
    pub created_at: Timestamp,
}

impl Kind {
    fn table(self) -> &'static str {
        if self == Self::Staff { "semel.staff" } else { "semel.organizations" }
    }

    fn read(id: Id, mut row: Row) -> Result<Named> {
        Ok(Named { id, name: row.take()?, created_at: row.take()? })
    }

    pub(super) async fn page(self, tx: &mut Tx, request: PageRequest) -> Result<Page<Named>> {
        let query = format!("SELECT id, name, created_at FROM {} WHERE true", self.table());
        tx.page(&query, vec![params![]], request, Self::read).await
    }

    pub(super) async fn find(self, tx: &mut Tx, id: Id) -> Result<Option<Named>> {
        let row = tx
            .one(&format!("SELECT name, created_at FROM {} WHERE id = $1", self.table()), params![id])
            .await?;
        row.map(|row| Self::read(id, row)).transpose()
    }

    /// Keeps the account from being changed or deleted. Says whether it is there.
    pub(super) async fn lock(self, tx: &mut Tx, id: Id) -> Result<bool> {
        Ok(tx
            .one(&format!("SELECT id FROM {} WHERE id = $1 FOR UPDATE", self.table()), params![id])
            .await?
            .is_some())
    }

    pub(super) async fn save(self, tx: &mut Tx, account: &Named) -> Result<()> {
        let sql = format!(
            "INSERT INTO {} (id, name, created_at) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET name = $2",
            self.table()
        );
        tx.execute(&sql, params![account.id, &account.name, account.created_at]).await.map(drop)
    }

    /// With its API keys.
    pub(super) async fn delete(self, tx: &mut Tx, id: Id) -> Result<()> {
        let holder = if self == Self::Staff { "staff_id" } else { "organization_id" };
        tx.execute(&format!("DELETE FROM semel.api_keys WHERE {holder} = $1"), params![id]).await?;
        tx.execute(&format!("DELETE FROM {} WHERE id = $1", self.table()), params![id]).await.map(drop)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Workspace {
    pub id: Id,
    pub organization: Id,
    pub name: String,
    pub external_id: Option<String>,
    pub rate_limit: Option<RateLimit>,
    /// Addresses, domains or `*`, in lower case.
    pub allowed_senders: Vec<String>,
    pub created_at: Timestamp,
}

const WORKSPACES: &str = "SELECT id, organization_id, name, external_id, rate_limit, allowed_senders, created_at FROM semel.workspaces";

impl Workspace {
    pub(super) fn new(organization: Id, name: String, created_at: Timestamp) -> Self {
        Self {
            id: Id::generate(),
            organization,
            name,
            external_id: None,
            rate_limit: None,
            allowed_senders: Vec::new(),
            created_at,
        }
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        Prefix::WORKSPACE.parse(name) == Some(self.id) || self.external_id.as_deref() == Some(name)
    }

    fn read(id: Id, mut row: Row) -> Result<Self> {
        Ok(Self {
            id,
            organization: row.take()?,
            name: row.take()?,
            external_id: row.take()?,
            rate_limit: row.take::<Option<String>>()?.and_then(|text| RateLimit::parse(&text).ok()),
            allowed_senders: row.take::<String>()?.split_whitespace().map(str::to_owned).collect(),
            created_at: row.take()?,
        })
    }
}

async fn workspaces(
    tx: &mut Tx,
    condition: &str,
    params: semel_store::sql::Params<'_>,
) -> Result<Vec<Workspace>> {
    let rows = tx.all(&format!("{WORKSPACES} WHERE {condition}"), params).await?;
    rows.into_iter().map(|mut row| Workspace::read(row.take()?, row)).collect()
}

pub(super) async fn workspace(tx: &mut Tx, id: Id) -> Result<Option<Workspace>> {
    Ok(workspaces(tx, "id = $1", params![id]).await?.pop())
}

/// Keeps the workspace from being changed or deleted, and gives it as it is now.
pub(crate) async fn lock_workspace(tx: &mut Tx, id: Id) -> Result<Option<Workspace>> {
    Ok(workspaces(tx, "id = $1 FOR UPDATE", params![id]).await?.pop())
}

pub(super) async fn oldest_workspace(tx: &mut Tx, organization: Id) -> Result<Option<Workspace>> {
    Ok(workspaces(tx, "organization_id = $1 ORDER BY id LIMIT 1", params![organization]).await?.pop())
}

pub(super) async fn workspace_by_external_id(
    tx: &mut Tx,
    organization: Id,
    external_id: &str,
) -> Result<Option<Workspace>> {
    Ok(workspaces(tx, "external_id = $1 AND organization_id = $2", params![external_id, organization])
        .await?
        .pop())
}

/// The workspace that `caller` means by an id or an external id. External ids are unique within an
/// organization, so staff get the first organization's, or else the only one.
pub(super) async fn named_workspace(
    tx: &mut Tx,
    caller: &Principal,
    name: &str,
) -> Result<std::result::Result<Workspace, Problem>> {
    let name = name.trim();
    let mut found = Vec::from_iter(match Prefix::WORKSPACE.parse(name) {
        Some(id) => workspace(tx, id).await?,
        None => workspace_by_external_id(tx, caller.organization, name).await?,
    });
    if found.is_empty() && caller.is_staff() {
        found = workspaces(tx, "external_id = $1 LIMIT 2", params![name]).await?;
    }
    Ok(match found.pop().filter(|workspace| caller.manages(Some(workspace.organization))) {
        None => Err(not_found("workspace")),
        Some(_) if !found.is_empty() => {
            Err(Problem::invalid("workspace_id", "several organizations use this external id; use the id"))
        }
        Some(workspace) => Ok(workspace),
    })
}

pub(super) async fn workspace_page(
    tx: &mut Tx,
    organization: Id,
    request: PageRequest,
) -> Result<Page<Workspace>> {
    tx.page(
        &format!("{WORKSPACES} WHERE organization_id = $1"),
        vec![params![organization]],
        request,
        Workspace::read,
    )
    .await
}

pub(super) async fn save_workspace(tx: &mut Tx, workspace: &Workspace) -> Result<()> {
    let sql = "INSERT INTO semel.workspaces (id, organization_id, name, external_id, rate_limit, allowed_senders, created_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7)
               ON CONFLICT (id) DO UPDATE SET name = $3, external_id = $4, rate_limit = $5, allowed_senders = $6";
    let Workspace { id, organization, name, external_id, rate_limit, allowed_senders, created_at } =
        workspace;
    let (rate_limit, senders) = (rate_limit.as_ref().map(|limit| &limit.text), allowed_senders.join(" "));
    tx.execute(
        sql,
        params![*id, *organization, name, external_id.as_ref(), rate_limit, &senders, *created_at],
    )
    .await
    .map(drop)
}

/// With its API keys.
pub(super) async fn delete_workspace(tx: &mut Tx, id: Id) -> Result<()> {
    tx.execute("DELETE FROM semel.api_keys WHERE workspace_id = $1", params![id]).await?;
    tx.execute("DELETE FROM semel.workspaces WHERE id = $1", params![id]).await.map(drop)
}

#[derive(Clone, Debug)]
pub(super) struct ApiKey {
    pub id: Id,
    pub name: String,
    pub hint: String,
    pub holder: Holder,
    /// Nothing for a staff key.
    pub organization: Option<Id>,
    pub permissions: Option<Vec<Permission>>,
    pub created_at: Timestamp,
}

const API_KEYS: &str = "SELECT id, name, hint, organization_id, workspace_id, staff_id, permissions, created_at FROM semel.api_keys";

impl ApiKey {
    fn read(id: Id, mut row: Row) -> Result<Self> {
        let (name, hint, organization): (_, _, Option<Id>) = (row.take()?, row.take()?, row.take()?);
        let (workspace, staff): (Option<Id>, Option<Id>) = (row.take()?, row.take()?);
        let holder = staff
            .map(Holder::Staff)
            .or(workspace.map(Holder::Workspace))
            .or(organization.map(Holder::Organization));
        let permissions =
            row.take::<Option<String>>()?.map(|list| list.split_whitespace().flat_map(str::parse).collect());
        Ok(Self {
            id,
            name,
            hint,
            holder: holder.ok_or(Fault::Damaged("API key"))?,
            organization,
            permissions,
            created_at: row.take()?,
        })
    }

    /// The ids of its workspace and its staff account, of which it has one at most.
    pub(super) fn holder_ids(&self) -> (Option<Id>, Option<Id>) {
        match self.holder {
            Holder::Workspace(id) => (Some(id), None),
            Holder::Staff(id) => (None, Some(id)),
            Holder::Organization(_) => (None, None),
        }
    }

    fn permission_list(&self) -> Option<String> {
        Some(self.permissions.as_ref()?.iter().map(Permission::to_string).collect::<Vec<_>>().join(" "))
    }
}

pub(super) async fn api_key_by_digest(tx: &mut Tx, digest: &Digest) -> Result<Option<ApiKey>> {
    let row = tx.one(&format!("{API_KEYS} WHERE digest = $1"), params![digest]).await?;
    row.map(|mut row| ApiKey::read(row.take()?, row)).transpose()
}

pub(super) async fn api_key(tx: &mut Tx, id: Id) -> Result<Option<ApiKey>> {
    let row = tx.one(&format!("{API_KEYS} WHERE id = $1"), params![id]).await?;
    row.map(|mut row| ApiKey::read(row.take()?, row)).transpose()
}

/// The keys of an organization and its workspaces, or all keys.
pub(super) async fn api_key_page(
    tx: &mut Tx,
    organization: Option<Id>,
    request: PageRequest,
) -> Result<Page<ApiKey>> {
    let (condition, params) =
        organization.map_or(("true", params![]), |id| ("organization_id = $1", params![id]));
    tx.page(&format!("{API_KEYS} WHERE {condition}"), vec![params], request, ApiKey::read).await
}

pub(super) async fn insert_api_key(tx: &mut Tx, key: &ApiKey, digest: &Digest) -> Result<()> {
    let sql = "INSERT INTO semel.api_keys (id, digest, name, hint, organization_id, workspace_id, staff_id, permissions, created_at)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    let ((workspace, staff), permissions) = (key.holder_ids(), key.permission_list());
    let params = params![
        key.id,
        digest,
        &key.name,
        &key.hint,
        key.organization,
        workspace,
        staff,
        permissions.as_ref(),
        key.created_at
    ];
    tx.execute(sql, params).await.map(drop)
}

/// Writes only what was asked for, so that a concurrent rename cannot undo a narrowing.
pub(super) async fn update_api_key(tx: &mut Tx, key: &ApiKey, name: bool, permissions: bool) -> Result<()> {
    let sql = "UPDATE semel.api_keys SET name = coalesce($2, name), permissions = CASE WHEN $3 = 1 THEN $4 ELSE permissions END WHERE id = $1";
    tx.execute(sql, params![key.id, name.then_some(&key.name), permissions, key.permission_list().as_ref()])
        .await
        .map(drop)
}

pub(super) async fn delete_api_key(tx: &mut Tx, id: Id) -> Result<()> {
    tx.execute("DELETE FROM semel.api_keys WHERE id = $1", params![id]).await.map(drop)
}
