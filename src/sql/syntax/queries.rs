//! The clauses of a query.

use std::collections::HashSet;

use datafusion::common::{Result, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Fetch, GroupByExpr, GroupByWithModifier, Ident, Join, JoinConstraint, JoinOperator, LimitClause,
    OrderByKind, PipeOperator, Query, Select, SelectFlavor, SelectItem, SetExpr, TableFactor, Value,
    WildcardAdditionalOptions,
};

use super::expressions::{call, text};
use super::mended::refuse;
use crate::sql::words::normalize;

/// The SELECTs that make up a query's body, without those of the queries inside it.
pub(super) fn selects(body: &mut SetExpr) -> Vec<&mut Select> {
    let (mut found, mut pending) = (vec![], vec![body]);
    while let Some(part) = pending.pop() {
        match part {
            SetExpr::Select(select) => found.push(select.as_mut()),
            SetExpr::SetOperation { left, right, .. } => pending.extend([right.as_mut(), left.as_mut()]),
            _ => {}
        }
    }
    found
}

pub(super) fn mend_query(query: &mut Query) -> Result<()> {
    let Query { with, body, order_by, limit_clause, fetch, locks, for_clause, settings, format_clause, pipe_operators } =
        query;
    let is_set_operation = matches!(**body, SetExpr::SetOperation { .. });
    let tables = || with.iter().flat_map(|with| with.cte_tables.iter().map(move |table| (with.recursive, table)));
    let has_more = |own: &Query| {
        own.with.is_some()
            || own.order_by.is_some()
            || own.limit_clause.is_some()
            || own.fetch.is_some()
            || !own.pipe_operators.is_empty()
    };
    let orders_groups = |step: &PipeOperator| {
        matches!(step, PipeOperator::Aggregate { full_table_exprs, group_by_expr }
            if full_table_exprs.iter().chain(group_by_expr).any(|own| own.order_by.asc.is_some() || own.order_by.nulls_first.is_some()))
    };
    let is_distinct_on = |own: &Query| matches!(own.body.as_ref(), SetExpr::Select(select) if matches!(select.distinct, Some(Distinct::On(_))));
    refuse([
        (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
        (pipe_operators.iter().any(orders_groups), "an order inside AGGREGATE"),
        (tables().any(|(_, table)| table.materialized.is_some() || table.from.is_some()), "MATERIALIZED"),
        (
            tables().any(|(_, table)| table.alias.columns.iter().any(|column| column.data_type.is_some())),
            "a type in a column alias",
        ),
        (
            tables().any(|(is_recursive, table)| {
                is_recursive && matches!(*table.query.body, SetExpr::SetOperation { .. }) && has_more(&table.query)
            }),
            "WITH, ORDER BY or LIMIT directly inside a recursive query",
        ),
        (
            !matches!(**body, SetExpr::Select(_))
                && order_by.as_ref().is_some_and(|order| matches!(order.kind, OrderByKind::All(_))),
            "ORDER BY ALL after a set operation or VALUES",
        ),
        (
            order_by.is_some()
                && matches!(body.as_ref(), SetExpr::Query(inner) if is_distinct_on(inner) && inner.order_by.is_some()),
            "a second ORDER BY directly around DISTINCT ON",
        ),
        (is_set_operation && selects(body).iter().any(|select| select.into.is_some()), "INTO inside a set operation"),
    ])?;
    if let Some(Fetch { with_ties: false, percent: false, quantity }) = fetch
        && let LimitClause::LimitOffset { limit: limit @ None, .. } =
            limit_clause.get_or_insert(LimitClause::LimitOffset { limit: None, offset: None, limit_by: vec![] })
    {
        *limit = quantity.take().or(Some(Expr::value(Value::Number("1".into(), false))));
        *fetch = None;
    }
    Ok(())
}

pub(super) fn mend_select(state: &SessionState, select: &mut Select) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints,
        distinct,
        select_modifiers,
        projection,
        exclude,
        into,
        from,
        prewhere,
        connect_by,
        group_by,
        value_table_mode,
        flavor,
        cluster_by,
        sort_by,
        // These have become joins.
        lateral_views: _,
        // The planner plans these, or refuses them itself.
        top: _,
        top_before_distinct: _,
        selection: _,
        distribute_by: _,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
    } = select;
    let joins = || from.iter().flat_map(|table| &table.joins);
    let is_join_word = |relation: &TableFactor| {
        let (TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. }) =
            relation
        else {
            return false;
        };
        !alias.explicit
            && ["positional", "asof"]
                .iter()
                .any(|word| alias.name.quote_style.is_none() && alias.name.value.eq_ignore_ascii_case(word))
    };
    let before_joins = || {
        from.iter().flat_map(|table| {
            [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)).take(table.joins.len())
        })
    };
    refuse([
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (select_modifiers.is_some(), "a modifier of SELECT"),
        (exclude.is_some(), "EXCLUDE after the select list"),
        (into.as_ref().is_some_and(|into| into.temporary || into.unlogged), "SELECT INTO TEMPORARY"),
        (prewhere.is_some(), "PREWHERE"),
        (!sort_by.is_empty(), "SORT BY (write ORDER BY)"),
        (!cluster_by.is_empty(), "CLUSTER BY in a query (give it to the table)"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (value_table_mode.is_some(), "SELECT AS STRUCT or VALUE"),
        (
            matches!(distinct, Some(Distinct::On(keys)) if keys.iter().any(|key| matches!(key, Expr::Value(_)))),
            "a column's number in DISTINCT ON",
        ),
        (joins().any(|join| join.global), "GLOBAL JOIN"),
        (before_joins().any(is_join_word), "a POSITIONAL or ASOF join"),
        (joins().any(|join| outer_condition(join) == Some(&JoinConstraint::None)), "an outer join without ON or USING"),
    ])?;
    if *flavor == SelectFlavor::FromFirstNoSelect {
        (*flavor, *projection) = (SelectFlavor::Standard, vec![SelectItem::Wildcard(Default::default())]);
    }
    for item in projection {
        if let SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) = item {
            mend_wildcard(state, options)?;
        }
    }
    mend_grouping(group_by)
}

