//! Statements with text parameters, on SQLite or PostgreSQL.

use std::fmt;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result};
use percent_encoding::percent_decode_str;
use sqlx::any::{AnyArguments, AnyPoolOptions, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Row};
use tokio::runtime::Handle;

use super::address::driver_url;
use crate::runtime::{ErrorKind, network_runtime};
use crate::storage::Properties;

const MOST_CONNECTIONS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const SQLITE_BUSY: &str = "5";
/// Serialization failure and deadlock.
const POSTGRES_BUSY: [&str; 2] = ["40001", "40P01"];
/// The classes of connection failures and shutdowns, which may follow a commit.
const POSTGRES_INTERRUPTED: [&str; 2] = ["08", "57"];

pub(super) struct Database {
    /// Without user or password.
    pub(super) address: String,
    pool: AnyPool,
    network: Handle,
    secrets: Properties,
}

pub(super) enum Failure {
    Duplicate,
    Busy,
    /// The statement had no effect.
    Refused(String),
    /// It may have had.
    Interrupted(String),
}

impl Database {
    pub(super) async fn connect(uri: &str, properties: &Properties) -> Result<Self> {
        let (url, address) = driver_url(uri, properties)?;
        let in_query = url.query_pairs().filter(|(key, _)| key == "password").map(|(_, password)| password);
        let passwords = in_query.chain(url.password().map(|text| percent_decode_str(text).decode_utf8_lossy()));
        let secrets: Properties = passwords.zip(0..).map(|(value, at)| (format!("password{at}"), value)).collect();
        sqlx::any::install_default_drivers();
        let network = network_runtime()?;
        let connect = network.spawn(async move {
            // A pool would try again until its time is up, and then not say why.
            AnyConnection::connect(url.as_str()).await?.close().await?;
            AnyPoolOptions::new()
                .max_connections(MOST_CONNECTIONS)
                .acquire_timeout(LONGEST_WAIT)
                .connect_lazy(url.as_str())
        });
        let pool = match tokio::time::timeout(LONGEST_WAIT, connect).await {
            Ok(Ok(connected)) => connected.map_err(|error| secrets.redact(&error.to_string())),
            _ => Err("it does not answer".into()),
        };
        let pool = pool.map_err(|cause| {
            ErrorKind::Unavailable.error(format!("cannot connect to the catalog at {address}: {cause}"))
        })?;
        Ok(Self { address, pool, network, secrets })
    }

    /// The values of a query's one column that are not NULL.
    pub(super) async fn rows(&self, sql: impl Into<String>, values: &[&str]) -> Result<Vec<String>, Failure> {
        Ok(self.whole_rows(sql, values).await?.concat())
    }

    /// The rows that have no NULL.
    pub(super) async fn whole_rows(
        &self,
        sql: impl Into<String>,
        values: &[&str],
    ) -> Result<Vec<Vec<String>>, Failure> {
        let (query, pool) = (bound(sql.into(), values), self.pool.clone());
        self.run(async move {
            let whole = |row: &AnyRow| {
                (0..row.len()).map(|at| row.try_get::<Option<String>, _>(at)).collect::<sqlx::Result<Option<_>>>()
            };
            query.fetch_all(&pool).await?.iter().filter_map(|row| whole(row).transpose()).collect()
        })
        .await
    }

    /// Runs statements in one transaction, which is committed only if each changes a row. Says whether it was.
    pub(super) async fn change_each(&self, statements: Vec<(String, Vec<&str>)>) -> Result<bool, Failure> {
        let queries: Vec<_> = statements.into_iter().map(|(sql, values)| bound(sql, &values)).collect();
        let pool = self.pool.clone();
        self.run(async move {
            let mut transaction = pool.begin().await?;
            for query in queries {
                if query.execute(&mut *transaction).await?.rows_affected() == 0 {
                    return transaction.rollback().await.map(|()| false);
                }
            }
            transaction.commit().await.map(|()| true)
        })
        .await
    }

    /// Returns the number of rows that were changed.
    pub(super) async fn execute(&self, sql: impl Into<String>, values: &[&str]) -> Result<u64, Failure> {
        let (query, pool) = (bound(sql.into(), values), self.pool.clone());
        self.run(async move { Ok(query.execute(&pool).await?.rows_affected()) }).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = sqlx::Result<T>> + Send + 'static,
    ) -> Result<T, Failure> {
        let describe = |error: &dyn fmt::Display| {
            format!("the catalog at {} failed: {}", self.address, self.secrets.redact(&error.to_string()))
        };
        let outcome = self.network.spawn(work).await.map_err(|error| Failure::Interrupted(describe(&error)))?;
        outcome.map_err(|error| {
            let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
            match &error {
                sqlx::Error::Database(cause) if cause.is_unique_violation() => Failure::Duplicate,
                _ if code == SQLITE_BUSY || POSTGRES_BUSY.contains(&&*code) => Failure::Busy,
                _ if POSTGRES_INTERRUPTED.iter().any(|class| code.starts_with(class)) => {
                    Failure::Interrupted(describe(&error))
                }
                sqlx::Error::Database(_) | sqlx::Error::PoolTimedOut => Failure::Refused(describe(&error)),
                _ => Failure::Interrupted(describe(&error)),
            }
        })
    }
}

/// Callers build `sql` from constants alone.
fn bound(sql: String, values: &[&str]) -> Query<'static, Any, AnyArguments> {
    values.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| query.bind(value.to_string()))
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Duplicate => ErrorKind::AlreadyExists.error("the catalog already has that name"),
            Failure::Busy => ErrorKind::Unavailable.error("the catalog's database is busy; try again"),
            Failure::Refused(message) => ErrorKind::Other.error(message),
            Failure::Interrupted(message) => ErrorKind::Unavailable.error(message),
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.address)
    }
}
