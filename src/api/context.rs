//! The methods that Serac adds to a `SessionContext`.

use std::sync::Arc;

use datafusion::common::{Result, TableReference};
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::future::BoxFuture;

use super::lifecycle::CreateTableBuilder;
use super::macros::setup;
use super::table::Table;
use super::transaction::Transaction;
use crate::catalog::{Adapter, Catalog};
use crate::planner::{attach, register_table};
use crate::storage::Storage;
use crate::transaction::SessionTransaction;

/// Serac's methods on a [`SessionContext`] that it has been [registered](crate::register) in.
pub trait SeracContext {
    /// Runs one statement: any that [`SessionContext::sql`] runs, or one of Serac's.
    ///
    /// DDL, CALL, BEGIN, COMMIT, ROLLBACK and the upkeep of a whole schema run at once. Anything else runs each time its result is collected.
    fn serac_sql<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<DataFrame>>;

    /// Like [`Self::serac_sql`], within `options`. OPTIMIZE, VACUUM and ERASE count as DML, and CALL as DML and DDL.
    fn serac_sql_with_options<'a>(&'a self, sql: &'a str, options: SQLOptions) -> BoxFuture<'a, Result<DataFrame>>;

    /// Makes a folder or URL the catalog `name`, in place of any catalog of that name. Its tables
    /// are at `<location>/<schema>/<table>`, and it has the schema `public` from the start.
    fn register_warehouse(&self, name: &str, location: &str) -> Result<()>;

    /// Connects to a REST, SQL or directory catalog, with the properties that `CREATE CATALOG` takes,
    /// and makes it the catalog `name`, in place of any catalog of that name.
    fn connect_catalog<'a>(&'a self, name: &'a str, properties: &'a [(&str, &str)]) -> BoxFuture<'a, Result<()>>;

    /// Makes a catalog of your own the catalog `name`, in place of any catalog of that name.
    fn register_serac_catalog(&self, name: &str, catalog: Arc<dyn Catalog>);

    /// Opens an Iceberg table, by its name as SQL would have it.
    fn serac_table(&self, name: impl Into<TableReference>) -> BoxFuture<'_, Result<Table>>;

    /// Creates an Iceberg table, from a schema, from rows, or from both.
    ///
    /// ```
    #[doc = setup!()]
    /// let rows = dataframe!("id" => [1, 2], "city" => ["Oslo", "Lima"])?;
    /// let customers = context.create_serac_table("customers")
    ///     .rows(rows)
    ///     .partition_by([Term::bucket(4, "id")])
    ///     .property("format-version", "3")
    ///     .await?;
    /// assert_eq!(customers.scan().await?.count().await?, 2);
    /// # Ok(()) }
    /// ```
    fn create_serac_table(&self, name: impl Into<TableReference>) -> CreateTableBuilder;

    /// Starts a transaction. Tasks that share the session may each have their own.
    fn begin(&self) -> BoxFuture<'_, Result<Transaction>>;

    /// Whether the statement `BEGIN` has opened a transaction for the whole session, which has not ended yet.
    fn is_in_transaction(&self) -> bool;

    /// Makes the table of an existing metadata file known under a name, as the procedure `register_table` does.
    fn register_serac_table<'a>(
        &'a self,
        name: impl Into<TableReference>,
        metadata_file: &'a str,
    ) -> BoxFuture<'a, Result<Table>>;

    /// Gives rows a name for [`Self::serac_sql`], as `CREATE OR REPLACE TEMPORARY VIEW` does. Nothing is stored.
    fn register_temporary_view(&self, name: &str, rows: DataFrame) -> Result<()>;

    /// Forgets a temporary view, and says whether there was one.
    fn drop_temporary_view(&self, name: &str) -> Result<bool>;
}

impl SeracContext for SessionContext {
    fn register_temporary_view(&self, name: &str, rows: DataFrame) -> Result<()> {
        crate::planner::register_temporary_view(self, name, rows.into_view(), true)
    }

    fn drop_temporary_view(&self, name: &str) -> Result<bool> {
        crate::planner::drop_temporary_view(self, name)
    }

    fn serac_sql<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<DataFrame>> {
        self.serac_sql_with_options(sql, SQLOptions::new())
    }

    fn serac_sql_with_options<'a>(&'a self, sql: &'a str, options: SQLOptions) -> BoxFuture<'a, Result<DataFrame>> {
        Box::pin(crate::sql::run(self, sql, options))
    }

    fn register_warehouse(&self, name: &str, location: &str) -> Result<()> {
        crate::planner::attach_warehouse(self, name, location)
    }

    fn connect_catalog<'a>(&'a self, name: &'a str, properties: &'a [(&str, &str)]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { crate::planner::attach_catalog(self, name, &properties.iter().copied().collect()).await })
    }

    fn register_serac_catalog(&self, name: &str, catalog: Arc<dyn Catalog>) {
        attach(self, name, Arc::new(Adapter::new(catalog, Storage::of(&self.runtime_env()))));
    }

    fn serac_table(&self, name: impl Into<TableReference>) -> BoxFuture<'_, Result<Table>> {
        Box::pin(Table::open(self, name.into(), None))
    }

    fn create_serac_table(&self, name: impl Into<TableReference>) -> CreateTableBuilder {
        CreateTableBuilder::new(self, name.into())
    }

    fn begin(&self) -> BoxFuture<'_, Result<Transaction>> {
        Box::pin(std::future::ready(Ok(Transaction::begin(self))))
    }

    fn is_in_transaction(&self) -> bool {
        SessionTransaction::open(self.state_ref().read().config_options()).is_some()
    }

    fn register_serac_table<'a>(
        &'a self,
        name: impl Into<TableReference>,
        metadata_file: &'a str,
    ) -> BoxFuture<'a, Result<Table>> {
        let name = name.into();
        Box::pin(async move {
            register_table(&self.state(), &name, metadata_file).await?;
            Table::open_stored(self, name).await
        })
    }
}
