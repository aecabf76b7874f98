//! Adding Serac to a session leaves the user's own extensions in place.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{LogicalPlan, Volatility, create_udf};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_serac::{SeracContext, SeracSessionBuilder, register};
use itertools::Itertools;
use tempfile::TempDir;

use super::inputs::assert_mentions;
use crate::support::Lake;

/// A session by each way of registering, from builders that `start` gives.
fn registered_both_ways(start: impl Fn() -> SessionStateBuilder) -> [SessionContext; 2] {
    let existing = SessionContext::new_with_state(start().build());
    register(&existing);
    [SessionContext::new_with_state(start().with_serac().build()), existing]
}

/// The warehouse is the catalog `lake`, so the default catalog stays DataFusion's.
fn with_warehouse(context: SessionContext) -> Result<Lake> {
    let folder = TempDir::new()?;
    context.register_warehouse("lake", &folder.path().to_string_lossy())?;
    Ok(Lake { context, folder })
}

async fn assert_serac_works(lake: &Lake) {
    lake.run("CREATE TABLE lake.public.t CLUSTER BY (a, b) AS SELECT value AS a, value % 3 AS b FROM range(6)").await;
    assert_eq!(lake.run("DELETE FROM lake.public.t WHERE a IN (SELECT 4 UNION SELECT 5)").await, "2");
    assert_eq!(lake.run("SELECT range_partition_id(a, 2) FROM lake.public.t ORDER BY a").await, "0, 0, 1, 1");
    assert!(lake.folder.path().join("public/t/metadata/version-hint.text").is_file());
}

#[tokio::test]
async fn either_way_adds_everything() -> Result<()> {
    for context in registered_both_ways(SessionStateBuilder::new_with_default_features) {
        let lake = with_warehouse(context)?;
        assert_serac_works(&lake).await;
        let location = lake.folder.path().join("public/t");
        lake.run(&format!("CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION '{}'", location.display())).await;
        assert_eq!(lake.run("SELECT key_statistics('map', b)['row_count'] FROM e").await, "4");
        assert_eq!(lake.run("SELECT max(max) FROM column_statistics('e') WHERE path = 'b'").await, "2");
    }
    Ok(())
}

#[tokio::test]
async fn default_features_may_come_after() -> Result<()> {
    let state = SessionStateBuilder::new().with_serac().with_default_features().build();
    assert_serac_works(&with_warehouse(SessionContext::new_with_state(state))?).await;
    Ok(())
}

#[tokio::test]
async fn registering_again_changes_nothing() -> Result<()> {
    let rules = |context: &SessionContext| {
        let state = context.state();
        let analyzer = state.analyzer().rules.iter().map(|rule| rule.name());
        let optimizer = state.optimizers().iter().map(|rule| rule.name());
        analyzer.chain(optimizer).chain(state.physical_optimizers().iter().map(|rule| rule.name())).join(" ")
    };
    for context in registered_both_ways(SessionStateBuilder::new_with_default_features) {
        let lake = with_warehouse(context)?;
        lake.run("SET serac.statistics_type = 'sketch'").await;
        let before = rules(&lake.context);
        register(&lake.context);
        assert_eq!(rules(&lake.context), before);
        let settings = lake.context.state().config_options().entries();
        let setting = settings.into_iter().find(|entry| entry.key == "serac.statistics_type");
        assert_eq!(setting.and_then(|entry| entry.value).as_deref(), Some("sketch"));
        assert_serac_works(&lake).await;
    }
    Ok(())
}

#[tokio::test]
async fn the_users_planner_and_rules_still_run() -> Result<()> {
    let [planner, analyzer, optimizer] = [(); 3].map(|()| Arc::new(Counting::default()));
    let start = || {
        SessionStateBuilder::new_with_default_features()
            .with_query_planner(planner.clone())
            .with_analyzer_rule(analyzer.clone())
            .with_optimizer_rule(optimizer.clone())
    };
    for context in registered_both_ways(start) {
        let lake = with_warehouse(context)?;
        assert_serac_works(&lake).await;
        let calls = || [&planner, &analyzer, &optimizer].map(|part| part.0.swap(0, Ordering::Relaxed));
        calls();
        assert_eq!(lake.run("UPDATE lake.public.t SET b = 9 WHERE a = 0").await, "1");
        assert!(calls().iter().all(|calls| *calls > 0));
    }
    Ok(())
}

