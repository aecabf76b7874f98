//! The shapes that DataFusion's parser makes of text that says something else.
//!
//! The plan does not show which text it was. So a statement that did not come through `serac_sql` is refused for them.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, Result, not_impl_err};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, Join, LogicalPlan, Operator};
use recursive::recursive;

use super::false_keys;
use super::free_values::free_columns;
use crate::planner::tree::{any_expression, any_part, arguments_of, each_node, scope_of};

/// `serac_sql` refuses deeper expressions itself, and gives a chain of AND or OR hardly any depth.
pub(crate) const MOST_DEPTH: usize = 1000;

pub(crate) fn refuse(plan: &LogicalPlan) -> Result<()> {
    let refuse =
        |what: &str| not_impl_err!("DataFusion's parser may have misread {what}; run the statement with serac_sql");
    each_node(plan, &mut |node| {
        if any_expression(node, is_too_deep) {
            return not_impl_err!(
                "an expression is more than {MOST_DEPTH} operators deep; run the statement with serac_sql"
            );
        }
        if matches!(node, LogicalPlan::Distinct(Distinct::On(own)) if own.on_expr.iter().any(|key| key.as_literal().is_some()))
        {
            return refuse("a column's number in DISTINCT ON");
        }
        let is_condition = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        node.apply_expressions(|expr| misread_in(expr, is_condition).map_or(Ok(TreeNodeRecursion::Continue), refuse))
    })?;
    refuse_misbound_names(plan, &|_, _| true, "run the statement with serac_sql")
}

