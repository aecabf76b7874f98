//! DataFusion's optimizer rules, as a Serac statement gets them. Any other plan gets them as they are,
//! but for what would change the rows that Serac's range functions see.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, Join, LogicalPlan, Union};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};
use itertools::Itertools;
use recursive::recursive;

use super::ranges::{is_range_window, needs_its_clause};
use super::statement::{is_serac_statement, marked};
use super::tree::{
    all, any_node, columns_of, conjuncts, map_inputs, map_nodes, nodes_down, nodes_up, project, project_as,
    with_fresh_schema,
};
use super::workarounds::{Simplifier, has_keys, null_safe_joins, push_down, with_guarded_keys, without_keys};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(crate) fn mend_logical_rules(rules: &mut [Rule]) {
    let stock = Optimizer::new().rules;
    for rule in rules.iter_mut().filter(|rule| stock.iter().any(|own| own.name() == rule.name())) {
        *rule = Arc::new(Mended(Arc::clone(rule)));
    }
}

#[derive(Debug)]
struct Mended(Rule);

impl OptimizerRule for Mended {
    fn name(&self) -> &str {
        self.0.name()
    }

    /// It has no order of its own, so that it gets the root, and decides once for the whole plan.
    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let is_ours = is_serac_statement(&plan, &config.options());
        // Only `PREPARE` has no start time. It optimizes without analyzing, and `EXECUTE` does both anyway.
        if config.query_execution_start_time().is_none() && (is_ours || needs_its_clause(&plan)) {
            return Ok(Transformed::no(plan));
        }
        if !is_ours && self.name() == "push_down_filter" && any_node(&plan, is_range_window) {
            return nodes_down(plan, &mut |node| match draws_above_ranges(&node) {
                true => Ok(Transformed::no(node)),
                false => self.0.rewrite(node, config),
            });
        }
        if !is_ours {
            return apply(self.0.as_ref(), plan, config);
        }
        marked(self.mended(plan, config)?, &config.options()).map(Transformed::yes)
    }
}

impl Mended {
    fn mended(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
        let whole = |plan| Ok(apply(self.0.as_ref(), plan, config)?.data);
        let at_node = |node| Ok(self.0.rewrite(node, config)?.data);
        let simplifier = || {
            let context = SimplifyContext::builder().with_config_options(config.options());
            Simplifier::new(context.with_query_execution_start_time(config.query_execution_start_time()).build())
        };
        match self.name() {
            "simplify_expressions" => simplifier().plan(plan),
            "extract_equijoin_predicate" => with_join_keys(plan, config),
            "eliminate_cross_join" => whole(map_nodes(plan, without_wide_keys)?),
            "push_down_filter" => with_join_keys(push_down_filters(plan, &simplifier(), &at_node)?, config),
            // It maps the last input of a union by name.
            "propagate_empty_relation" => {
                map_nodes(plan, |node| if matches!(node, LogicalPlan::Union(_)) { Ok(node) } else { at_node(node) })
            }
            "optimize_projections" => whole(map_nodes(plan, |node| without_dependencies(with_fresh_names(node)?))?),
            "replace_distinct_aggregate" => whole(map_nodes(plan, distinct_as_aggregate)?),
            // It makes a sum of sums, whose type has more digits than the plan says, and whose parts may overflow.
            "single_distinct_aggregation_to_group_by" => {
                map_nodes(plan, |node| if has_exact_sum(&node) { Ok(node) } else { at_node(node) })
            }
            "optimize_unions" => whole(nodes_down(plan, &mut with_flat_union)?.data),
            "eliminate_filter"
            | "eliminate_limit"
            | "eliminate_outer_join"
            | "push_down_limit"
            | "common_sub_expression_eliminate" => whole(plan),
            // The others are for subqueries, which are joins by now, or they lose rows or columns.
            _ => Ok(plan),
        }
    }
}

