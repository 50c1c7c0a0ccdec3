//! A database that one test has to itself.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use url::Url;

use crate::Relay;

/// Which engine a test runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// A temporary folder.
    Sqlite,
    /// A new database on the server that `SEMEL_TEST_POSTGRES` names.
    Postgres,
}

/// An empty database, which is removed on drop.
#[derive(Debug)]
pub struct Database {
    folder: TempDir,
    postgres: Option<Url>,
}

fn server_url() -> Url {
    let url = std::env::var("SEMEL_TEST_POSTGRES").expect("SEMEL_TEST_POSTGRES must hold a PostgreSQL URL");
    url.trim().parse().expect("SEMEL_TEST_POSTGRES is not a URL")
}

async fn on_server(url: &Url, sql: &str) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url.as_str()).await?;
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
    connection.close().await
}

impl Database {
    /// Makes one.
    pub async fn new(engine: Engine) -> Self {
        let mut postgres = (engine == Engine::Postgres).then(server_url);
        if let Some(url) = &mut postgres {
            let name = format!("semel_test_{}", uuid::Uuid::new_v4().simple());
            on_server(url, &format!("CREATE DATABASE {name}")).await.unwrap();
            url.set_path(&name);
        }
        Self { folder: tempfile::tempdir().unwrap(), postgres }
    }

    /// The data folder on SQLite, and a scratch folder on either engine.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The URL, on PostgreSQL.
    pub fn url(&self) -> Option<&str> {
        self.postgres.as_ref().map(Url::as_str)
    }

    /// The value for the `database` setting.
    pub fn setting(&self) -> String {
        self.url().map_or_else(|| self.folder().display().to_string(), str::to_owned)
    }

    /// A relay to the PostgreSQL server, and this database's URL through it.
    pub async fn relayed(&self) -> (Relay, String) {
        let mut url = self.postgres.clone().expect("only PostgreSQL is reached over a connection");
        let relay = Relay::start(url.socket_addrs(|| Some(5432)).unwrap()[0]).await;
        url.set_ip_host(relay.address().ip())
            .and_then(|()| url.set_port(Some(relay.address().port())))
            .unwrap();
        (relay, url.into())
    }

    /// Runs statements from outside Semel. Tables are written `semel.name` on either engine.
    pub async fn execute(&self, sql: &str) {
        match &self.postgres {
            Some(url) => on_server(url, sql).await.unwrap(),
            None => self.sqlite().execute_batch(&sql.replace("semel.", "")).unwrap(),
        }
    }

    /// The one integer that a query gives.
    pub async fn number(&self, sql: &str) -> i64 {
        let Some(url) = self.url() else {
            return self.sqlite().query_row(&sql.replace("semel.", ""), [], |row| row.get(0)).unwrap();
        };
        let mut connection = PgConnection::connect(url).await.unwrap();
        let number = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        number
    }

    /// The number of rows in one of Semel's tables.
    pub async fn rows(&self, table: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM semel.{table}")).await
    }

    /// Makes every `change` (`INSERT`, `UPDATE` or `DELETE`) of a table fail, until it is repaired.
    pub async fn break_table(&self, table: &str, change: &str) {
        let trigger = format!("CREATE TRIGGER broken_{table} BEFORE {change} ON semel.{table} FOR EACH ROW");
        let sql = match self.postgres {
            None => format!("{trigger} BEGIN SELECT RAISE(ABORT, 'broken on purpose'); END"),
            Some(_) => format!(
                "CREATE OR REPLACE FUNCTION public.fail() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'broken on purpose'; END $$; {trigger} EXECUTE FUNCTION public.fail()"
            ),
        };
        self.execute(&sql).await;
    }

    /// Undoes [`break_table`](Self::break_table).
    pub async fn repair_table(&self, table: &str) {
        let on = if self.postgres.is_some() { format!("ON semel.{table}") } else { String::new() };
        self.execute(&format!("DROP TRIGGER broken_{table} {on}")).await;
    }

    /// A connection to the SQLite file, as another process would have.
    pub fn sqlite(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.folder().join("semel.db")).unwrap();
        connection.busy_timeout(crate::DEADLINE).unwrap();
        connection
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Some(url) = &self.postgres else { return };
        let sql = format!("DROP DATABASE {} WITH (FORCE)", url.path().trim_start_matches('/'));
        // A drop cannot await, and the test's own runtime cannot be blocked on from inside.
        let removal = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(on_server(&server_url(), &sql))
        });
        if let Ok(Err(error)) = removal.join() {
            eprintln!("could not remove the test's database: {error}");
        }
    }
}
