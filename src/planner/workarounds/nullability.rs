//! NULLs that DataFusion forgets: that of a scalar subquery without a row, and that of the struct around a field.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use datafusion::arrow::compute::nullif;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::planner::tree::{Compute, Kernel, arguments_of, as_first, compile};
use crate::scan::NULLS_INSIDE_STRUCT;

/// Its first argument, of which nothing is then known. With a column after it, a constant is repeated for each row.
pub(crate) const NULLABLE: Kernel = Kernel {
    name: "nullable",
    returns: as_first,
    run: Compute::OnArrays(|values| Ok(Arc::clone(&values[0]))),
    may_fail: false,
};

pub(crate) const NULLS_INSIDE: Kernel = Kernel {
    name: NULLS_INSIDE_STRUCT,
    returns: as_first,
    run: Compute::OnArrays(|values| nulls_inside(&values[0])),
    may_fail: false,
};

/// `parent`, with NULL in each field wherever it is NULL itself.
pub(super) fn for_field_access(parent: Expr) -> Expr {
    let is_done = NULLS_INSIDE.arguments(&parent).is_some()
        || arguments_of(&parent, "get_field").is_some_and(|inner| NULLS_INSIDE.arguments(&inner[0]).is_some());
    if is_done { parent } else { NULLS_INSIDE.call([parent]) }
}

/// DataFusion's logical plan sees that `WHEN a > 0 AND b > 0 THEN a`, or `a IS TRUE`, is never NULL. Its physical plan
/// does not, and an aggregate above such a column fails on the difference.
pub(super) fn as_column(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_nullable_when_run =
        |value: &Expr| compile(value, schema, None).is_ok_and(|own| own.nullable(schema.as_arrow()).unwrap_or(false));
    match value {
        Expr::Alias(mut alias) => {
            *alias.expr = as_column(*alias.expr, schema)?;
            Ok(Expr::Alias(alias))
        }
        Expr::Column(_) | Expr::Literal(..) => Ok(value),
        _ if !value.nullable(schema)? && is_nullable_when_run(&value) => Ok(NULLABLE.call([value])),
        _ => Ok(value),
    }
}

fn nulls_inside(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(rows) = values.as_struct_opt() else { return Ok(Arc::clone(values)) };
    let (fields, columns, nulls) = rows.clone().into_parts();
    let is_null =
        nulls.as_ref().filter(|nulls| nulls.null_count() > 0).map(|nulls| BooleanArray::new(!nulls.inner(), None));
    let masked = |column: &ArrayRef| match &is_null {
        Some(is_null) if !column.data_type().is_null() => nulls_inside(&nullif(column, is_null)?),
        _ => nulls_inside(column),
    };
    let columns = columns.iter().map(masked).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, rows.len())?))
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(nullif({'p': id}, {'p': 1})['p']) FROM t", "3");
    super::still_wrong::still_wrong("SELECT (SELECT value FROM range(3) WHERE value = 9) IS NULL", "true");
}
