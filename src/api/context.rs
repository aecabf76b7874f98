//! The methods that Serac adds to a `SessionContext`.

use datafusion::common::Result;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::future::BoxFuture;

/// Serac's methods on a [`SessionContext`] that it has been [registered](crate::register) in.
pub trait SeracContext {
    /// Runs one statement: any that [`SessionContext::sql`] runs, or one of Serac's.
    ///
    /// DDL runs at once. Anything else runs each time its result is collected.
    fn serac_sql<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<DataFrame>>;

    /// Like [`Self::serac_sql`], within `options`. OPTIMIZE and VACUUM count as DML.
    fn serac_sql_with_options<'a>(&'a self, sql: &'a str, options: SQLOptions) -> BoxFuture<'a, Result<DataFrame>>;

    /// Makes a folder or URL the catalog `name`, in place of any catalog of that name. Its tables
    /// are at `<location>/<schema>/<table>`, and it has the schema `public` from the start.
    fn register_warehouse(&self, name: &str, location: &str) -> Result<()>;

    /// Connects to a REST, SQL or directory catalog, with the properties that `CREATE CATALOG` takes,
    /// and makes it the catalog `name`, in place of any catalog of that name.
    fn connect_catalog<'a>(&'a self, name: &'a str, properties: &'a [(&str, &str)]) -> BoxFuture<'a, Result<()>>;
}

impl SeracContext for SessionContext {
    fn serac_sql<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<DataFrame>> {
        self.serac_sql_with_options(sql, SQLOptions::new())
    }

    fn serac_sql_with_options<'a>(&'a self, sql: &'a str, options: SQLOptions) -> BoxFuture<'a, Result<DataFrame>> {
        Box::pin(crate::sql::run(self, sql, options))
    }

    fn register_warehouse(&self, name: &str, location: &str) -> Result<()> {
        crate::sql::attach_warehouse(self, name, location)
    }

    fn connect_catalog<'a>(&'a self, name: &'a str, properties: &'a [(&str, &str)]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { crate::sql::attach_catalog(self, name, &properties.iter().copied().collect()).await })
    }
}
