//! The values of a statement's parameters.

use datafusion_serac::datafusion::arrow::datatypes::DataType;
use datafusion_serac::datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion_serac::datafusion::logical_expr::binary::type_union_resolution;
use pyo3::prelude::*;

/// As `_parameters.py` writes them.
#[derive(FromPyObject)]
pub(crate) enum Parameter {
    /// The name of an Arrow type, and a value of it.
    Text(String, String),
    Bytes(pyo3::pybacked::PyBackedBytes),
    List(Vec<Option<Parameter>>),
}

pub(crate) fn value_of(parameter: Option<Parameter>) -> Result<ScalarValue> {
    Ok(match parameter {
        None => ScalarValue::Null,
        Some(Parameter::Text(of, text)) => ScalarValue::try_from_string(text, &of.parse()?)?,
        Some(Parameter::Bytes(bytes)) => ScalarValue::Binary(Some(bytes.to_vec())),
        Some(Parameter::List(items)) => {
            let items = items.into_iter().map(value_of).collect::<Result<Vec<_>>>()?;
            let types: Vec<_> = items.iter().map(ScalarValue::data_type).filter(|of| !of.is_null()).collect();
            let of = if types.is_empty() { Some(DataType::Null) } else { type_union_resolution(&types) };
            let of = of.ok_or_else(|| plan_datafusion_err!("a list in a parameter has values of different types"))?;
            let items = items.iter().map(|item| item.cast_to(&of)).collect::<Result<Vec<_>>>()?;
            ScalarValue::List(ScalarValue::new_list_nullable(&items, &of))
        }
    })
}
