//! Another extension's own plan node, planner and late rules work inside Serac's statements.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchemaRef, Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion_serac::{SeracContext, register};

use super::inputs::assert_mentions;
use crate::support::Lake;

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(4)").await;
    lake
}

#[tokio::test]
async fn its_node_can_be_the_source_of_any_statement() -> Result<()> {
    let Lake { context, folder } = lake().await;
    let state = SessionStateBuilder::new_with_default_features().with_query_planner(Arc::new(Guest)).build();
    let lake = Lake { context: SessionContext::new_with_state(state), folder };
    register(&lake.context);
    lake.context.register_table("t", context.table_provider("t").await?)?;
    let input = lake.context.sql("SELECT value AS id FROM range(2, 6)").await?.into_unoptimized_plan();
    let node = LogicalPlan::Extension(Extension { node: Arc::new(Gathered(input)) });
    lake.context.register_table("s", DataFrame::new(lake.context.state(), node).into_view())?;

    let merge = "MERGE INTO t USING s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 2)";
    for (sql, rows) in [
        (merge, "0 0, 1 0, 2 1, 3 1, 4 2, 5 2"),
        ("DELETE FROM t WHERE id IN (SELECT id + 1 FROM s)", "0 0, 1 0, 2 1"),
        ("INSERT OVERWRITE t SELECT id, range_partition_id(id, 2) FROM s", "2 0, 3 0, 4 1, 5 1"),
    ] {
        lake.run(sql).await;
        assert_eq!(lake.run("SELECT * FROM t ORDER BY id").await, rows, "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn a_rule_that_is_added_later_can_refuse_a_write() {
    let lake = lake().await;
    lake.context.add_analyzer_rule(Arc::new(Guest));
    for sql in ["DELETE FROM t AS old WHERE old.id = 1", "UPDATE t SET n = 1", "INSERT INTO t VALUES (4, 0)"] {
        assert_mentions(lake.rows(sql).await, "t is closed");
    }
    assert_eq!(lake.run("SELECT count(*), sum(n) FROM t").await, "4 0");
}

#[tokio::test]
async fn so_can_one_that_was_there_first() -> Result<()> {
    let Lake { context, folder } = lake().await;
    let state = SessionStateBuilder::new_with_default_features().with_analyzer_rule(Arc::new(Guest)).build();
    let lake = Lake { context: SessionContext::new_with_state(state), folder };
    register(&lake.context);
    lake.context.register_table("t", context.table_provider("t").await?)?;
    for sql in ["DELETE FROM t", "TRUNCATE t", "OPTIMIZE t FULL", "VACUUM t"] {
        assert_mentions(lake.rows(sql).await, "t is closed");
    }
    assert_mentions(lake.context.serac_table("t").await?.delete().await, "t is closed");
    Ok(())
}

#[tokio::test]
async fn its_planner_may_be_set_after_serac() -> Result<()> {
    let Lake { context, folder } = lake().await;
    let state = SessionStateBuilder::new_from_existing(context.state()).with_query_planner(Arc::new(Guest)).build();
    let lake = Lake { context: SessionContext::new_with_state(state), folder };
    assert_eq!(lake.run("DELETE FROM t WHERE id = 1").await, "1");
    assert_eq!(lake.context.serac_table("t").await?.optimize().full().await?.rows_rewritten, 3);
    Ok(())
}

/// Its input's rows, in one partition.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Gathered(LogicalPlan);

impl UserDefinedLogicalNodeCore for Gathered {
    fn name(&self) -> &str {
        "Gathered"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Gathered")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs.remove(0)))
    }
}

/// As a planner it knows [`Gathered`], and as a rule it refuses every write.
#[derive(Debug)]
struct Guest;

#[async_trait]
impl QueryPlanner for Guest {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]).create_physical_plan(plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Guest {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(node.as_any().is::<Gathered>().then(|| Arc::new(CoalescePartitionsExec::new(Arc::clone(&inputs[0]))) as _))
    }
}

impl AnalyzerRule for Guest {
    fn name(&self) -> &str {
        "guest"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Dml(write) => plan_err!("{} is closed", write.table_name),
            other => Ok(other),
        }
    }
}