/// DataFusion takes a condition without columns below a window, also `random() < 0.5`, which would move the cuts.
fn draws_above_ranges(mut node: &LogicalPlan) -> bool {
    let mut draws = false;
    while let LogicalPlan::Filter(own) = node {
        (node, draws) = (&own.input, draws || own.predicate.is_volatile());
    }
    draws && is_range_window(node)
}

/// Runs a rule over a plan, as the optimizer would.
fn apply(
    rule: &dyn OptimizerRule,
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let mut at_node = |node| rule.rewrite(node, config);
    let has_subqueries = || any_node(&plan, |node| matches!(node, LogicalPlan::Subquery(_)));
    match rule.apply_order() {
        None => at_node(plan),
        Some(ApplyOrder::TopDown) if has_subqueries() => nodes_down(plan, &mut at_node),
        Some(_) if has_subqueries() => nodes_up(plan, &mut at_node),
        Some(order) => in_order(plan, order, &at_node),
    }
}

#[recursive]
fn in_order(
    plan: LogicalPlan,
    order: ApplyOrder,
    at_node: &dyn Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<Transformed<LogicalPlan>> {
    let first = if order == ApplyOrder::TopDown { at_node(plan)? } else { Transformed::no(plan) };
    let (mut has_changed, mut has_new_schema) = (first.transformed, false);
    let mut node = map_inputs(first.data, |input| {
        let schema = Arc::clone(input.schema());
        let input = in_order(input, order, at_node)?;
        has_changed |= input.transformed;
        has_new_schema |= input.transformed && schema != *input.data.schema();
        Ok(input.data)
    })?;
    if has_new_schema {
        node = node.recompute_schema()?;
    }
    let last = if order == ApplyOrder::BottomUp { at_node(node)? } else { Transformed::no(node) };
    Ok(Transformed::new_transformed(last.data, has_changed || last.transformed))
}

#[recursive]
fn push_down_filters(
    plan: LogicalPlan,
    simplifier: &Simplifier,
    push: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    /// The filters on top have come to rest.
    fn beneath_filters(plan: LogicalPlan, go_on: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<LogicalPlan> {
        let is_filter = matches!(plan, LogicalPlan::Filter(_));
        let plan = plan.map_subqueries(|subquery| go_on(subquery).map(Transformed::yes))?.data;
        map_inputs(plan, |input| if is_filter { beneath_filters(input, go_on) } else { go_on(input) })
    }
    beneath_filters(push_down(plan, simplifier, push)?, &|input| push_down_filters(input, simplifier, push))
}

fn with_join_keys(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let with_keys = |node| match null_safe_joins::with_plain_equality(node)? {
        // A key is computed once for a row of each side, not for each pair.
        LogicalPlan::Join(join) if join.filter.as_ref().is_some_and(Expr::is_volatile) => {
            let conditions = join.filter.iter().cloned().flat_map(conjuncts);
            let (volatile, rest): (Vec<_>, Vec<_>) = conditions.partition(Expr::is_volatile);
            let rest = Join { filter: (!rest.is_empty()).then(|| all(rest)), ..join };
            match ExtractEquijoinPredicate.rewrite(LogicalPlan::Join(rest), config)?.data {
                LogicalPlan::Join(mut join) => {
                    join.filter = Some(all(join.filter.into_iter().chain(volatile)));
                    Ok(LogicalPlan::Join(join))
                }
                other => Ok(other),
            }
        }
        other => ExtractEquijoinPredicate.rewrite(other, config).map(|node| node.data),
    };
    map_nodes(plan, |node| with_guarded_keys(with_keys(node)?))
}

/// When DataFusion reorders joins, it drops a key whose one side no longer lies in one input. It keeps filters.
fn without_wide_keys(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Join(mut join) = node else { return Ok(node) };
    if join.join_type == JoinType::Inner {
        let is_wide = |(left, right): &mut (Expr, Expr)| left.column_refs().len() > 1 || right.column_refs().len() > 1;
        let wide = join.on.extract_if(.., is_wide).map(|(left, right)| left.eq(right)).collect_vec();
        join.filter = if wide.is_empty() { join.filter } else { Some(all(wide.into_iter().chain(join.filter))) };
    }
    Ok(LogicalPlan::Join(join))
}

/// DataFusion takes a column for a key after a join has repeated its values, and then drops DISTINCT.
fn distinct_as_aggregate(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Distinct(Distinct::All(input)) = node else { return Ok(node) };
    let columns = columns_of(input.schema());
    Aggregate::try_new(input, columns, vec![]).map(LogicalPlan::Aggregate)
}

/// By the same false keys it drops columns from a GROUP BY.
fn without_dependencies(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Aggregate(mut own) if has_keys(&own.input) => {
            own.input = without_keys(own.input)?.into();
            Ok(LogicalPlan::Aggregate(own))
        }
        other => Ok(other),
    }
}

fn has_exact_sum(node: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(own) = node else { return false };
    let mut results = own.aggr_expr.iter().rev().zip(own.schema.fields().iter().rev());
    results.any(|(call, field)| {
        matches!(call, Expr::AggregateFunction(call) if call.func.name() == "sum" && !call.params.distinct)
            && !field.data_type().is_floating()
    })
}

/// DataFusion flattens a chain of unions from below, and so handles each input again at every level.
fn with_flat_union(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let flat = |union: &Union, is_distinct: bool| {
        let (mut inputs, mut pending) = (vec![], union.inputs.iter().rev().collect_vec());
        while let Some(input) = pending.pop() {
            match input.as_ref() {
                LogicalPlan::Union(inner) => pending.extend(inner.inputs.iter().rev()),
                LogicalPlan::Distinct(Distinct::All(inner)) if is_distinct => pending.push(inner),
                _ => inputs.push(Arc::clone(input)),
            }
        }
        LogicalPlan::Union(Union { inputs, schema: Arc::clone(&union.schema) })
    };
    Ok(match &node {
        LogicalPlan::Union(union) => Transformed::yes(flat(union, false)),
        LogicalPlan::Distinct(Distinct::All(input)) if let LogicalPlan::Union(union) = input.as_ref() => {
            Transformed::yes(LogicalPlan::Distinct(Distinct::All(flat(union, true).into())))
        }
        _ => Transformed::no(node),
    })
}

/// Of two equal projections, such as `a * 2 AS a` twice, it keeps one. So the lower one gets other names.
fn with_fresh_names(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(upper) = &node else { return Ok(node) };
    let LogicalPlan::Projection(lower) = upper.input.as_ref() else { return Ok(node) };
    let hides_input = |(value, column): (&Expr, Expr)| {
        *value != column && column.try_as_col().is_some_and(|column| value.column_refs().contains(column))
    };
    if !lower.expr.iter().zip(columns_of(&lower.schema)).any(hides_input) {
        return Ok(node);
    }
    let values = lower.expr.iter().enumerate().map(|(at, value)| value.clone().unalias().alias(format!("__was_{at}")));
    let computed = project(lower.input.as_ref().clone(), values)?;
    let columns = columns_of(computed.schema());
    let renamed = project_as(computed, columns, &lower.schema)?;
    with_fresh_schema(map_inputs(node, |_| Ok(renamed.clone()))?)
}

#[test]
fn datafusion_still_needs_it() {
    use super::workarounds::still_wrong;
    still_wrong("SELECT count(*) FROM t CROSS JOIN t u JOIN t v ON t.id = v.id AND t.a + u.a = v.a + 2", "3");
    let repeated = "SELECT x.a, u.id FROM (SELECT DISTINCT a FROM t) x CROSS JOIN t u GROUP BY x.a, u.id";
    still_wrong(&format!("SELECT count(*) FROM (SELECT DISTINCT a FROM ({repeated}))"), "3");
    still_wrong("SELECT max(a) FROM (SELECT a * 2 a FROM (SELECT a * 2 a FROM (SELECT a * 2 a FROM t)))", "16");
}
