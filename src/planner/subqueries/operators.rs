//! Takes the subqueries out of each kind of operator.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, Result, not_impl_err, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan};
use itertools::Itertools;
use recursive::recursive;

use super::lateral::mark_laterals;
use super::outer::Correlated;
use super::shared;
use super::unnester::{Lifter, Unnester};
use super::values::as_union;
use crate::planner::tree::{
    aggregate, all, any_expression, any_node, any_part, conjuncts, filter, has_subquery, is_lateral, join,
    map_children, map_inputs, own_expressions, restricted, subquery_of, with_fresh_schema,
};
use crate::planner::workarounds::{Simplifier, free_columns, identity, is_join_key, is_movable};

pub(crate) fn have_work(plan: &LogicalPlan) -> bool {
    any_node(plan, |node| matches!(node, LogicalPlan::Subquery(_))) || !shared::drawn_twice(plan).is_empty()
}

/// Leaves only scalar subqueries that are not correlated, which DataFusion runs before the rest.
pub(crate) fn unnest(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let simplifier = Simplifier::new(SimplifyContext::builder().with_config_options(Arc::new(config.clone())).build());
    let keeps_scalars = config.optimizer.enable_physical_uncorrelated_scalar_subquery;
    let mut unnester = Unnester { names: 0, keeps_scalars, simplifier };
    let plan = unnester.share_common_tables(mark_laterals(plan, &mut vec![])?)?;
    unnester.unnest(plan)
}

impl Unnester {
    /// A name that no other column has.
    pub(super) fn fresh(&mut self, role: &str) -> String {
        self.names += 1;
        format!("__{role}_{}", self.names)
    }

    /// `value` under a fresh name, and the column that has it.
    pub(super) fn named(&mut self, role: &str, value: Expr) -> (Expr, Expr) {
        let name = self.fresh(role);
        (value.unalias().alias(&name), Expr::Column(Column::new_unqualified(name)))
    }

    pub(super) fn all_named(&mut self, role: &str, values: impl IntoIterator<Item = Expr>) -> (Vec<Expr>, Vec<Expr>) {
        values.into_iter().map(|value| self.named(role, value)).unzip()
    }

