//! OPTIMIZE, as a table whose one row is its result.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::sink::writable;
use crate::exec::{Optimize, Step};
use crate::scan::{IcebergTable, to_predicate};
use crate::table::{FieldPath, Predicate};

/// `condition` is over the table's unqualified columns. `columns` stand in for its clustering.
pub(crate) fn plan_optimize(
    table: &IcebergTable,
    is_full: bool,
    condition: Option<Expr>,
    columns: &[Vec<String>],
) -> Result<LogicalPlan> {
    let columns = table.planned.metadata.schema().find_clustering(columns)?;
    let result = OptimizeResult { table: table.clone(), is_full, condition, columns };
    LogicalPlanBuilder::scan("optimize", provider_as_source(Arc::new(result)), None)?.build()
}

#[derive(Debug)]
struct OptimizeResult {
    table: IcebergTable,
    is_full: bool,
    condition: Option<Expr>,
    columns: Vec<FieldPath>,
}

impl OptimizeResult {
    fn predicate(&self, session: &dyn Session) -> Result<Predicate> {
        let Some(condition) = self.condition.clone() else { return Ok(Predicate::TRUE) };
        let schema = Arc::new(DFSchema::try_from(self.table.schema())?);
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&schema))
            .with_config_options(Arc::clone(session.config().options()));
        let simplifier = ExprSimplifier::new(context.with_current_time().build());
        let condition = simplifier.simplify(simplifier.coerce(condition, &schema)?)?;
        Ok(to_predicate(&session.create_physical_expr(condition, &schema)?, self.table.fields()))
    }
}

#[async_trait]
impl TableProvider for OptimizeResult {
    fn schema(&self) -> SchemaRef {
        Optimize::schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = writable(&self.table).await?;
        let clustering = if self.columns.is_empty() { table.metadata.clustering()? } else { self.columns.clone() };
        let (name, home) = (self.table.name.clone(), Arc::clone(&self.table.home));
        let plan =
            Optimize { name, home, table, clustering, predicate: self.predicate(session)?, is_full: self.is_full }
                .over(vec![]);
        let Some(projection) = projection else { return Ok(plan) };
        let column = |index: &usize| -> (Arc<dyn PhysicalExpr>, String) {
            let name = self.schema().field(*index).name().clone();
            (Arc::new(Column::new(&name, *index)), name)
        };
        Ok(Arc::new(ProjectionExec::try_new(projection.iter().map(column), plan)?))
    }
}
