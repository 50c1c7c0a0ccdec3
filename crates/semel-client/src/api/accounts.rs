//! `/v1/workspaces` and `/v1/api-keys`.

use http::Method;

use super::{Page, Secret, Timestamp, path};
use crate::{Call, Client};

bodies! {
    /// What to set on a workspace. A new one needs a `name`.
    WorkspaceFields {}
    optional { name: String, external_id: String, organization_id: String, allowed_senders: Vec<String>, rate_limit: String }

    /// What to set on an API key. A new one needs a `name` and one of the ids, which cannot be changed.
    ApiKeyFields {}
    optional { name: String, workspace_id: String, organization_id: String, staff_id: String, permissions: Vec<String> }
}

answers! {
    /// What messages, endpoints and idempotency keys belong to.
    Workspace { id: String, organization_id: String, name: String, external_id: Option<String>, created_at: Timestamp }

    /// A key that opens `/v1`.
    ApiKey {
        id: String, name: String,
        /// Only in the answer that creates it.
        token: Option<Secret>,
        workspace_id: Option<String>, organization_id: Option<String>, staff_id: Option<String>,
        permissions: Option<Vec<String>>, created_at: Timestamp,
    }
}

/// Accounts.
impl Client {
    /// Creates a workspace.
    pub fn create_workspace(&self, fields: &WorkspaceFields) -> Call<Workspace> {
        self.call(Method::POST, "/v1/workspaces").json(fields)
    }

    /// Lists workspaces.
    pub fn workspaces(&self) -> Call<Page<Workspace>> {
        self.call(Method::GET, "/v1/workspaces")
    }

    /// Gets a workspace by its id or external id.
    pub fn workspace(&self, id: &str) -> Call<Workspace> {
        self.call(Method::GET, &path(&["workspaces", id]))
    }

    /// Changes a workspace.
    pub fn update_workspace(&self, id: &str, fields: &WorkspaceFields) -> Call<Workspace> {
        self.call(Method::PATCH, &path(&["workspaces", id])).json(fields)
    }

    /// Deletes a workspace.
    pub fn delete_workspace(&self, id: &str) -> Call<()> {
        self.call(Method::DELETE, &path(&["workspaces", id]))
    }

    /// Creates an API key.
    pub fn create_api_key(&self, fields: &ApiKeyFields) -> Call<ApiKey> {
        self.call(Method::POST, "/v1/api-keys").json(fields)
    }

    /// Lists API keys.
    pub fn api_keys(&self) -> Call<Page<ApiKey>> {
        self.call(Method::GET, "/v1/api-keys")
    }

    /// Renames an API key, or changes its permissions.
    pub fn update_api_key(&self, id: &str, fields: &ApiKeyFields) -> Call<ApiKey> {
        self.call(Method::PATCH, &path(&["api-keys", id])).json(fields)
    }

    /// Revokes an API key.
    pub fn delete_api_key(&self, id: &str) -> Call<()> {
        self.call(Method::DELETE, &path(&["api-keys", id]))
    }
}
