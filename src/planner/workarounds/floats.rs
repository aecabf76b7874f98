//! Floats that compare the same everywhere.
//!
//! DataFusion's `=` takes -0.0 for 0.0, but its `IN`, `CASE`, `nullif`, sorts, windows and join filters do not.
//! And a NaN with its sign set, which is what `0.0 / 0.0` gives on x86, is below every number, not above.
//! So whatever compares floats gets them with one zero and one NaN.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use crate::layout::canonical_floats;
use crate::planner::tree::{Compute, Kernel, as_first, constant};
use crate::scan::CANONICAL_FLOAT;

pub(crate) const CANONICAL: Kernel = Kernel {
    name: CANONICAL_FLOAT,
    returns: as_first,
    run: Compute::OnArrays(|values| canonical_floats(&values[0])),
    may_fail: false,
};

/// `value`, of the type `of`, ready to be compared.
pub(crate) fn as_key(value: Expr, of: &DataType) -> Expr {
    let is_float = matches!(of, DataType::Float32 | DataType::Float64);
    if is_float && CANONICAL.arguments(&value).is_none() { CANONICAL.call([value]) } else { value }
}

pub(super) fn as_key_in(value: Expr, schema: &DFSchema) -> Result<Expr> {
    match value {
        Expr::Alias(mut alias) => {
            *alias.expr = as_key_in(*alias.expr, schema)?;
            Ok(Expr::Alias(alias))
        }
        _ => value.get_type(schema).map(|of| as_key(value, &of)),
    }
}

pub(super) fn key(value: Expr, of: &DataType) -> Expr {
    let is_literal = value.as_literal().is_some();
    let key = as_key(value, of);
    if is_literal && of.is_floating() { constant(&key).map_or(key, lit) } else { key }
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE -CAST(id - id AS DOUBLE) IN (0.0, 7, 8, 9)", "4");
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE -CAST('NaN' AS DOUBLE) > id", "4");
}
