//! Floats that compare the same everywhere.
//!
//! DataFusion's `=` takes -0.0 for 0.0, but its `IN`, `CASE`, `nullif`, sorts, windows and join filters do not.
//! And a NaN with its sign set, which is what `0.0 / 0.0` gives on x86, is below every number, not above.
//! So whatever compares floats gets them with one zero and one NaN.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::planner::kernel::{Kernel, Run, as_first};
use crate::scan::CANONICAL_FLOAT;

pub(in crate::planner) const CANONICAL: Kernel = Kernel {
    name: CANONICAL_FLOAT,
    returns: as_first,
    run: Run::OnArrays(|values| canonical(&values[0])),
    may_fail: false,
};

/// `value`, of the type `of`, ready to be compared.
pub(in crate::planner) fn as_key(value: Expr, of: &DataType) -> Expr {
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

fn canonical(values: &ArrayRef) -> Result<ArrayRef> {
    macro_rules! canonical {
        ($arrow:ty, $native:ty) => {{
            let floats = values.as_primitive::<$arrow>();
            let fixed = |value: $native| if value.is_nan() { <$native>::NAN } else { value + 0.0 };
            // A check without an early exit runs in vector registers.
            match floats.values().iter().fold(true, |all, value| all & (fixed(*value).to_bits() == value.to_bits())) {
                true => Arc::clone(values),
                false => Arc::new(floats.unary::<_, $arrow>(fixed)),
            }
        }};
    }
    Ok(match values.data_type() {
        DataType::Float32 => canonical!(Float32Type, f32),
        _ => canonical!(Float64Type, f64),
    })
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong("SELECT count(*) FROM t WHERE -CAST(id - id AS DOUBLE) IN (0.0, 7, 8, 9)", "4");
    super::still_wrong("SELECT count(*) FROM t WHERE -CAST('NaN' AS DOUBLE) > id", "4");
}
