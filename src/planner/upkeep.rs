//! OPTIMIZE and VACUUM, as tables whose rows are their results.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{EmptyRelation, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::constants::simplified;
use super::sink::writable;
use super::tree::has_subquery;
use crate::iceberg::Predicate;
use crate::ops::{DryRun, OneShot, Optimize, Vacuum};
use crate::runtime::scan_by_plan_scan;
use crate::scan::{IcebergProvider, to_predicate};

#[derive(Debug)]
pub(crate) enum Upkeep<Condition = Expr> {
    /// `condition` is over the table's unqualified columns. `columns` stand in for its clustering.
    Optimize {
        is_full: bool,
        condition: Option<Box<Condition>>,
        columns: Vec<Vec<String>>,
    },
    Vacuum {
        retain_ms: Option<i64>,
        orphan_age_ms: i64,
        is_dry_run: bool,
    },
}

pub(crate) fn plan_upkeep(table: IcebergProvider, work: Upkeep) -> Result<LogicalPlan> {
    LogicalPlanBuilder::scan("result", provider_as_source(Arc::new(UpkeepResult { table, work })), None)?.build()
}

#[derive(Debug)]
struct UpkeepResult {
    table: IcebergProvider,
    work: Upkeep,
}

impl UpkeepResult {
    async fn plan(&self, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let (name, home, table) = (self.table.name.clone(), Arc::clone(&self.table.home), writable(&self.table).await?);
        Ok(match &self.work {
            Upkeep::Optimize { is_full, condition, columns } => {
                let clustering = match columns.is_empty() {
                    true => table.metadata.clustering()?,
                    false => table.metadata.schema().find_clustering(columns)?,
                };
                let predicate =
                    condition.clone().map_or(Ok(Predicate::TRUE), |condition| self.predicate(session, *condition))?;
                Optimize { name, home, table, clustering, predicate, is_full: *is_full }.over(vec![])
            }
            &Upkeep::Vacuum { retain_ms, orphan_age_ms, is_dry_run } => {
                let vacuum = Vacuum { name, home, table, retain_ms, orphan_age_ms };
                if is_dry_run { DryRun(vacuum).over(vec![]) } else { vacuum.over(vec![]) }
            }
        })
    }

    fn predicate(&self, session: &dyn Session, condition: Expr) -> Result<Predicate> {
        let schema = Arc::new(DFSchema::try_from(self.table.schema())?);
        if has_subquery(&condition) {
            return plan_err!("the WHERE of OPTIMIZE picks files by their bounds, so it takes no subquery");
        }
        if !matches!(condition.get_type(&schema)?, DataType::Boolean | DataType::Null) {
            return plan_err!("the WHERE of OPTIMIZE must be a boolean, and {condition} is not");
        }
        let rows = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: Arc::clone(&schema) });
        let condition = simplified(condition, rows, session.config().options())?;
        Ok(to_predicate(&session.create_physical_expr(condition, &schema)?, self.table.fields()))
    }
}

impl UpkeepResult {
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.plan(session).await?;
        let Some(projection) = projection else { return Ok(plan) };
        let column = |index: &usize| -> (Arc<dyn PhysicalExpr>, String) {
            let name = self.schema().field(*index).name().clone();
            (Arc::new(Column::new(&name, *index)), name)
        };
        Ok(Arc::new(ProjectionExec::try_new(projection.iter().map(column), plan)?))
    }
}

impl TableProvider for UpkeepResult {
    fn schema(&self) -> SchemaRef {
        match self.work {
            Upkeep::Optimize { .. } => Optimize::schema(),
            Upkeep::Vacuum { is_dry_run: true, .. } => DryRun::schema(),
            Upkeep::Vacuum { .. } => Vacuum::schema(),
        }
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(UpkeepResult);
}
