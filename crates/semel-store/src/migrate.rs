//! Bringing a database's schema up to date.

use crate::sql::Tx;
use crate::{OpenError, params};

/// A database's format is the number of these that it has had. A released one is never edited.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_kernel.sql")];

/// Applies the migrations that are missing. The transaction must be one for setting up.
pub(crate) async fn run(tx: &mut Tx) -> Result<(), OpenError> {
    let known = MIGRATIONS.len() as i64;
    let found = tx.one("SELECT version FROM semel.format", params![]).await?;
    let found: i64 = found.map_or(Ok(0), |mut row| row.take())?;
    if found > known {
        return Err(OpenError::NewerFormat { found, known });
    }
    for migration in MIGRATIONS.iter().skip(found as usize) {
        tx.change_schema(migration).await?;
    }
    if found < known {
        tx.execute("DELETE FROM semel.format", params![]).await?;
        tx.execute("INSERT INTO semel.format VALUES ($1)", params![known]).await?;
    }
    Ok(())
}
