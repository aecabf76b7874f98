//! DataFusion's planner adds to a GROUP BY each column that it believes the keys to determine. After an UNNEST, an
//! outer join or a second GROUP BY that belief can be false, and the added column splits the groups.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{
    DFSchema, DFSchemaRef, FunctionalDependencies, JoinType, Result, get_target_functional_dependencies, not_impl_err,
};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, split_conjunction};
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, Join, LogicalPlan, Operator, Projection};
use datafusion::sql::sqlparser::ast::TableFactor;
use itertools::Itertools;

use crate::planner::tree::{any_node, columns_of};

/// Makes the planner forget the keys that it has inferred for a subquery in FROM. A table's declared key stays.
#[derive(Debug, Default)]
pub(crate) struct WithoutInferredKeys {
    /// The only way to DataFusion's own planning leads through this planner again.
    is_passing_on: AtomicBool,
}

impl RelationPlanner for WithoutInferredKeys {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if matches!(relation, TableFactor::NestedJoin { .. }) || self.is_passing_on.fetch_not(Ordering::Relaxed) {
            return Ok(RelationPlanning::Original(relation.into()));
        }
        let plan = match context.plan(relation)? {
            plan if !has_keys(&plan) => plan,
            plan if !any_node(&plan, |node| {
                !node.inputs().is_empty() && !matches!(node, LogicalPlan::SubqueryAlias(_))
            }) =>
            {
                plan
            }
            LogicalPlan::SubqueryAlias(mut alias) => {
                alias.schema = keyless(&alias.schema)?;
                LogicalPlan::SubqueryAlias(alias)
            }
            lateral @ LogicalPlan::Subquery(_) => lateral,
            plan => without_keys(plan.into())?,
        };
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, None).into()))
    }
}

pub(crate) fn has_keys(plan: &LogicalPlan) -> bool {
    !plan.schema().functional_dependencies().is_empty()
}

fn keyless(schema: &DFSchema) -> Result<DFSchemaRef> {
    schema.clone().with_functional_dependencies(FunctionalDependencies::empty()).map(Arc::new)
}

pub(crate) fn without_keys(plan: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let schema = keyless(plan.schema())?;
    Projection::try_new_with_schema(columns_of(&schema), plan, schema).map(LogicalPlan::Projection)
}

/// The plan does not show whether a key was written or added. So one that may have been added wrongly is refused.
pub(super) fn refuse_doubtful(Aggregate { input, group_expr, .. }: &Aggregate, remedy: &str) -> Result<()> {
    if !has_keys(input) {
        return Ok(());
    }
    let keys = grouping_set_to_exprlist(group_expr)?;
    let may_be_added = |key: &Expr| {
        let others = keys.iter().filter(|other| **other != key).map(|other| other.schema_name().to_string());
        let determined = get_target_functional_dependencies(input.schema(), &others.collect_vec()).unwrap_or_default();
        let index = key.try_as_col().and_then(|column| input.schema().maybe_index_of_column(column));
        index.is_some_and(|index| determined.contains(&index))
    };
    // A cast has the name of its column, and keys are matched by name.
    let has_cast = keys.iter().any(|key| matches!(key, Expr::Cast(_) | Expr::TryCast(_)));
    match keys.iter().find(|key| may_be_added(key)) {
        Some(key) if has_cast || any_node(input, breaks_keys) => {
            not_impl_err!("DataFusion may have added {key} to a GROUP BY by mistake; {remedy}")
        }
        _ => Ok(()),
    }
}

fn breaks_keys(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Unnest(_) => has_keys(node),
        LogicalPlan::Aggregate(own) => {
            matches!(own.group_expr[..], [Expr::GroupingSet(_)]) || (own.group_expr.len() > 1 && has_keys(&own.input))
        }
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Left => may_have_null_key(join, &join.right),
            JoinType::Right => may_have_null_key(join, &join.left),
            JoinType::Full => has_keys(node),
            _ => false,
        },
        _ => false,
    }
}

/// Whether a row of `side` can come out with the key of the rows that an outer join fills with NULL.
fn may_have_null_key(join: &Join, side: &LogicalPlan) -> bool {
    let equalities = join.filter.iter().flat_map(split_conjunction).filter_map(|condition| match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some([left.as_ref(), right.as_ref()]),
        _ => None,
    });
    let compared = equalities.chain(join.on.iter().map(|(left, right)| [left, right])).flatten();
    let compared = compared.filter_map(|value| side.schema().maybe_index_of_column(value.try_as_col()?)).collect_vec();
    let is_never_null = |index: &usize| compared.contains(index) || !side.schema().field(*index).is_nullable();
    side.schema().functional_dependencies().iter().any(|key| !key.source_indices.iter().any(is_never_null))
}

#[test]
fn datafusion_still_needs_it() {
    let items = "SELECT a, unnest(ids) AS id FROM (SELECT a, array_agg(id) AS ids FROM t GROUP BY a)";
    super::still_wrong::still_wrong(
        &format!("SELECT count(*) FROM (SELECT a, id FROM ({items}) GROUP BY a, id) WHERE a = 1"),
        "2",
    );
}
