-- The oldest organization, its oldest workspace and the oldest staff account are made at the first
-- start and cannot be deleted: they are the defaults, and the admin key's.

CREATE TABLE organizations (
    id         BYTEA PRIMARY KEY,
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    is_first   BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX organizations_first ON organizations (is_first) WHERE is_first = 1;

CREATE TABLE staff (
    id         BYTEA PRIMARY KEY,
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    is_first   BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX staff_first ON staff (is_first) WHERE is_first = 1;

CREATE TABLE workspaces (
    id              BYTEA PRIMARY KEY,
    organization_id BYTEA NOT NULL,
    name            TEXT NOT NULL,
    external_id     TEXT,
    rate_limit      TEXT,
    allowed_senders TEXT NOT NULL, -- separated by spaces
    created_at      BIGINT NOT NULL
);
CREATE INDEX workspaces_by_organization ON workspaces (organization_id, id);
CREATE UNIQUE INDEX workspaces_by_external_id ON workspaces (external_id, organization_id);

-- A workspace's key has both ids, an organization's key one, and a staff key only staff_id.
CREATE TABLE api_keys (
    id              BYTEA PRIMARY KEY,
    digest          BYTEA NOT NULL UNIQUE,
    name            TEXT NOT NULL,
    hint            TEXT NOT NULL, -- the token's last characters
    organization_id BYTEA,
    workspace_id    BYTEA,
    staff_id        BYTEA,
    permissions     TEXT,          -- separated by spaces; null allows everything
    created_at      BIGINT NOT NULL
);
CREATE INDEX api_keys_by_organization ON api_keys (organization_id, id);
CREATE INDEX api_keys_by_workspace ON api_keys (workspace_id);
CREATE INDEX api_keys_by_staff ON api_keys (staff_id);
