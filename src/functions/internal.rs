//! The functions that only plans hold, as text for another process.

use datafusion::logical_expr::ScalarUDF;

use super::exact_cast::ExactCast;

/// `None` for any other function.
pub(crate) fn describe_internal(function: &ScalarUDF) -> Option<String> {
    let ExactCast { column, to } = function.inner().downcast_ref()?;
    Some(serde_json::json!([column, to.to_string()]).to_string())
}

pub(crate) fn internal_function(description: &str) -> Option<ScalarUDF> {
    let (column, to): (String, String) = serde_json::from_str(description).ok()?;
    Some(ExactCast { column, to: to.parse().ok()? }.into())
}
