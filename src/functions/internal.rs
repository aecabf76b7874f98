//! The functions that only plans hold, as text for another process.

use datafusion::logical_expr::ScalarUDF;

use super::exact_cast::ExactCast;
use super::range_partition_id::RangeOf;

/// `None` for any other function.
pub(crate) fn describe_internal(function: &ScalarUDF) -> Option<String> {
    match function.inner().downcast_ref::<ExactCast>() {
        Some(ExactCast { column, to }) => Some(serde_json::json!([column, to.to_string()]).to_string()),
        None => internal_function(function.name()).filter(|own| own == function).map(|_| function.name().into()),
    }
}

pub(crate) fn internal_function(description: &str) -> Option<ScalarUDF> {
    plain_internal_functions().into_iter().find(|function| function.name() == description).or_else(|| {
        let (column, to): (String, String) = serde_json::from_str(description).ok()?;
        Some(ExactCast { column, to: to.parse().ok()? }.into())
    })
}

/// Those that a name describes.
pub(crate) fn plain_internal_functions() -> [ScalarUDF; 1] {
    [RangeOf::default().into()]
}
