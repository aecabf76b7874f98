//! The handle to a table, and how its builders run.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ExtensionOptions;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::macros::setup;
use crate::catalog::TableHome;
use crate::iceberg::TableVersion;
use crate::ops::Target;
use crate::planner::{iceberg_table, is_vetted, report_of, within};
use crate::runtime::SeracOptions;
use crate::runtime::or_temporary;
use crate::scan::{IcebergProvider, Vetted};
use crate::transaction::{SessionTransaction, TransactionState, in_session};

type Planner<'a> = dyn Fn(&IcebergProvider) -> Result<LogicalPlan> + Sync + 'a;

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
    pub(super) transaction: Option<Arc<TransactionState>>,
    /// These win over the session's settings.
    pub(super) branch: Option<String>,
    pub(super) writer: Option<(String, i64)>,
}

impl Table {
    pub(super) async fn open(
        context: &SessionContext,
        name: TableReference,
        transaction: Option<Arc<TransactionState>>,
    ) -> Result<Self> {
        let state = context.state();
        let name = or_temporary(&state, name);
        let (table, defaults) = (iceberg_table(&state, &name).await?, &state.config_options().catalog);
        if table.name != name.table() {
            return plan_err!("{name} names a branch; open its table, and call on_branch");
        }
        // In full, so that it means the same table when the session's default schema has changed.
        let name = name.resolve(&defaults.default_catalog, &defaults.default_schema).into();
        Ok(Self { context: context.clone(), name, home: table.home, transaction, branch: None, writer: None })
    }

    /// Passes over a temporary one of the same name.
    pub(super) async fn open_stored(context: &SessionContext, name: TableReference) -> Result<Self> {
        let defaults = context.copied_config().options().catalog.clone();
        Self::open(context, name.resolve(&defaults.default_catalog, &defaults.default_schema).into(), None).await
    }

    /// Its name, with its catalog and schema.
    pub fn name(&self) -> &TableReference {
        &self.name
    }

    /// Its own, or else the one that `BEGIN` has opened for the session.
    pub(super) fn transaction_state(&self) -> Option<Arc<TransactionState>> {
        self.transaction.clone().or_else(|| SessionTransaction::open(self.context.state_ref().read().config_options()))
    }

    /// The session, with this table's writer.
    pub(super) fn state(&self) -> Result<SessionState> {
        let mut state = self.context.state();
        let Some(options) = state.config_mut().options_mut().extensions.get_mut::<SeracOptions>() else {
            return plan_err!("the session lacks Serac's rules; call datafusion_serac::register first");
        };
        if let Some((id, version)) = &self.writer {
            if id.is_empty() {
                return plan_err!("a writer needs an id");
            }
            options.set("writer_id", id).and_then(|()| options.set("writer_version", &version.to_string()))?;
        }
        Ok(state)
    }

    pub(super) async fn version(&self) -> Result<Arc<TableVersion>> {
        let table = self.provider().await?;
        table.branch_of(&table.planned)
    }

    /// With the columns that the table now has.
    pub(super) async fn provider(&self) -> Result<IcebergProvider> {
        let version = match self.transaction_state() {
            Some(transaction) => transaction.view(&self.home).version().await?,
            None => self.home.load(None).await?,
        };
        let mut table = IcebergProvider::new(self.name.table(), Arc::clone(&self.home), version)?.just_opened();
        if let Some(branch) = &self.branch {
            table = table.on_branch(branch);
        }
        if let Some(transaction) = &self.transaction {
            table = table.seen_through(|| transaction.view(&self.home));
        }
        Ok(in_session(&table, self.context.state_ref().read().config_options()))
    }

    pub(super) async fn target(&self) -> Result<Target> {
        Target::of(&self.provider().await?, self.transaction_state()).await
    }

    pub(super) async fn statement<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self.transaction_state() {
            Some(transaction) => transaction.statement(work).await,
            None => work.await,
        }
    }

    /// The plan as this table's transaction would run it.
    pub(super) fn scoped(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match &self.transaction {
            Some(transaction) => within(plan, transaction),
            None => Ok(plan),
        }
    }

    /// Runs the operation that `plan` makes of the table, and gives its report. `source` are its rows, if it takes any.
    pub(super) async fn run<R: Send + 'static>(&self, source: Option<&LogicalPlan>, plan: &Planner<'_>) -> Result<R> {
        let state = self.state()?;
        // Expressions that are built in Rust mean what they say, but a source may have been through DataFusion's parser.
        let is_sound = source.is_none_or(|rows| is_vetted(rows, state.config_options()));
        self.statement(async { report_of(state, self.planned(is_sound, plan).await?).await }.boxed()).await
    }

    fn planned<'a>(&'a self, is_sound: bool, plan: &'a Planner) -> BoxFuture<'a, Result<LogicalPlan>> {
        Box::pin(async move {
            let table = self.provider().await?.with_vetted(if is_sound { Vetted::InStatement } else { Vetted::No });
            self.scoped(plan(&table)?)
        })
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
