//! The table that stands for shared rows in a logical plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use parking_lot::Mutex;

use super::exec::SharedRowsExec;
use crate::planner::part::plan_part;
use crate::runtime::scan_by_plan_scan;

/// A plan's rows as a table, all of whose scans read one result.
#[derive(Debug)]
pub(crate) struct SharedRows {
    pub(crate) input: LogicalPlan,
    schema: SchemaRef,
    /// Filled by the first scan that is planned.
    first: tokio::sync::OnceCell<SharedRowsExec>,
    has_owner: Mutex<bool>,
}

impl SharedRows {
    pub(crate) fn new(input: LogicalPlan) -> Self {
        let fields = input.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Self { input, schema, first: Default::default(), has_owner: Mutex::default() }
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = || async { plan_part(session, self.input.clone()).await.map(SharedRowsExec::new) };
        let first = self.first.get_or_try_init(plan).await?;
        let is_owner = !std::mem::replace(&mut *self.has_owner.lock(), true);
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        Ok(Arc::new(first.reader(self.schema.project(&columns)?.into(), columns, is_owner)))
    }
}

impl TableProvider for SharedRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(SharedRows);
}
