//! The rules before and after DataFusion's analyzer.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use super::carrier::{carried, uncarried};
use super::dml::from_plan;
use super::statement::is_serac_statement;
use super::tree::Door;
use super::workarounds::{Simplifier, ignored_clauses, misread};
use super::{binding, statement};
use crate::functions::{expansion_of, has_expansion};
use crate::transaction::SessionTransaction;

/// Runs before every other rule, while a statement still has the shape that SQL gave it.
///
/// It is an optimizer rule too, because `PREPARE` optimizes without analyzing.
#[derive(Debug)]
pub(crate) struct LowerStatements;

impl LowerStatements {
    pub(crate) const NAME: &str = "serac_lower_statements";
}

pub(super) fn lower_statement(plan: LogicalPlan, config: &ConfigOptions, door: Door) -> Result<LogicalPlan> {
    ignored_clauses::refuse(&plan)?;
    if door == Door::Plain {
        misread::refuse(&plan)?;
    }
    let plan = super::tree::map_nodes(with_plain_calls(plan, config)?, |node| from_plan(node, door))?;
    super::workarounds::settle_types(plan, config, door)
}

fn with_plain_calls(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let plan = super::tree::rewrite_parts(plan, has_expansion, |call| expansion_of(&call).unwrap_or(Ok(call)))?;
    super::ranges::settle_index_types(super::workarounds::without_spellings(plan)?, config)
}

fn lower_functions(plan: LogicalPlan, config: &ConfigOptions, is_serac_statement: bool) -> Result<LogicalPlan> {
    super::ranges::lower_range_ids(super::ranges::give_sketch_size(plan, config)?, config, is_serac_statement)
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
        in_any_transaction(config, || {
            // A plan may come back after it was optimized.
            let plan = uncarried(plan)?;
            let door = Door::of(&plan);
            let plan = super::workarounds::guard_parquet_sources(lower_statement(plan, config, door)?)?;
            carried(binding::bind_tables(lower_functions(plan, config, true)?, config)?)
        })
    }
}

/// A statement that cannot be planned fails the session's transaction, and none is planned in one that has failed.
fn in_any_transaction(config: &ConfigOptions, plan: impl FnOnce() -> Result<LogicalPlan>) -> Result<LogicalPlan> {
    let Some(transaction) = SessionTransaction::open(config) else { return plan() };
    transaction.check_usable().and_then(|()| plan()).inspect_err(|_| transaction.fail())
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
        in_any_transaction(config, || {
            let mut plan = super::tree::map_nodes(plan, super::workarounds::mend_set_operations)?;
            if super::subqueries::have_work(&plan) {
                plan = TypeCoercion::new().analyze(super::subqueries::unnest(plan, config)?, config)?;
            }
            let simplifier =
                Simplifier::new(SimplifyContext::builder().with_config_options(Arc::new(config.clone())).build());
            statement::marked(simplifier.plan(plan)?, config)
        })
    }
}
