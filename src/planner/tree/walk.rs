//! Searching and rewriting plans and expressions.
//!
//! DataFusion's walks are compiled anew for each closure's type, and are large. So they are given trait objects.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Subquery, Union, Values};
use itertools::Itertools;

use crate::ops::OperationNode;

/// Whether any node, subqueries included, passes `test`.
pub(crate) fn any_node(plan: &LogicalPlan, mut test: impl FnMut(&LogicalPlan) -> bool) -> bool {
    matches!(each_node(plan, &mut |node| Ok(stop_if(test(node)))), Ok(TreeNodeRecursion::Stop))
}

/// Whether any whole expression of this one node passes `test`.
pub(crate) fn any_expression(node: &LogicalPlan, mut test: impl FnMut(&Expr) -> bool) -> bool {
    matches!(node.apply_expressions::<Visit<Expr>>(&mut |expr| Ok(stop_if(test(expr)))), Ok(TreeNodeRecursion::Stop))
}

/// Whether any part of `expr`, outside its subqueries, passes `test`.
pub(crate) fn any_part(expr: &Expr, mut test: impl FnMut(&Expr) -> bool) -> bool {
    matches!(each_part(expr, &mut |part| Ok(stop_if(test(part)))), Ok(TreeNodeRecursion::Stop))
}

type Visit<'a, T> = &'a mut dyn FnMut(&T) -> Result<TreeNodeRecursion>;
type Rewrite<'a, T> = &'a mut dyn FnMut(T) -> Result<Transformed<T>>;

/// From the top, and through subqueries.
pub(crate) fn each_node(plan: &LogicalPlan, visit: Visit<LogicalPlan>) -> Result<TreeNodeRecursion> {
    plan.apply_with_subqueries(visit)
}

pub(crate) fn each_part(expr: &Expr, visit: Visit<Expr>) -> Result<TreeNodeRecursion> {
    expr.apply(visit)
}

/// From the top, and through subqueries.
pub(crate) fn nodes_down(plan: LogicalPlan, rewrite: Rewrite<LogicalPlan>) -> Result<Transformed<LogicalPlan>> {
    plan.transform_down_with_subqueries(rewrite)
}

/// From the bottom, and through subqueries.
pub(crate) fn nodes_up(plan: LogicalPlan, rewrite: Rewrite<LogicalPlan>) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(rewrite)
}

pub(crate) fn parts_down(expr: Expr, rewrite: Rewrite<Expr>) -> Result<Transformed<Expr>> {
    expr.transform_down(rewrite)
}

pub(crate) fn parts_up(expr: Expr, rewrite: Rewrite<Expr>) -> Result<Transformed<Expr>> {
    expr.transform_up(rewrite)
}

/// Only the whole expressions of this one node. Its schema stays as it is.
pub(crate) fn own_expressions(node: LogicalPlan, rewrite: Rewrite<Expr>) -> Result<Transformed<LogicalPlan>> {
    node.map_expressions(rewrite)
}

fn stop_if(is_found: bool) -> TreeNodeRecursion {
    if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
}

pub(crate) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(test) => Some(&test.subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        Expr::SetComparison(test) => Some(&test.subquery),
        _ => None,
    }
}

pub(crate) fn subquery_of_mut(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(test) => Some(&mut test.subquery),
        Expr::InSubquery(test) => Some(&mut test.subquery),
        Expr::SetComparison(test) => Some(&mut test.subquery),
        _ => None,
    }
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    any_part(expr, |part| subquery_of(part).is_some())
}

/// The columns that a node's expressions can name.
pub(crate) fn scope_of(node: &LogicalPlan) -> Result<DFSchemaRef> {
    Ok(match (node, node.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?.into()
        }
        (_, [only]) => Arc::clone(only.schema()),
        (LogicalPlan::Union(_), _) => DFSchema::empty().into(),
        (_, inputs) => merge_schema(inputs).into(),
    })
}

/// Rewrites a node's expressions. The columns that they make keep their names, and get their new types.
pub(crate) fn map_expressions(node: LogicalPlan, mut rewrite: impl FnMut(Expr) -> Result<Expr>) -> Result<LogicalPlan> {
    let (names, makes_columns) =
        (NamePreserver::new(&node), !matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Values(_)));
    let mut rewrite_named = |expr: Expr| {
        let name = makes_columns.then(|| names.save(&expr));
        let rewritten = rewrite(expr)?;
        Ok(Transformed::yes(if let Some(name) = name { name.restore(rewritten) } else { rewritten }))
    };
    let node = own_expressions(node, &mut |expr| match expr {
        Expr::GroupingSet(_) => expr.map_children::<Rewrite<Expr>>(&mut rewrite_named),
        _ => rewrite_named(expr),
    });
    with_fresh_schema(node?.data)
}

