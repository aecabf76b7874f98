//! NULLs that DataFusion forgets: that of a scalar subquery without a row, and that of the struct around a field.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use datafusion::arrow::compute::nullif;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable};

use crate::planner::kernel::{Kernel, Run, as_first};
use crate::planner::tree::{any_part, arguments_of};
use crate::scan::NULLS_INSIDE_STRUCT;

/// Its first argument, of which nothing is then known. With a column after it, a constant is repeated for each row.
pub(in crate::planner) const NULLABLE: Kernel = Kernel {
    name: "nullable",
    returns: as_first,
    run: Run::OnArrays(|values| Ok(Arc::clone(&values[0]))),
    may_fail: false,
};

pub(super) const NULLS_INSIDE: Kernel = Kernel {
    name: NULLS_INSIDE_STRUCT,
    returns: as_first,
    run: Run::OnArrays(|values| nulls_inside(&values[0])),
    may_fail: false,
};

/// `parent`, with NULL in each field wherever it is NULL itself.
pub(super) fn for_field_access(parent: Expr) -> Expr {
    let is_done = NULLS_INSIDE.arguments(&parent).is_some()
        || arguments_of(&parent, "get_field").is_some_and(|inner| NULLS_INSIDE.arguments(&inner[0]).is_some());
    if is_done { parent } else { NULLS_INSIDE.call([parent]) }
}

/// DataFusion's logical plan sees that `WHEN a > 0 AND b > 0 THEN a` is never NULL. Its physical plan does not, and
/// an aggregate fails on the difference.
pub(super) fn as_branch(result: Expr, test: &Expr, schema: &DFSchema) -> Result<Expr> {
    let mut core = &result;
    while let Expr::Cast(Cast { expr, .. }) | Expr::Not(expr) | Expr::Negative(expr) = core {
        core = expr;
    }
    let is_tested = any_part(test, |part| part == core) && test.column_refs() != result.column_refs();
    let is_hidden = is_tested && NULLABLE.arguments(&result).is_none() && result.nullable(schema)?;
    Ok(if is_hidden { NULLABLE.call([result]) } else { result })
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
    super::still_wrong("SELECT count(nullif({'p': id}, {'p': 1})['p']) FROM t", "3");
    super::still_wrong("SELECT (SELECT value FROM range(3) WHERE value = 9) IS NULL", "true");
}