    /// `plan` has no free reference.
    #[recursive]
    pub(super) fn unnest(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Join(join) if is_lateral(&join.right) => return self.lateral(join),
            LogicalPlan::Subquery(subquery) => return self.unnest(Arc::unwrap_or_clone(subquery.subquery)),
            _ => {}
        }
        let node = with_fresh_schema(map_inputs(plan, |input| self.unnest(input))?)?;
        if !any_expression(&node, has_subquery) {
            return Ok(node);
        }
        match node {
            LogicalPlan::Filter(Filter { input, predicate, .. }) => {
                self.filter(Arc::unwrap_or_clone(input), conjuncts(predicate))
            }
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Values(values) => self.unnest(as_union(values)?),
            // A scan that was optimized before holds no subquery but a finished one.
            LogicalPlan::TableScan(_) => Ok(node),
            LogicalPlan::Limit(_) => not_impl_err!("LIMIT and OFFSET take no subquery"),
            _ if node.inputs().len() == 1 => self.unary(node),
            _ => not_impl_err!("a subquery cannot stand in {}", node.display()),
        }
    }

    fn unary(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let (schema, input) = (Arc::clone(node.schema()), node.inputs()[0].clone());
        let names = NamePreserver::new(&node);
        let is_sort = matches!(node, LogicalPlan::Sort(_));
        let mut lifter = Lifter::new(self, input);
        // DISTINCT ON needs an expression that stands twice to stay the same.
        let mut done: Vec<(Expr, Expr)> = vec![];
        let mut lift = |expr: Expr| {
            if let Some((_, lifted)) = done.iter().find(|(own, _)| *own == expr) {
                return Ok(lifted.clone());
            }
            let (name, lifted) = (names.save(&expr), lifter.lift(expr.clone())?);
            let lifted = if is_sort { lifted } else { name.restore(lifted) };
            done.extend(has_subquery(&expr).then(|| (expr, lifted.clone())));
            Ok(lifted)
        };
        let node = own_expressions(node, &mut |expr| {
            let lifted = if let Expr::GroupingSet(_) = expr { map_children(expr, &mut lift) } else { lift(expr) };
            lifted.map(Transformed::yes)
        })?;
        let rows = lifter.rows;
        restricted(with_fresh_schema(map_inputs(node.data, |_| Ok(rows.clone()))?)?, &schema)
    }

    /// The conditions without a subquery go first, so that a join or a domain sees fewer rows.
    fn filter(&mut self, input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
        let schema = Arc::clone(input.schema());
        let mut is_after_subquery = false;
        let (first, then): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|condition| {
            is_after_subquery |= has_subquery(condition);
            !has_subquery(condition) && (!is_after_subquery || is_movable(condition, &schema) || is_join_key(condition))
        });
        let mut lifter = Lifter::new(self, filter(input, first)?);
        then.into_iter().try_for_each(|condition| lifter.keep_where(condition))?;
        restricted(lifter.rows, &schema)
    }

    fn join(&mut self, node: Join) -> Result<LogicalPlan> {
        let Join { left, right, on, filter: condition, join_type, schema, .. } = node;
        let (left, right) = (Arc::unwrap_or_clone(left), Arc::unwrap_or_clone(right));
        let keys = on.into_iter().map(|(left, right)| left.eq(right));
        let conditions = keys.chain(condition.into_iter().flat_map(conjuncts)).collect_vec();
        if join_type == JoinType::Inner {
            return self.filter(join(left, join_type, right, vec![])?, conditions);
        }
        let mut sides = [left, right];
        let (mut plain, mut paired) = (vec![], vec![]);
        for condition in conditions {
            let lifted = self.lift_to_sides(condition, &mut sides)?;
            if any_part(&lifted, |part| self.needs_join(part)) { paired.push(lifted) } else { plain.push(lifted) }
        }
        let [left, right] = sides;
        match paired.is_empty() {
            true => restricted(join(left, join_type, right, plain)?, &schema),
            false => restricted(self.join_through_pairs(left, join_type, right, plain, paired)?, &schema),
        }
    }

    /// Joins each subquery that uses one side alone to that side.
    #[recursive]
    fn lift_to_sides(&mut self, expr: Expr, sides: &mut [LogicalPlan; 2]) -> Result<Expr> {
        let expr = map_children(expr, |child| self.lift_to_sides(child, sides))?;
        if subquery_of(&expr).is_none() {
            return Ok(expr);
        }
        let used = used_columns(&expr)?;
        match sides.iter_mut().find(|side| used.iter().all(|column| side.schema().has_column(column))) {
            Some(side) => {
                let mut lifter = Lifter::new(self, side.clone());
                let lifted = lifter.lift(expr)?;
                *side = lifter.rows;
                Ok(lifted)
            }
            None => Ok(expr),
        }
    }

    fn needs_join(&self, expr: &Expr) -> bool {
        subquery_of(expr).is_some()
            && (!matches!(expr, Expr::ScalarSubquery(_)) || !used_columns(expr).is_ok_and(|used| used.is_empty()))
    }

    /// An outer join whose condition has a subquery over both sides. An inner join finds the pairs of values
    /// that match, and the outer join then goes through those:
    ///
    /// ```text
    /// L left join R on c   =>   L left join (R join pairs by R's values) by L's values
    /// ```
    fn join_through_pairs(
        &mut self,
        left: LogicalPlan,
        kind: JoinType,
        right: LogicalPlan,
        plain: Vec<Expr>,
        paired: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let condition = all(plain.into_iter().chain(paired));
        if condition.is_volatile() {
            return not_impl_err!("an outer join's ON cannot have both a volatile function and a correlated subquery");
        }
        let used = used_columns(&condition)?;
        let (left, right) = (self.reusable(left)?, self.reusable(right)?);
        let identity_of = |side: &LogicalPlan| {
            let own = used.iter().filter(|column| side.schema().has_column(column)).cloned().map(Expr::Column);
            identity(own.collect())
        };
        let (left_identity, right_identity) = (identity_of(&left), identity_of(&right));
        let matches = self.filter(join(left.clone(), JoinType::Inner, right.clone(), vec![])?, conjuncts(condition))?;
        let (identities, keys) = self.all_named("key", [left_identity.clone(), right_identity.clone()]);
        let pairs = aggregate(matches, identities, vec![])?;
        let right = join(right, JoinType::Left, pairs, vec![right_identity.eq(keys[1].clone())])?;
        if !matches!(kind, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::Right | JoinType::Full)
        {
            return not_impl_err!("the ON of a {kind} join cannot have a subquery that uses both sides");
        }
        join(left, kind, right, vec![left_identity.eq(keys[0].clone())])
    }

    fn lateral(&mut self, node: Join) -> Result<LogicalPlan> {
        let Join { left, right, on, filter: condition, join_type, schema, .. } = node;
        let left = self.unnest(Arc::unwrap_or_clone(left))?;
        let subquery = Correlated::find(self, Arc::unwrap_or_clone(right), left.schema())?;
        if !subquery.values.is_empty() && !matches!(join_type, JoinType::Inner | JoinType::Left) {
            return plan_err!("a {join_type} join cannot be LATERAL");
        }
        let mut lifter = Lifter::new(self, left);
        let tied = lifter.tie(subquery, false)?;
        let left = lifter.rows;
        let keys = on.into_iter().chain(tied.keys).map(|(left, right)| left.eq(right));
        let joined = join(left, join_type, tied.rows, keys.chain(condition).collect())?;
        restricted(self.unnest(joined)?, &schema)
    }
}

/// The columns that `expr` uses, through its subqueries too.
fn used_columns(expr: &Expr) -> Result<Vec<Column>> {
    let mut used = expr.column_refs().into_iter().cloned().collect_vec();
    let mut subqueries = vec![];
    any_part(expr, |part| {
        subqueries.extend(subquery_of(part).cloned());
        false
    });
    for subquery in subqueries {
        used.extend(free_columns(&subquery.subquery)?);
    }
    Ok(used.into_iter().sorted().dedup().collect())
}
