//! The handle to a table, and how its builders run.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use tokio::sync::Mutex;

use super::macros::setup;
use crate::catalog::TableHome;
use crate::iceberg::TableVersion;
use crate::ops::ReportSlot;
use crate::planner::{iceberg_table, is_vetted, within};
use crate::runtime::SeracOptions;
use crate::scan::{IcebergProvider, Vetted};
use crate::transaction::TransactionState;

/// An Iceberg table in a session, from [`SeracContext::serac_table`](crate::SeracContext::serac_table).
///
/// It is cheap to clone and to share between tasks, and always means the table as it now is. A method that changes
/// the table gives a builder, which does nothing until it is awaited. Each such change is one commit, and does what
/// the SQL statement of its name does. A table from [`Transaction::table`](crate::Transaction::table) commits with its
/// transaction.
///
/// ```
#[doc = setup!()]
/// let orders: Table = context.serac_table("orders").await?;
/// orders.update().set("price", col("price") * lit(2)).filter(col("id").eq(lit(9))).await?;
/// let dear = orders.scan().await?.filter(col("price").gt(lit(10)))?;
/// assert_eq!(dear.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Table {
    pub(super) context: SessionContext,
    pub(super) name: TableReference,
    home: Arc<dyn TableHome>,
    pub(super) transaction: Option<Arc<OpenTransaction>>,
}

/// What the tables of one transaction share.
#[derive(Debug, Default)]
pub(super) struct OpenTransaction {
    pub(super) state: Arc<TransactionState>,
    /// Each statement holds the lock, so they run one at a time.
    has_failed: Mutex<bool>,
}

impl OpenTransaction {
    /// A statement that fails or is dropped leaves the transaction fit only for a rollback.
    pub(super) async fn statement<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut has_failed = self.has_failed.lock().await;
        if std::mem::replace(&mut *has_failed, true) {
            return plan_err!("a statement of this transaction has failed, so it can only be rolled back");
        }
        work.await.inspect(|_| *has_failed = false)
    }
}

impl Table {
    pub(super) async fn open(
        context: &SessionContext,
        name: TableReference,
        transaction: Option<Arc<OpenTransaction>>,
    ) -> Result<Self> {
        let state = context.state();
        let (home, defaults) = (iceberg_table(&state, &name).await?.home, &state.config_options().catalog);
        // In full, so that it means the same table when the session's default schema has changed.
        let name = name.resolve(&defaults.default_catalog, &defaults.default_schema).into();
        Ok(Self { context: context.clone(), name, home, transaction })
    }

    /// Its name, with its catalog and schema.
    pub fn name(&self) -> &TableReference {
        &self.name
    }

    pub(super) fn transaction_state(&self) -> Option<Arc<TransactionState>> {
        self.transaction.as_ref().map(|open| Arc::clone(&open.state))
    }

    pub(super) async fn version(&self) -> Result<Arc<TableVersion>> {
        match self.transaction_state() {
            Some(transaction) => transaction.view(&self.home).version().await,
            None => self.home.load(None).await,
        }
    }

    /// With the columns that the table now has.
    pub(super) async fn provider(&self) -> Result<IcebergProvider> {
        IcebergProvider::new(self.name.table(), Arc::clone(&self.home), self.version().await?)
    }

    pub(super) async fn statement<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.transaction {
            Some(open) => open.statement(work).await,
            None => work.await,
        }
    }

    /// The plan as this table's transaction would run it.
    pub(super) fn scoped(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match self.transaction_state() {
            Some(transaction) => within(plan, &transaction),
            None => Ok(plan),
        }
    }

    /// Runs the operation that `plan` makes of the table, and gives its report. `source` are its rows, if it takes any.
    pub(super) async fn run<R: Send + 'static>(
        &self,
        source: Option<&LogicalPlan>,
        plan: &(dyn Fn(&IcebergProvider) -> Result<LogicalPlan> + Sync),
    ) -> Result<R> {
        let mut state = self.context.state();
        let report = ReportSlot::add_to(state.config_mut());
        self.statement(self.execute(state, source, plan).boxed()).await?;
        report.take()
    }

    async fn execute(
        &self,
        state: SessionState,
        source: Option<&LogicalPlan>,
        plan: &(dyn Fn(&IcebergProvider) -> Result<LogicalPlan> + Sync),
    ) -> Result<()> {
        if state.config_options().extensions.get::<SeracOptions>().is_none() {
            return plan_err!("the session lacks Serac's rules; call datafusion_serac::register first");
        }
        // Expressions that are built in Rust mean what they say, but a source may have been through DataFusion's parser.
        let is_sound = source.is_none_or(|rows| is_vetted(rows, state.config_options()));
        let table = self.provider().await?.with_vetted(if is_sound { Vetted::InStatement } else { Vetted::No });
        let physical = state.create_physical_plan(&self.scoped(plan(&table)?)?).await?;
        collect(physical, state.task_ctx()).await.map(drop)
    }

    pub(super) fn scan_of(&self, table: &IcebergProvider) -> Result<LogicalPlanBuilder> {
        LogicalPlanBuilder::scan(self.name.clone(), provider_as_source(Arc::new(table.clone())), None)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Table").field("name", &self.name).finish_non_exhaustive()
    }
}