fn is_too_deep(expr: &Expr) -> bool {
    let mut pending = vec![(expr, 1)];
    while let Some((part, depth)) = pending.pop() {
        if depth > MOST_DEPTH {
            return true;
        }
        let _ = part.apply_children(|child| {
            pending.push((child, depth + 1));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    false
}

#[recursive]
fn misread_in(expr: &Expr, is_condition: bool) -> Option<&'static str> {
    use Operator::*;
    let operator = |part: &Expr| if let Expr::BinaryExpr(own) = part { Some(own.op) } else { None };
    let mut is_connective = false;
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, [operator(left), operator(right)]) {
            (And | Or, _) => is_connective = true,
            (IsDistinctFrom | IsNotDistinctFrom, [_, inner])
                if matches!(inner, Some(And | Or | IsDistinctFrom | IsNotDistinctFrom)) || is_postfix_test(right) =>
            {
                return Some("what follows IS DISTINCT FROM");
            }
            (Plus | Minus | Multiply | Divide | Modulo, inner) if inner.contains(&Some(StringConcat)) => {
                return Some("|| beside arithmetic");
            }
            (BitwiseShiftLeft | BitwiseShiftRight, inner)
                if inner.iter().any(|op| matches!(op, Some(BitwiseAnd | BitwiseXor))) =>
            {
                return Some("a shift beside & or ^");
            }
            _ => {}
        },
        // It gives false for `x = ANY(list)` where a NULL in the list makes it unknown.
        _ if !is_condition && arguments_of(expr, "array_has").is_some_and(|arguments| may_hold_null(&arguments[0])) => {
            return Some("ANY over a list, which it makes array_has");
        }
        Expr::Case(case)
            if !is_condition && case.when_then_expr.len() == 2 && is_bound_of_list(&case.when_then_expr[0].0) =>
        {
            return Some("ANY over a list");
        }
        _ => {}
    }
    let mut found = None;
    let _ = expr.apply_children(|child| {
        found = found.or_else(|| misread_in(child, is_condition && is_connective));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

fn is_postfix_test(expr: &Expr) -> bool {
    use Expr::*;
    matches!(
        expr,
        IsNull(_)
            | IsNotNull(_)
            | IsTrue(_)
            | IsNotTrue(_)
            | IsFalse(_)
            | IsNotFalse(_)
            | IsUnknown(_)
            | IsNotUnknown(_)
    )
}

fn may_hold_null(list: &Expr) -> bool {
    let is_value = |item: &Expr| item.as_literal().is_some_and(|value| !value.is_null());
    !arguments_of(list, "make_array").is_some_and(|items| items.iter().all(is_value))
}

fn is_bound_of_list(test: &Expr) -> bool {
    let Expr::IsNotNull(bound) = test else { return false };
    arguments_of(bound, "array_min").or(arguments_of(bound, "array_max")).is_some_and(|list| may_hold_null(&list[0]))
}

/// Where a name stands without a table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// In a query over several tables. Here `*` counts as a name.
    AmongTables,
    InTheirSubquery,
}

/// Whether the text may have a name without a table.
type MayBeBare<'a> = &'a dyn Fn(&str, Place) -> bool;

/// Refuses a plan in which a name without a table may stand for the wrong column.
pub(crate) fn refuse_misbound_names(plan: &LogicalPlan, may_be_bare: MayBeBare, remedy: &str) -> Result<()> {
    each_node(plan, &mut |node| {
        if let LogicalPlan::Aggregate(grouping) = node {
            false_keys::refuse_doubtful(grouping, remedy)?;
        }
        if let Some(name) = name_that_skipped(node, may_be_bare)? {
            return not_impl_err!(
                "a subquery has two columns \"{name}\" and uses an outer one too, which DataFusion confuses; {remedy}"
            );
        }
        node.inputs().into_iter().try_for_each(|input| {
            let mut found = None;
            let _ = input.apply(|below| {
                if let LogicalPlan::Join(join) = below {
                    found = found.take().or_else(|| wrong_using_column(node, join, may_be_bare));
                }
                let passes_columns = matches!(
                    below,
                    LogicalPlan::Join(_) | LogicalPlan::Filter(_) | LogicalPlan::Window(_) | LogicalPlan::Sort(_)
                );
                Ok(if passes_columns { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump })
            });
            found.map_or(Ok(()), |name| {
                not_impl_err!(
                    "DataFusion may take the column \"{name}\" of a USING or NATURAL join from the wrong side; {remedy}"
                )
            })
        })?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

/// A name that two of the node's tables have is looked for further out, also from a subquery of the node.
fn name_that_skipped(node: &LogicalPlan, may_be_bare: MayBeBare) -> Result<Option<String>> {
    let scope = scope_of(node)?;
    let count = |scope: &DFSchema, column: &Column| scope.fields_with_unqualified_name(&column.name).len();
    let is_doubtful = |column: &Column, place| count(&scope, column) > 1 && may_be_bare(&column.name, place);
    let mut found = outer_column(node, |column| is_doubtful(column, Place::AmongTables));
    node.apply_subqueries(|subquery| {
        each_node(subquery, &mut |inner| {
            let own = scope_of(inner)?;
            let skips = |column: &Column| {
                count(&own, column) == 0
                    && !scope.has_column(column)
                    && is_doubtful(column, Place::InTheirSubquery)
                    && free_columns(subquery).is_ok_and(|free| free.contains(column))
            };
            found = found.take().or_else(|| outer_column(inner, skips));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(found)
}

fn outer_column(node: &LogicalPlan, test: impl Fn(&Column) -> bool) -> Option<String> {
    let mut found = None;
    any_expression(node, |expr| {
        any_part(expr, |part| {
            found = if let Expr::OuterReferenceColumn(_, column) = part { Some(column) } else { None }
                .filter(|column| test(column))
                .map(|column| column.name.clone());
            found.is_some()
        })
    });
    found
}

/// A NATURAL join of tables that share no column becomes an inner one. The text has `written` outer ones.
pub(crate) fn refuse_lost_outer_joins(plan: &LogicalPlan, written: usize) -> Result<()> {
    let (mut planned, mut has_cross_join) = (0, false);
    each_node(plan, &mut |node| {
        if let LogicalPlan::Join(join) = node {
            planned += usize::from(join.join_type.is_outer() && join.join_constraint == JoinConstraint::Using);
            has_cross_join |= join.on.is_empty() && join.filter.is_none();
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    match planned < written && has_cross_join {
        true => not_impl_err!("the tables of a NATURAL outer join share no column; write the join with ON"),
        false => Ok(()),
    }
}

/// A bare name gets the left column, and `*` that of the table whose name sorts first. Neither is the two merged.
fn wrong_using_column(user: &LogicalPlan, join: &Join, may_be_bare: MayBeBare) -> Option<String> {
    let keys = join.on.iter().filter(|_| join.join_constraint == JoinConstraint::Using);
    let uses = |column: &Column| any_expression(user, |expr| expr.column_refs().contains(column));
    let selects_all = |schema: &DFSchema| {
        matches!(user, LogicalPlan::Projection(own) if own.expr.len() + join.on.len() >= schema.fields().len())
            && may_be_bare("*", Place::AmongTables)
    };
    keys.filter_map(|(left, right)| left.try_as_col().zip(right.try_as_col())).find_map(|(left, right)| {
        let is_wrong = match join.join_type {
            JoinType::Right | JoinType::Full if uses(left) && may_be_bare(&left.name, Place::AmongTables) => true,
            JoinType::Right | JoinType::Full => uses(left) != uses(right) && selects_all(&join.schema),
            JoinType::Inner | JoinType::Left => right < left && uses(right) && !uses(left) && selects_all(&join.schema),
            _ => false,
        };
        is_wrong.then(|| left.name.clone())
    })
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE (a = 1) IS DISTINCT FROM true AND id = 3", "1");
    super::still_wrong::still_wrong("SELECT max(id) FROM t FULL JOIN (SELECT 9 AS id) u USING (id)", "9");
    super::still_wrong::still_wrong("SELECT (1 = ANY([2, NULL])) IS NULL", "true");
}