/// DataFusion's `recompute_schema` leaves unions and `VALUES` as they were.
pub(crate) fn with_fresh_schema(node: LogicalPlan) -> Result<LogicalPlan> {
    let refreshed = |schema: &DFSchema, field_at: &dyn Fn(usize, Field) -> Result<Field>| {
        let fields = schema.iter().enumerate().map(|(at, (qualifier, field))| {
            field_at(at, field.as_ref().clone()).map(|field| (qualifier.cloned(), Arc::new(field)))
        });
        DFSchema::new_with_metadata(fields.try_collect()?, schema.metadata().clone()).map(Arc::new)
    };
    match node {
        LogicalPlan::Union(Union { inputs, schema }) if inputs[0].schema().fields().len() == schema.fields().len() => {
            let schema = refreshed(&schema, &|at, field| {
                let own = || inputs.iter().map(|input| input.schema().field(at));
                let of = own().map(|own| own.data_type()).all_equal_value().unwrap_or(field.data_type()).clone();
                Ok(field.with_data_type(of).with_nullable(own().any(|own| own.is_nullable())))
            })?;
            Ok(LogicalPlan::Union(Union { inputs, schema }))
        }
        LogicalPlan::Values(Values { values, schema }) => {
            let schema = refreshed(&schema, &|_, field| Ok(field.with_nullable(true)))?;
            Ok(LogicalPlan::Values(Values { values, schema }))
        }
        other => other.recompute_schema(),
    }
}

pub(crate) fn map_children(expr: Expr, mut rewrite: impl FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    Ok(expr.map_children::<Rewrite<Expr>>(&mut |child| rewrite(child).map(Transformed::yes))?.data)
}

pub(crate) fn map_inputs(
    node: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    Ok(node.map_children::<Rewrite<LogicalPlan>>(&mut |input| rewrite(input).map(Transformed::yes))?.data)
}

/// Rewrites every node, those of subqueries too, after its inputs.
pub(crate) fn map_nodes(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    Ok(nodes_up(plan, &mut |node| rewrite(node).map(Transformed::yes))?.data)
}

/// Replaces the outermost parts of `expr` for which `replacement` has an answer.
pub(crate) fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = parts_down(expr, &mut |part| {
        Ok(replacement(&part).map_or(Transformed::no(part), |new| Transformed::new(new, true, TreeNodeRecursion::Jump)))
    });
    Ok(replaced?.data)
}

/// Whether `expr` is a column, perhaps widened, that cannot be NULL. DataFusion's answer for others may be wrong.
/// `schema` must be that of an unnested plan: before, a scalar subquery that may find no row can pass for NOT NULL.
pub(crate) fn is_never_null(expr: &Expr, schema: &DFSchema) -> bool {
    match expr {
        Expr::Cast(cast) => is_never_null(&cast.expr, schema),
        Expr::Column(_) | Expr::Literal(..) => expr.nullable(schema).is_ok_and(|nullable| !nullable),
        _ => false,
    }
}

/// The arguments of a call of the function `name`.
pub(crate) fn arguments_of<'a>(expr: &'a Expr, name: &str) -> Option<&'a [Expr]> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == name => Some(&call.args),
        _ => None,
    }
}

pub(crate) fn text_of(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

/// Rewrites the parts of expressions that are wanted. A plan without one stays untouched.
pub(crate) fn rewrite_parts(
    plan: LogicalPlan,
    is_wanted: impl Fn(&Expr) -> bool,
    rewrite: impl Fn(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    if !any_node(&plan, |node| any_expression(node, |expr| any_part(expr, &is_wanted))) {
        return Ok(plan);
    }
    let mut part =
        |part| if is_wanted(&part) { rewrite(part).map(Transformed::yes) } else { Ok(Transformed::no(part)) };
    map_nodes(plan, |node| map_expressions(node, |expr| Ok(parts_up(expr, &mut part)?.data)))
}

pub(crate) fn is_lateral(relation: &LogicalPlan) -> bool {
    match relation {
        LogicalPlan::SubqueryAlias(alias) => matches!(*alias.input, LogicalPlan::Subquery(_)),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

/// The table that a node reads or writes.
pub(crate) fn provider_of(node: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    match node {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        LogicalPlan::Dml(dml) => source_as_provider(&dml.target).ok(),
        _ => OperationNode::of(node).map(|own| Arc::clone(&own.table) as _),
    }
}

/// Whether a part of any expression in the plan passes the test, which also gets the columns that the part sees.
pub(crate) fn any_typed_part(plan: &LogicalPlan, test: &mut dyn FnMut(&Expr, &DFSchema) -> bool) -> bool {
    any_node(plan, |node| {
        scope_of(node).is_ok_and(|scope| any_expression(node, |expr| any_part(expr, |part| test(part, &scope))))
    })
}
