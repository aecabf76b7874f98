//! DataFusion's rules for physical plans, as a Serac statement gets them.
//!
//! They move a sort below a LIMIT, turn a window around to save a sort, and drop a sort key that is constant only
//! until an outer join, a union or a ROLLUP. A fence between the two operators stops all three.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};
use itertools::Itertools;
use recursive::recursive;

use super::shared_rows::SharedRowsExec;
use super::statement::runs_serac_statement;
use super::workarounds::FenceExec;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

const FIRST: &str = "OutputRequirements";
const STATISTICS: &str = "aggregate_statistics";
const JOINS: &str = "join_selection";
const FILTERS: &str = "FilterPushdown";
const DYNAMIC_FILTERS: &str = "FilterPushdown(Post)";

pub(crate) fn mend_physical_rules(rules: &mut [Rule]) {
    for name in [FIRST, STATISTICS, JOINS, FILTERS, DYNAMIC_FILTERS] {
        if let Some(rule) = rules.iter_mut().find(|rule| rule.name() == name) {
            *rule = Arc::new(Mended(Arc::clone(rule)));
        }
    }
}

#[derive(Debug)]
struct Mended(Rule);

impl PhysicalOptimizerRule for Mended {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match self.name() {
            _ if !runs_serac_statement(&plan, config) => self.0.optimize(plan, config),
            // Run a second time, the rules would drop the sort below an OFFSET.
            FIRST => self.0.optimize(fenced(showing_shared_inputs(plan, false)?, None)?, config),
            // Past an aggregate with FILTER, it would answer with the statistics of the next one below.
            STATISTICS if plan.exists(|node| Ok(has_filter(node)))? => Ok(plan),
            STATISTICS => self.0.optimize(plan, config),
            JOINS => super::joins::hold_the_smaller_side(self.0.optimize(plan, config)?, config),
            FILTERS => {
                let where_names_differ = |part: Plan| match part.exists(repeats_a_name)? {
                    true => Ok(Transformed::no(part)),
                    false => Ok(Transformed::new(self.0.optimize(part, config)?, true, TreeNodeRecursion::Jump)),
                };
                Ok(plan.transform_down(where_names_differ)?.data)
            }
            _ => {
                let (plan, mut config) = (showing_shared_inputs(plan, true)?, config.clone());
                // The filter of one `min` would drop the rows that another aggregate needs.
                config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
                if plan.exists(misleads_dynamic_filters)? {
                    config.optimizer.enable_join_dynamic_filter_pushdown = false;
                    config.optimizer.enable_topk_dynamic_filter_pushdown = false;
                }
                self.0.optimize(plan, &config)
            }
        }
    }
}

fn has_filter(node: &Plan) -> bool {
    node.downcast_ref::<AggregateExec>().is_some_and(|own| own.filter_expr().iter().any(Option::is_some))
}

fn showing_shared_inputs(plan: Plan, is_shown: bool) -> Result<Plan> {
    let shown = plan.transform_up(|node| match node.downcast_ref::<SharedRowsExec>() {
        Some(rows) => Ok(Transformed::yes(Arc::new(rows.showing_input(is_shown)) as _)),
        None => Ok(Transformed::no(node)),
    });
    Ok(shown?.data)
}

/// A filter finds its way down by the names of its columns.
fn repeats_a_name(node: &Plan) -> Result<bool> {
    Ok(!node.schema().fields().iter().map(|field| field.name()).all_unique())
}

/// Such a filter is not reset between the rounds of a recursion either.
fn misleads_dynamic_filters(node: &Plan) -> Result<bool> {
    let makes_filter = node.is::<HashJoinExec>() || (node.is::<SortExec>() && node.fetch().is_some());
    match node.children().last() {
        Some(filtered) if makes_filter => filtered.exists(repeats_a_name),
        _ => Ok(node.is::<RecursiveQueryExec>()),
    }
}

/// What the nearest operator above does with the order of its input.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    /// It would use one.
    Groups,
    Sorts,
}

#[recursive]
fn fenced(plan: Plan, reader: Option<Reader>) -> Result<Plan> {
    let is_window = plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>();
    let orders = is_window || plan.is::<SortExec>();
    let limits = plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>() || (orders && plan.fetch().is_some());
    let has_grouping_sets = plan.downcast_ref::<AggregateExec>().is_some_and(|own| !own.group_expr().is_single());
    let has_false_constants = has_grouping_sets
        || ((plan.is::<UnionExec>() || is_outer_join(&plan))
            && !plan.properties().eq_properties.constants().is_empty());
    let needs_fence = reader.is_some() && (has_false_constants || limits || (orders && reader == Some(Reader::Sorts)));
    let below = match plan.downcast_ref::<AggregateExec>() {
        Some(own) if own.aggr_expr().iter().any(|call| !call.order_bys().is_empty()) => Some(Reader::Sorts),
        Some(own) if !own.group_expr().is_empty() => reader.or(Some(Reader::Groups)),
        _ if orders || plan.is::<SortMergeJoinExec>() => Some(Reader::Sorts),
        _ if needs_fence || plan.is::<FenceExec>() => None,
        _ => reader,
    };
    let has_computed_keys =
        window_calls(&plan).iter().flat_map(|call| call.partition_by()).any(|key| !key.is::<Column>());
    let plan = plan.map_children(|child| {
        let mut new = fenced(Arc::clone(&child), below)?;
        // Where `a = b`, it would sort by `f(b)` for `f(a)`, and then miss the order that it asked for.
        if has_computed_keys && !new.properties().eq_properties.eq_group().is_empty() {
            new = FenceExec::over(new);
        }
        Ok(Transformed::new_transformed(Arc::clone(&new), !Arc::ptr_eq(&child, &new)))
    })?;
    Ok(if needs_fence { FenceExec::over(plan.data) } else { plan.data })
}

pub(crate) fn window_calls(plan: &Plan) -> &[Arc<dyn WindowExpr>] {
    (plan.downcast_ref().map(WindowAggExec::window_expr))
        .or(plan.downcast_ref().map(BoundedWindowAggExec::window_expr))
        .unwrap_or_default()
}

fn is_outer_join(plan: &Plan) -> bool {
    let kind = (plan.downcast_ref().map(|join: &HashJoinExec| *join.join_type()))
        .or(plan.downcast_ref().map(|join: &NestedLoopJoinExec| *join.join_type()))
        .or(plan.downcast_ref().map(SortMergeJoinExec::join_type));
    kind.is_some_and(JoinType::is_outer)
}

#[test]
fn datafusion_still_needs_it() {
    super::workarounds::still_wrong(
        "SELECT id FROM (SELECT id, a FROM t ORDER BY id LIMIT 1 OFFSET 2) ORDER BY id",
        "3",
    );
    let joined = "t FULL JOIN t u ON t.id = u.id + 1 WHERE u.id > 1 AND t.a IS DISTINCT FROM u.a";
    super::workarounds::still_wrong(&format!("SELECT count(*) FROM {joined}"), "3");
}
