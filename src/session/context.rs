//! The methods that Serac adds to a `SessionContext`.

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{DataFrame, SessionContext};

/// Serac's methods on a [`SessionContext`] that it has been [registered](crate::register) in.
#[async_trait]
pub trait SeracContext {
    /// Runs one statement: any that [`SessionContext::sql`] runs, or one of Serac's.
    ///
    /// DDL runs at once. Anything else runs each time its result is collected.
    async fn serac_sql(&self, sql: &str) -> Result<DataFrame>;

    /// Like [`Self::serac_sql`], within `options`. OPTIMIZE and VACUUM count as DML.
    async fn serac_sql_with_options(&self, sql: &str, options: SQLOptions) -> Result<DataFrame>;

    /// Makes a folder or URL the catalog `name`, in place of any catalog of that name. Its tables
    /// are at `<location>/<schema>/<table>`, and it has the schema `public` from the start.
    fn register_warehouse(&self, name: &str, location: &str) -> Result<()>;

    /// Connects to a REST, SQL or directory catalog, with the properties that `CREATE CATALOG` takes,
    /// and makes it the catalog `name`, in place of any catalog of that name.
    async fn connect_catalog(&self, name: &str, properties: &[(&str, &str)]) -> Result<()>;
}

#[async_trait]
impl SeracContext for SessionContext {
    async fn serac_sql(&self, sql: &str) -> Result<DataFrame> {
        self.serac_sql_with_options(sql, SQLOptions::new()).await
    }

    async fn serac_sql_with_options(&self, sql: &str, options: SQLOptions) -> Result<DataFrame> {
        crate::sql::run(self, sql, options).await
    }

    fn register_warehouse(&self, name: &str, location: &str) -> Result<()> {
        crate::sql::attach_warehouse(self, name, location)
    }

    async fn connect_catalog(&self, name: &str, properties: &[(&str, &str)]) -> Result<()> {
        crate::sql::attach_catalog(self, name, &properties.iter().copied().collect()).await
    }
}
