//! An INSERT in SQL takes a frame's columns as `append` does: a value that its column would not keep is an error.
//! What the query computes or casts itself follows SQL's rules.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::datatypes::{DataType, Field};
use datafusion_serac::datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_serac::datafusion::common::{Column, Result};
use datafusion_serac::datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, UNNAMED_TABLE, Volatility, create_udf,
};
use datafusion_serac::datafusion::prelude::DataFrame;

use crate::fitting::check_fit;

/// The first projection of an INSERT gives the query's columns the table's types. With `REPLACE WHERE`, those of the
/// engine's own columns come before it.
pub(crate) fn with_frames_checked(insert: DataFrame) -> Result<DataFrame> {
    let (state, plan) = insert.into_parts();
    let plan = plan.transform_down(|node| match node {
        LogicalPlan::Projection(casts) if !casts.schema.fields().iter().all(|own| own.name().starts_with("__")) => {
            Ok(Transformed::new(LogicalPlan::Projection(checked(casts)?), true, TreeNodeRecursion::Stop))
        }
        other => Ok(Transformed::no(other)),
    })?;
    Ok(DataFrame::new(state, plan.data))
}

fn checked(casts: Projection) -> Result<Projection> {
    let (input, mut values) = (casts.input.as_ref(), vec![]);
    for (value, own) in casts.expr.iter().zip(casts.schema.fields().iter()) {
        let value = value.clone().transform_up(|part| {
            let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
            let place = input.schema().maybe_index_of_column(column).filter(|place| is_from_frame(input, *place));
            Ok(match place.map(|place| input.schema().field(place).data_type().clone()) {
                Some(from) if !from.is_null() && from != *own.data_type() => Transformed::yes(check(part, from, own)),
                _ => Transformed::no(part),
            })
        })?;
        values.push(value.data);
    }
    Projection::try_new_with_schema(values, casts.input, casts.schema)
}

/// Passes on the values that fit.
fn check(values: Expr, from: DataType, own: &Field) -> Expr {
    let (name, to) = (own.name().clone(), own.data_type().clone());
    let run = move |arguments: &[ColumnarValue]| -> Result<ColumnarValue> {
        check_fit(&name, &arguments[0].to_array(1)?, &to, false)?;
        Ok(arguments[0].clone())
    };
    let function = format!("fits_{}", own.name());
    create_udf(&function, vec![from.clone()], from, Volatility::Immutable, Arc::new(run)).call(vec![values])
}

/// Whether a plan's column has a frame's values as they are.
fn is_from_frame(plan: &LogicalPlan, place: usize) -> bool {
    let is_from_input = |column: &Column| {
        plan.inputs()
            .into_iter()
            .any(|input| input.schema().maybe_index_of_column(column).is_some_and(|place| is_from_frame(input, place)))
    };
    match plan {
        LogicalPlan::TableScan(scan) => scan.table_name.table() == UNNAMED_TABLE,
        LogicalPlan::Projection(projection) => {
            projection.expr[place].clone().unalias().try_as_col().is_some_and(is_from_input)
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            plan.inputs().into_iter().any(|input| is_from_frame(input, place))
        }
        _ => is_from_input(&plan.schema().columns()[place]),
    }
}
