//! The rules that turn statements on Iceberg tables into plans.
//!
//! Whether a plan is a Serac statement is decided at its root. If it is, it passes through these steps, and
//! any other plan through none but what `ranges` does for Serac's functions:
//!
//! 1. [`LowerStatements`], before DataFusion's analyzer: DML becomes a query under a sink, and values get their types.
//! 2. [`LowerExpressions`], after it: subqueries become joins, and expressions get their checks and guards.
//! 3. DataFusion's optimizers, with the rules that `workarounds` lets through.

mod binding;
mod catalog_provider;
mod create_table;
mod dml;
mod door;
mod foreign_dml;
mod kernel;
mod ranges;
mod sink;
mod statement;
mod subqueries;
mod tree;
mod upkeep;
pub(crate) mod workarounds;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

pub(crate) use catalog_provider::{IcebergCatalog, IcebergNamespace, IcebergTableFactory, find_iceberg_table};
pub(crate) use create_table::{NewTable, create_table};
pub(crate) use dml::{EVERY_COLUMN, assignable, from_syntax};
pub(crate) use door::{Door, check_view, constant_value, from_serac_sql};
pub(crate) use foreign_dml::GuardForeignDml;
pub(crate) use ranges::PlanRangeOperators;
pub(crate) use upkeep::{Upkeep, plan_upkeep};

use self::statement::is_serac_statement;
use self::workarounds::{Simplifier, ignored_clauses, misread};

/// Runs before every other rule, while a statement still has the shape that SQL gave it.
///
/// It is an optimizer rule too, because `PREPARE` optimizes without analyzing.
#[derive(Debug)]
pub(crate) struct LowerStatements;

impl LowerStatements {
    pub(crate) const NAME: &str = "serac_lower_statements";
}

fn lower_statement(plan: LogicalPlan, config: &ConfigOptions, door: Door) -> Result<LogicalPlan> {
    ignored_clauses::refuse(&plan)?;
    if door == Door::Plain {
        misread::refuse(&plan)?;
    }
    let plan = tree::map_nodes(with_plain_calls(plan, config)?, |node| dml::from_plan(node, door))?;
    workarounds::settle_types(plan, config, door)
}

fn with_plain_calls(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    ranges::settle_index_types(workarounds::without_spellings(plan)?, config)
}

fn lower_functions(plan: LogicalPlan, config: &ConfigOptions, is_serac_statement: bool) -> Result<LogicalPlan> {
    ranges::lower_range_ids(ranges::give_sketch_size(plan, config)?, config, is_serac_statement)
}

impl AnalyzerRule for LowerStatements {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if !is_serac_statement(&plan, config) {
            let plan = with_plain_calls(ignored_clauses::unmarked(plan)?.data, config)?;
            return lower_functions(plan, config, false);
        }
        let door = Door::of(&plan);
        let plan = workarounds::guard_parquet_sources(lower_statement(plan, config, door)?)?;
        binding::bind_tables(lower_functions(plan, config, true)?)
    }
}

impl OptimizerRule for LowerStatements {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if is_serac_statement(&plan, &config.options()) {
            Ok(Transformed::no(plan))
        } else {
            ignored_clauses::unmarked(plan)
        }
    }
}

/// Runs after DataFusion's coercion, when each operator's types are known.
#[derive(Debug)]
pub(crate) struct LowerExpressions;

impl AnalyzerRule for LowerExpressions {
    fn name(&self) -> &str {
        "serac_lower_expressions"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if !is_serac_statement(&plan, config) {
            return Ok(plan);
        }
        let mut plan = tree::map_nodes(plan, workarounds::mend_set_operations)?;
        if subqueries::have_work(&plan) {
            plan = TypeCoercion::new().analyze(subqueries::unnest(plan, config)?, config)?;
        }
        let simplifier =
            Simplifier::new(SimplifyContext::builder().with_config_options(Arc::new(config.clone())).build());
        statement::marked(simplifier.plan(plan)?, config)
    }
}