pub(super) fn outer_condition(join: &Join) -> Option<&JoinConstraint> {
    use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
    match &join.join_operator {
        Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        _ => None,
    }
}

fn mend_wildcard(state: &SessionState, options: &mut WildcardAdditionalOptions) -> Result<()> {
    refuse([(options.opt_ilike.is_some(), "ILIKE after *"), (options.opt_alias.is_some(), "an alias for *")])?;
    // The planner compares the name as it is written, and does nothing if no column has it. So the column is named in the value.
    for item in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
        let both = vec![item.expr.clone(), Expr::Identifier(item.column_name.clone())];
        item.expr = call("get_field", vec![call("struct", both), text("c0")]);
        item.column_name = Ident::with_quote('"', normalize(state, &item.column_name));
    }
    Ok(())
}

/// Spark's `WITH ROLLUP` and its like, as the standard spells them.
fn mend_grouping(group_by: &mut GroupByExpr) -> Result<()> {
    let (keys, modifiers) = match group_by {
        GroupByExpr::All(modifiers) => return refuse([(!modifiers.is_empty(), "a modifier of GROUP BY ALL")]),
        GroupByExpr::Expressions(keys, modifiers) => (keys, std::mem::take(modifiers)),
    };
    let each_alone = |keys: &[Expr]| keys.iter().map(|key| vec![key.clone()]).collect();
    *keys = match modifiers.as_slice() {
        [] => return Ok(()),
        [GroupByWithModifier::Rollup] => vec![Expr::Rollup(each_alone(keys))],
        [GroupByWithModifier::Cube] => vec![Expr::Cube(each_alone(keys))],
        [GroupByWithModifier::GroupingSets(sets)] => vec![sets.clone()],
        [.., last] => return not_impl_err!("GROUP BY … {last} is not supported"),
    };
    Ok(())
}

/// The planner refuses two columns of one name, and leaves casts and brackets out of the names that it makes.
pub(super) fn name_repeated_items(select: &mut Select) {
    fn planned_name(expr: &Expr) -> String {
        match expr {
            Expr::Cast { expr, .. } | Expr::Nested(expr) => planned_name(expr),
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => expr.to_string(),
            Expr::TypedString(typed) => typed.value.to_string(),
            other => other.to_string().replace(['(', ')'], ""),
        }
    }
    let (mut seen, has_several) = (HashSet::new(), select.projection.len() > 1);
    for (at, item) in select.projection.iter_mut().enumerate().filter(|_| has_several) {
        if let SelectItem::UnnamedExpr(expr) = item
            && !seen.insert(planned_name(expr))
        {
            *item =
                SelectItem::ExprWithAlias { alias: Ident::with_quote('"', format!("{expr}:{at}")), expr: expr.clone() };
        }
    }
}
