//! The two keys that a server starts with.

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use semel::{Location, MasterKey};
use semel_store::SecretFile;

const SHORTEST_ADMIN_KEY: usize = 32;

/// The keys that were given. With SQLite, files in the data folder stand in for the others.
#[derive(Debug, Default)]
pub struct Credentials {
    /// Seals what is stored.
    pub master_key: Option<MasterKey>,
    /// Opens `/v1`.
    pub admin_key: Option<SecretString>,
}

impl Credentials {
    /// Reads `SEMEL_MASTER_KEY` and `SEMEL_ADMIN_KEY`.
    pub fn from_environment() -> anyhow::Result<Self> {
        let master_key = std::env::var("SEMEL_MASTER_KEY").ok().map(|key| key.parse()).transpose();
        let admin_key =
            std::env::var("SEMEL_ADMIN_KEY").ok().map(|key| checked_admin_key(key.trim().into())).transpose();
        Ok(Self {
            master_key: master_key.context("SEMEL_MASTER_KEY")?,
            admin_key: admin_key.context("SEMEL_ADMIN_KEY")?,
        })
    }

    /// PostgreSQL is shared, so every node must be given the same keys.
    pub(crate) fn require_for(&self, location: &Location) -> anyhow::Result<()> {
        let missing =
            [("SEMEL_MASTER_KEY", self.master_key.is_none()), ("SEMEL_ADMIN_KEY", self.admin_key.is_none())];
        let missing: Vec<_> =
            missing.into_iter().filter_map(|(name, missing)| missing.then_some(name)).collect();
        if location.folder().is_none() && !missing.is_empty() {
            bail!(
                "PostgreSQL needs {} to be set; `openssl rand -base64 32` makes a key",
                missing.join(" and ")
            );
        }
        Ok(())
    }
}

/// The file that holds the admin key unless one is given.
pub(crate) fn admin_key_file(location: &Location) -> Option<SecretFile> {
    location.folder().map(|folder| SecretFile::new(folder.join("admin.key")))
}

/// The admin key in `file`, which is made if need be.
pub(crate) fn admin_key_in(file: &SecretFile) -> anyhow::Result<SecretString> {
    if let Some(key) = file.read()? {
        return checked_admin_key(key).with_context(|| file.path().display().to_string());
    }
    let key = new_token();
    file.create(key.expose_secret())?;
    Ok(key)
}

/// Never `bk_…`: an SDK without a base URL would send such a key to Bird.
pub(crate) fn new_token() -> SecretString {
    format!("semel_{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())).into()
}

fn checked_admin_key(key: SecretString) -> anyhow::Result<SecretString> {
    let long_enough = key.expose_secret().chars().count() >= SHORTEST_ADMIN_KEY;
    ensure!(long_enough, "the admin key needs {SHORTEST_ADMIN_KEY} or more characters");
    Ok(key)
}
