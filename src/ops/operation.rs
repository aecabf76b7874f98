//! What every operation has in common.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

use super::one_shot::counts_schema;
use super::report::WriteReport;
use crate::catalog::{TableHome, or_conflict};
use crate::iceberg::{Alteration, Predicate, TableVersion};
use crate::scan::{IcebergProvider, ReadLog};
use crate::transaction::{Committer, TransactionState};

/// An operation as a statement describes it. It displays as the options that its node shows, each after a comma.
pub(crate) trait Operation: fmt::Debug + fmt::Display + Send + Sync {
    /// That of its node in a logical plan.
    fn name(&self) -> &'static str;

    fn result_schema(&self) -> SchemaRef {
        counts_schema(&["count"])
    }

    fn only_adds_rows(&self) -> bool {
        false
    }

    /// `rows` are those that it writes or changes, if it takes any.
    fn plan(
        &self,
        target: Target,
        rows: Arc<dyn ExecutionPlan>,
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>>;
}

/// The table of one execution of an operation.
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) home: Arc<dyn TableHome>,
    pub(crate) table: Arc<TableVersion>,
    /// The files that the operation is confined to.
    pub(crate) files: Predicate,
    pub(crate) reads: Arc<ReadLog>,
    /// What `table` already shows, and must be committed with the rows.
    pub(crate) evolution: Vec<Alteration>,
    pub(crate) transaction: Option<Arc<TransactionState>>,
    pub(crate) rerun: Option<Rerun>,
}

/// Plans the statement anew within a transaction, and runs it. It gives `None` if it no longer fits the table.
pub(crate) type Rerun =
    Box<dyn Fn(Arc<TransactionState>) -> BoxFuture<'static, Result<Option<WriteReport>>> + Send + Sync>;

impl Target {
    /// `provider` sees the table as `transaction` does.
    pub(crate) async fn of(provider: &IcebergProvider, transaction: Option<Arc<TransactionState>>) -> Result<Self> {
        Self::at(provider.current().await?, provider, transaction)
    }

    /// For a version that `provider` gave.
    pub(crate) fn at(
        table: Arc<TableVersion>,
        provider: &IcebergProvider,
        transaction: Option<Arc<TransactionState>>,
    ) -> Result<Self> {
        provider.home.check_owns(&table)?;
        table.metadata.check_writable()?;
        transaction.iter().try_for_each(|transaction| transaction.choose_written(&provider.home))?;
        Ok(Self {
            name: provider.name.clone(),
            home: Arc::clone(&provider.home),
            evolution: provider.evolution(&table)?,
            table,
            files: Predicate::TRUE,
            reads: provider.reads(),
            transaction,
            rerun: None,
        })
    }

    /// If the work fails or is dropped, so does its transaction.
    pub(super) async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.transaction {
            Some(transaction) => transaction.watch(work).await,
            None => work.await,
        }
    }

    pub(super) fn committer(&self, context: &TaskContext) -> Committer {
        Committer::new(&self.home, self.transaction.clone(), context)
    }

    /// A failure before the commit is a conflict if VACUUM has taken the version that was being read.
    pub(super) async fn or_conflict<T>(&self, outcome: Result<T>) -> Result<T> {
        or_conflict(self.home.as_ref(), &self.table, outcome).await
    }
}