#[tokio::test]
async fn the_users_settings_and_functions_stay() -> Result<()> {
    let config = SessionConfig::new().with_batch_size(77).with_repartition_joins(false);
    let answer = Arc::new(|_: &[_]| Ok(ScalarValue::from("mine").into()));
    let own = Arc::new(create_udf("hilbert_index", vec![], DataType::Utf8, Volatility::Immutable, answer));
    let start = || {
        let builder = SessionStateBuilder::new().with_config(config.clone());
        builder.with_scalar_functions(vec![Arc::clone(&own)]).with_default_features()
    };
    for context in registered_both_ways(start) {
        let mut settings = context.state().config_options().entries();
        settings.retain(|entry| !entry.key.starts_with("serac."));
        let changed = settings.iter().filter(|entry| !config.options().entries().contains(entry)).collect_vec();
        assert!(changed.is_empty(), "{changed:?}");

        let lake = with_warehouse(context)?;
        assert_eq!(lake.run("SELECT hilbert_index()").await, "mine");
        assert_serac_works(&lake).await;
    }
    Ok(())
}

#[tokio::test]
async fn an_existing_session_keeps_its_id_and_tables() -> Result<()> {
    let lake = with_warehouse(SessionContext::new())?;
    lake.context.sql("CREATE TABLE kept AS VALUES (1), (2)").await?;
    let clone = lake.context.clone();
    register(&lake.context);

    assert_eq!(lake.context.state().session_id(), lake.context.session_id());
    assert_eq!(lake.run("SELECT count(*) FROM kept").await, "2");
    assert_eq!(clone.sql("SELECT hilbert_index(1, 1, 0)").await?.count().await?, 1);
    Ok(())
}

#[test]
fn every_added_function_documents_itself() {
    let context = SessionContext::new();
    let before = context.state();
    register(&context);
    let after = context.state();
    let scalars = after.scalar_functions().iter().map(|(name, function)| (name, function.documentation()));
    let aggregates = after.aggregate_functions().iter().map(|(name, function)| (name, function.documentation()));
    let is_new =
        |name: &str| !before.scalar_functions().contains_key(name) && !before.aggregate_functions().contains_key(name);
    let added = scalars.chain(aggregates).filter(|(name, _)| is_new(name)).collect_vec();
    assert!(!added.is_empty());
    for (name, text) in added {
        let text = text.unwrap_or_else(|| panic!("{name} has no documentation"));
        assert!(text.syntax_example.starts_with(&format!("{name}(")) && !text.description.is_empty(), "{text:?}");
    }
}

#[tokio::test]
async fn a_session_without_serac_changes_no_iceberg_table() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS VALUES (1), (2)").await;
    let plain = SessionContext::new();
    plain.register_table("t", lake.context.table_provider("t").await?)?;
    assert_eq!(plain.table("t").await?.count().await?, 2);
    for sql in ["DELETE FROM t WHERE 1 = 0", "UPDATE t SET column1 = 0"] {
        assert_mentions(plain.sql(sql).await?.collect().await, "not supported");
    }
    assert_eq!(lake.run("SELECT * FROM t ORDER BY 1").await, "1, 2");
    Ok(())
}

/// A planner or rule that only counts its calls.
#[derive(Debug, Default)]
struct Counting(AtomicUsize);

#[async_trait]
impl QueryPlanner for Counting {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
    }
}

impl AnalyzerRule for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(plan)
    }
}

impl OptimizerRule for Counting {
    fn name(&self) -> &str {
        "counting"
    }

    fn rewrite(&self, plan: LogicalPlan, _config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(Transformed::no(plan))
    }
}
