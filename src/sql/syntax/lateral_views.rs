//! Spark's `LATERAL VIEW`, which is a lateral join with the items of a list or map.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Join, LateralView, Select, TableAliasColumnDef, TableFactor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::expressions::each_own_part;
use super::spark::plain_arguments;

pub(super) fn respell_as_joins(select: &mut Select) -> Result<()> {
    for view in std::mem::take(&mut select.lateral_views) {
        let Some(last) = select.from.last_mut() else { return plan_err!("LATERAL VIEW needs a FROM before it") };
        last.joins.push(as_join(view)?);
    }
    Ok(())
}

fn as_join(LateralView { lateral_view, lateral_view_name, lateral_col_alias, outer }: LateralView) -> Result<Join> {
    let unknown = || not_impl_err!("LATERAL VIEW {lateral_view} is not supported; it takes explode or posexplode");
    let Expr::Function(call) = &lateral_view else { return unknown() };
    let has_clause =
        call.over.is_some() || call.filter.is_some() || call.null_treatment.is_some() || !call.within_group.is_empty();
    let arguments = plain_arguments(&call.args).filter(|_| !has_clause);
    let Some(&[collection]) = arguments.as_deref() else { return unknown() };
    let name = call.name.to_string().to_ascii_lowercase();
    let (items, default_names): (_, &[_]) = match (name.trim_end_matches("_outer"), lateral_col_alias.len()) {
        ("explode", 0 | 1) => ("unnest(given)", &["col"]),
        ("explode", 2) => ("unnest(map_keys(given)), unnest(map_values(given))", &[]),
        ("posexplode", 0 | 2) => ("unnest(range(CAST(array_length(given) AS BIGINT))), unnest(given)", &["pos", "col"]),
        ("explode" | "posexplode", count) => return plan_err!("LATERAL VIEW {name} cannot give {count} columns"),
        _ => return unknown(),
    };
    let rows = format!("LATERAL (SELECT {items}) AS named");
    let keeps_empty = outer || name.ends_with("_outer");
    let text = if keeps_empty { format!("t LEFT JOIN {rows} ON true") } else { format!("t CROSS JOIN {rows}") };
    let mut join = Parser::new(&GenericDialect).try_with_sql(&text)?.parse_table_and_joins()?.joins.remove(0);
    if let TableFactor::Derived { subquery, alias: Some(alias), .. } = &mut join.relation {
        // Not every expression survives being printed and parsed.
        each_own_part(&mut subquery.body, &mut |part| {
            if matches!(part, Expr::Identifier(name) if name.value == "given") {
                *part = collection.clone();
            }
        });
        let names = match lateral_col_alias.is_empty() {
            true => default_names.iter().map(|name| Ident::new(*name)).collect(),
            false => lateral_col_alias,
        };
        alias.columns = names.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
        alias.name = match lateral_view_name.0.as_slice() {
            [only] if let Some(name) = only.as_ident() => name.clone(),
            _ => return plan_err!("the name of a LATERAL VIEW has one part, unlike {lateral_view_name}"),
        };
    }
    Ok(join)
}
