//! Joins in which NULL equals NULL.
//!
//! A join has one switch for that, for all its keys, and DataFusion's rules add keys to a join and merge joins
//! without a look at it. So no join of a Serac statement has the switch on: it compares keys that are never NULL.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, NullEquality, Result};
use datafusion::logical_expr::utils::find_valid_equijoin_key_pair;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, lit};

use super::floats::as_key_in;
use crate::planner::tree::{Compute, Kernel, all, conjuncts};

pub(crate) const IDENTITY: Kernel =
    Kernel { name: "identity_of", returns: |_| Ok(DataType::Binary), run: Compute::OnArrays(encode), may_fail: false };

/// Bytes that are equal exactly where all the values are the same.
pub(crate) fn identity(values: Vec<Expr>) -> Expr {
    IDENTITY.call(if values.is_empty() { vec![lit(true)] } else { values })
}

fn encode(values: &[ArrayRef]) -> Result<ArrayRef> {
    let fields = values.iter().map(|column| SortField::new(column.data_type().clone()));
    Ok(Arc::new(RowConverter::new(fields.collect())?.convert_columns(values)?.try_into_binary()?))
}

fn key(value: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(identity(vec![as_key_in(value, schema)?]))
}

/// Turns the switch off, for `EXCEPT` and `INTERSECT`.
pub(super) fn with_plain_keys(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => {
            let keys = join
                .on
                .into_iter()
                .map(|(own, other)| Ok((key(own, join.left.schema())?, key(other, join.right.schema())?)));
            Ok(LogicalPlan::Join(Join {
                on: keys.collect::<Result<_>>()?,
                null_equality: NullEquality::NullEqualsNothing,
                ..join
            }))
        }
        other => Ok(other),
    }
}

/// Keeps an `IS NOT DISTINCT FROM` between the sides from turning it on.
pub(crate) fn with_plain_equality(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Join(mut join) = node else { return Ok(node) };
    let (left, right) = (Arc::clone(join.left.schema()), Arc::clone(join.right.schema()));
    let mut others = vec![];
    for condition in join.filter.take().into_iter().flat_map(conjuncts) {
        let sides = match &condition {
            Expr::BinaryExpr(BinaryExpr { left: first, op: Operator::IsNotDistinctFrom, right: second }) => {
                find_valid_equijoin_key_pair(first, second, &left, &right)?
            }
            _ => None,
        };
        others.push(match sides {
            Some((own, other)) => key(own, &left)?.eq(key(other, &right)?),
            None => condition,
        });
    }
    Ok(LogicalPlan::Join(Join { filter: (!others.is_empty()).then(|| all(others)), ..join }))
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong(
        "SELECT count(*) FROM t JOIN t u ON t.a IS NOT DISTINCT FROM u.a JOIN t v ON v.id = t.id",
        "6",
    );
}
