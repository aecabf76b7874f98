//! The shape of the table functions whose few rows are computed when they are scanned.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

use super::file_report::{Row, schema_of, to_batch};
use super::source::state_of;
use crate::runtime::scan_by_plan_scan;

type Compute = for<'a> fn(&'a SessionState, &'a [String]) -> BoxFuture<'a, Result<Vec<Row>>>;

pub(super) struct Computed {
    schema: SchemaRef,
    arguments: Vec<String>,
    compute: Compute,
}

impl Computed {
    pub(super) fn table(
        columns: &[(&str, DataType)],
        arguments: Vec<String>,
        compute: Compute,
    ) -> Arc<dyn TableProvider> {
        Arc::new(Self { schema: schema_of(columns), arguments, compute })
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let batch = to_batch(self.schema(), &(self.compute)(state_of(session)?, &self.arguments).await?)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema(), projection.cloned())?)
    }
}

impl TableProvider for Computed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(Computed);
}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Computed").field(&self.arguments).finish()
    }
}

pub(super) fn rounded(value: impl Into<Option<f64>>) -> ScalarValue {
    value.into().map(|value| (value * 1e6).round() / 1e6 + 0.0).into()
}
