//! Turns a statement written for one row into one for a whole batch, so that a batch costs one
//! round trip. Each parameter becomes an array, and `$1` becomes that array's column `batch.c1`.
//! Every result starts with `batch.n`, the position of the row that it belongs to.

use sqlx::Arguments;
use sqlx::postgres::PgArguments;

use crate::sql::{Each, Param, Params, Result};

/// `OFFSET 0` keeps the query from being flattened into a join that the planner could reorder.
pub(super) fn query(sql: &str, width: usize) -> String {
    let sql = with_columns(sql, width, "", |column| column);
    format!("SELECT batch.n, found.* FROM {}, LATERAL ({sql} OFFSET 0) AS found", relation(width))
}

pub(super) fn statement(statement: Each<'_>, width: usize) -> String {
    let values = list(width, |column| format!("c{column}"));
    match statement {
        Each::Insert { into, on_conflict } => {
            format!("INSERT INTO {into} SELECT {values} FROM {} {on_conflict}", relation(width))
        }
        // `ON CONFLICT` would wait for an uncommitted twin and stall the batch, so the lock is tried
        // first. A stored digest takes no lock, so that duplicates do not get in each other's way.
        Each::InsertNew { into } => {
            let table = into.split_whitespace().next().unwrap_or(into);
            let (batch, lock) = (relation(width + 1), width + 1);
            format!(
                "INSERT INTO {into} SELECT {values} FROM {batch}
                 WHERE coalesce((SELECT false FROM {table} WHERE digest = batch.c2), pg_try_advisory_xact_lock(batch.c{lock}))
                 ON CONFLICT (digest) DO NOTHING RETURNING array_position($1, id)"
            )
        }
        // With a plain `=`, a plan made while the table was empty can walk a whole index and look
        // each row up in the batch. `= ANY` leaves only the other way round.
        Each::Change(sql) => {
            let (change, condition) = sql.split_once("WHERE").expect("a change for each row has a WHERE");
            let joined_by = if change.trim_start().starts_with("DELETE") { "USING" } else { "FROM" };
            let change = with_columns(change, width, "", |column| column);
            let condition =
                with_columns(condition, width, " = ", |column| format!(" = ANY (ARRAY[{column}])"));
            let condition = with_columns(&condition, width, "", |column| column);
            format!("{change} {joined_by} {} WHERE {condition} RETURNING batch.n", relation(width))
        }
    }
}

/// The batch as one array per parameter.
pub(super) fn columns(rows: &[Params<'_>]) -> Result<PgArguments> {
    macro_rules! column {
        ($index:expr, $variant:ident, $borrow:expr) => {
            Vec::from_iter(rows.iter().map(|row| match &row[$index] {
                Param::$variant(value) => value.as_ref().map($borrow),
                other => unreachable!("a batch's rows have the same types, but one has {other:?}"),
            }))
        };
    }
    let mut arguments = PgArguments::default();
    for (index, first) in rows[0].iter().enumerate() {
        match first {
            Param::Int(_) => arguments.add(column!(index, Int, |int| *int)),
            Param::Text(_) => arguments.add(column!(index, Text, |text| &**text)),
            Param::Bytes(_) => arguments.add(column!(index, Bytes, |bytes| &**bytes)),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// The advisory lock for each row's digest, which is its second column.
pub(super) fn lock_keys(rows: &[Params<'_>]) -> Vec<i64> {
    let key = |row: &Params<'_>| match &row[1] {
        Param::Bytes(Some(digest)) => lock_key(digest),
        other => unreachable!("the second column is a digest, not {other:?}"),
    };
    rows.iter().map(key).collect()
}

pub(super) fn lock_key(digest: &[u8]) -> i64 {
    digest.last_chunk().copied().map_or(0, i64::from_le_bytes)
}

fn relation(width: usize) -> String {
    let (arrays, names) =
        (list(width, |column| format!("${column}")), list(width, |column| format!("c{column}")));
    format!("unnest({arrays}) WITH ORDINALITY AS batch ({names}, n)")
}

fn list(width: usize, item: impl Fn(usize) -> String) -> String {
    (1..=width).map(item).collect::<Vec<_>>().join(", ")
}

/// Replaces each parameter that follows `before`. The highest goes first, since `$1` begins `$10`.
fn with_columns(sql: &str, width: usize, before: &str, write: impl Fn(String) -> String) -> String {
    let replace = |sql: String, n| sql.replace(&format!("{before}${n}"), &write(format!("batch.c{n}")));
    (1..=width).rev().fold(sql.to_owned(), replace)
}
